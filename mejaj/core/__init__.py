"""Errors, the registry of names, the recipe schema and `Task`. Imports no torch."""
