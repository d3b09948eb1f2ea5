"""From a user's data to one checked table with standard columns."""
