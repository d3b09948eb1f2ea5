"""Voicing and pitch as openSMILE's `cPitchACF` finds them, for whole batches."""

from collections.abc import Sequence
from typing import TypeVar

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad

from mejaj.featurizers.ops.spectrum import TINY
from mejaj.featurizers.ops.tracing import at_least, ceil_div, on_host

_Array = TypeVar("_Array", Tensor, np.ndarray)

_PEAK_SHARE = 0.6
_TOLERANCE = 0.4
_RATE, _OUTLIER_RATE = 0.3, 0.1
# The running mean is a recursion over voiced frames. It loses at least a tenth of its past in each, so runs that start
# this many frames early join the unbroken one to about 1e-6, and can all be advanced together.
_RUN_UP = 128
_RUN, _RUN_ON_HOST = 16, 128  # Short runs take fewer steps and more arithmetic.


def voicing_probability(autocorrelation: Tensor, shortest_lag: int) -> Tensor:
    """The largest rising value of `autocorrelation[..., lags]` from the shortest lag on, as a share of lag 0."""
    values = autocorrelation[..., shortest_lag:]
    rising = values.detach().clone().gt_(autocorrelation.detach()[..., shortest_lag - 1 : -1])
    largest = torch.maximum(rising.mul_(values).amax(-1), autocorrelation[..., -1])
    return largest / autocorrelation[..., 0].clamp(min=TINY)


def pitch_lag(cepstrum: Tensor, shortest_lag: int) -> Tensor:
    """The first strong local peak of `cepstrum[..., lags]` past the shortest lag, or 0 where there is none."""
    lags = cepstrum.shape[-1]
    searched = cepstrum[..., shortest_lag + 1 :]
    floor = _PEAK_SHARE * (searched.amax(-1, keepdim=True) + cepstrum.abs().mean(-1, keepdim=True))
    peaks = torch.maximum(searched[..., :-2], searched[..., 2:]).clamp_(min=floor).lt_(searched[..., 1:-1])
    # Weights that fall with the lag let a vectorised maximum find the first peak.
    to_end = torch.arange(peaks.shape[-1], 0, -1, dtype=peaks.dtype, device=peaks.device)
    first = peaks.mul_(to_end).amax(-1)
    return torch.where(first > 0, lags - 1 - first, 0)


def harmonics_to_noise(autocorrelation: Tensor, lag: Tensor) -> Tensor:
    """`10 log10(r(T0) / (r(0) - r(T0)))` within ±100 dB (Boersma, 1993), with openSMILE's values at the limits."""
    harmonic = autocorrelation.gather(-1, lag.long()[..., None])[..., 0]
    noise = autocorrelation[..., 0] - harmonic
    ratio = harmonic / noise.clamp(min=TINY)
    level = torch.where(ratio > 1e-9, 10 * ratio.clamp(1e-9, 1e10).log10(), -100)
    return torch.where(noise > 0, level, 100)


def smooth_pitch(pitch: Tensor) -> Tensor:
    """Mend `pitch[B, frames]`, which is zero where unvoiced.

    Outliers become the running mean, lone voiced frames are dropped, and each frame then gives the mean of the two
    before it, so the contour lags.
    """
    voiced = pad(pitch > 0, (2, 0))
    previous = pad(_without_outliers(pitch), (1, -1)) * (voiced[:, 2:] | voiced[:, :-2])
    earlier = pad(previous, (1, -1))
    return torch.where((previous > 0) & (earlier > 0), (previous + earlier) / 2, previous)


def _is_near(pitch: _Array, mean: _Array) -> _Array:
    return (pitch < (1 + _TOLERANCE) * mean) & (pitch > (1 - _TOLERANCE) * mean)


def _running_means(pitches: Sequence[_Array], outlier_rate: _Array, extra_rate: _Array) -> list[_Array]:
    """The mean before each step, which starts at the first pitch."""
    means = [mean := pitches[0]]
    for pitch in pitches[:-1]:
        means.append(mean := mean + (outlier_rate + extra_rate * _is_near(pitch, mean)) * (pitch - mean))
    return means


def _without_outliers(pitch: Tensor) -> Tensor:
    voiced = pitch > 0
    # Voiced frames are packed to the left, after a place 0 that takes all the others.
    places = voiced.cumsum(1) * voiced
    if on_host(pitch):
        count, run = max(int(places.max()), 1), _RUN_ON_HOST
        steps = min(count, _RUN_UP + run)
    else:
        count, run, steps = pitch.shape[1], _RUN, _RUN_UP + _RUN
    size = steps + ceil_div(at_least(count - steps, 0), run) * run
    packed = pitch.new_zeros(pitch.shape[0], 1 + size).scatter_(1, places, pitch)
    runs = packed.narrow(1, 1, size).unfold(1, steps, run).permute(2, 0, 1).contiguous()
    rates = [torch.full_like(runs[0], rate) for rate in (_OUTLIER_RATE, _RATE - _OUTLIER_RATE)]
    if on_host(runs):  # NumPy's calls cost a quarter of torch's, and these arrays are tiny.
        means = torch.from_numpy(np.array(_running_means(list(runs.numpy()), *(rate.numpy() for rate in rates))))
    else:
        means = torch.stack(_running_means(runs.unbind(), *rates))
    mended = torch.where(_is_near(runs, means), runs, means).permute(1, 2, 0)
    return pad(torch.cat([mended[:, 0, :_RUN_UP], mended[..., _RUN_UP:].flatten(1)], dim=1), (1, 0)).gather(1, places)
