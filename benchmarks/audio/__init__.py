"""Decoding and denoising real audio."""
