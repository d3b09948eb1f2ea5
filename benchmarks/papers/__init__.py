"""The results of the papers' recipes."""
