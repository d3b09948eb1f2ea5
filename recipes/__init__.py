"""Recipe files: one folder for each paper and one for our own."""
