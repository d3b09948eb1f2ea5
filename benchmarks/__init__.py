"""Measurements of speed and quality. They are not installed with the package."""
