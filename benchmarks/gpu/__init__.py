"""The checks and timings that need a GPU, behind `scripts/gpu-check`."""
