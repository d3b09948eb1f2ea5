"""Tensor operations that featurizers share: framing, masking, filtering and resampling."""
