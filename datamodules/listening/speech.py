"""Telling sound from pauses, which in a real recording hold room noise and hum."""

import itertools

import numpy as np
import torch
from torch import Tensor, nn

from mejaj.datamodules.files.decoding import is_silent

PAUSE = 0.5
"""Seconds without sound that make a pause. Shorter gaps belong to the sound around them."""

_FRAME = 0.02
_BAND_EDGES = (100, 300, 600, 1000, 1500, 2200, 3000, 4000)

# In frames.
_SMOOTHING = 5
_STEADY = 151
_SHORTEST = 12
_MARGIN = 4

# In dB.
_ONSET = 6.0
_CLEAR = 12.0
_RANGE = 30.0

# In dB below full scale.
_LOUD = -35.0
_FAINT = -60.0
_FAINTEST = -90.0


def _highest(levels: Tensor, width: int) -> Tensor:
    return nn.functional.max_pool1d(levels, width, stride=1, padding=width // 2)


def _band_powers(samples: Tensor, rate: int, hop: int) -> Tensor:
    """`[bands, frames]`, whose sum over the bands is the mean square in the range of speech."""
    frames = samples[: len(samples) // hop * hop].view(-1, hop)
    window = torch.hann_window(hop)
    spectra = torch.fft.rfft(frames * window)
    edges = [round(edge * hop / rate) for edge in _BAND_EDGES if 2 * edge <= rate]
    powers = torch.stack([spectra[:, low:high].abs().square().sum(1) for low, high in itertools.pairwise(edges)])
    smooth = nn.functional.avg_pool1d(powers, _SMOOTHING, 1, _SMOOTHING // 2, count_include_pad=False)
    return (smooth * 2 / hop / window.square().sum()).clamp(min=10 ** (_FAINTEST / 10) / len(powers))


def _prominence(powers: Tensor) -> Tensor:
    """How far each frame stands above the noise, in dB.

    A band's noise is whatever it keeps up for three seconds, so a fan that starts is followed at once. Loud sound
    that nothing stands above, such as a held chord, is not noise. Faint sound far below the rest, such as the hiss that
    a telephone line lets through now and then, is.
    """
    noise = _highest(-_highest(-powers, _STEADY), _STEADY)
    prominence = 10 * (powers / noise).mean(0).log10()
    level = 10 * powers.sum(0).log10()
    prominence[level < min(_FAINT, float(level.max()) - _RANGE)] = 0
    prominence[level > max(_LOUD, float(level.max()) - _ONSET)] = _CLEAR
    return prominence


def sound_spans(samples: np.ndarray, rate: int) -> list[tuple[int, int]]:
    """The first and the last-plus-one sample of each stretch of sound between pauses. Lone clicks do not count."""
    hop = round(_FRAME * rate)
    if len(samples) < _SHORTEST * hop or is_silent(samples):
        return []
    # Floating-point files are sometimes saved on the scale of integers.
    waveform = torch.from_numpy((samples - samples.mean()) / max(1.0, samples.max(), -samples.min()))
    prominence = _prominence(_band_powers(waveform, rate, hop)).numpy()
    active = np.flatnonzero(prominence >= _ONSET)
    runs = np.split(active, np.flatnonzero(np.diff(active) > PAUSE / _FRAME) + 1)
    return [
        (max(int(run[0]) - _MARGIN, 0) * hop, min((int(run[-1]) + 1 + _MARGIN) * hop, len(samples)))
        for run in runs
        if len(run) >= _SHORTEST and prominence[run].max() >= _CLEAR
    ]
