"""Scores, intervals and statistical tests."""
