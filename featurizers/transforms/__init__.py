"""Waveform in, waveform out: conditioning, denoising and augmentation."""
