"""Nested search: each fold chooses a recipe's settings on its own training speakers."""
