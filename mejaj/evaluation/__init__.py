"""Predictions in; scores, statistics and reports out."""
