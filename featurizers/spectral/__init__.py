"""Spectral featurizers: mel, MFCC, LPC, Morlet, chroma and pitch."""
