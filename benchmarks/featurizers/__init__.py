"""Times the featurizers beside their peers."""
