"""Pretrained encoders of speech and text, and how they are frozen or tuned."""
