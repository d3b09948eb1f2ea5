"""The feature sets of single papers."""
