"""What a model has heard, and which clips and speakers of other data are among that."""
