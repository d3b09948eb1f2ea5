import numpy as np
import pytest
import torch
from scipy.signal import lfilter


def _speech(seconds, sample_rate=16_000, seed=0):
    generator = np.random.default_rng(seed)
    time = np.arange(round(seconds * sample_rate)) / sample_rate
    pitch = generator.uniform(100, 200) * (1 + 0.15 * np.sin(5 * time)) * np.where(time % 0.9 > 0.75, 1.8, 1)
    pulses = np.diff(np.floor(np.cumsum(pitch) / sample_rate), prepend=0)
    source = np.where(time % 0.45 < 0.36, pulses, 0.03 * generator.standard_normal(len(time)))
    for formant in generator.uniform([400, 1100, 2300], [800, 1900, 3000]):
        radius = np.exp(-np.pi * 120 / sample_rate)
        source = lfilter([1], [1, -2 * radius * np.cos(2 * np.pi * formant / sample_rate), radius**2], source)
    signal = 0.5 * source / np.abs(source).max() * (0.6 + 0.4 * np.cos(9 * time))
    signal += 3e-4 * generator.standard_normal(len(time))
    return torch.from_numpy((signal * 32768).round() / 32768).float()


@pytest.fixture(scope="session")
def speech():
    """Makes a seeded 16-bit clip: pulses at a gliding, jumping pitch and bursts of noise, through three formants."""
    return _speech


@pytest.fixture(scope="session")
def batch():
    """Pads clips into `(waveforms, lengths)`."""

    def pad(clips, padding=0.0):
        waveforms = torch.nn.utils.rnn.pad_sequence(list(clips), batch_first=True, padding_value=padding)
        return waveforms, torch.tensor([len(clip) for clip in clips])

    return pad
