"""Chroma with librosa's estimate of each clip's tuning (`piptrack` and `estimate_tuning`), for whole batches."""

import math
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import torch
from nnAudio.librosa_functions import chroma
from torch import Tensor, nn

from mejaj.featurizers.spectrum import ascending

_TUNINGS = 100
_LOWEST_HZ, _HIGHEST_HZ = 150, 4000
_PEAK_SHARE = 0.1


@lru_cache(maxsize=4)
def _filters(sample_rate: int, n_fft: int) -> np.ndarray:
    return np.stack([chroma(sample_rate, n_fft, tuning=step / _TUNINGS - 0.5) for step in range(_TUNINGS)])


class Peaks(NamedTuple):
    """Spectral peaks in no order: each one's clip, its bin, and the magnitudes `[3, peaks]` below, at and above it.

    A clip of -1 marks a place that holds no peak.
    """

    clips: Tensor
    bins: Tensor
    magnitudes: Tensor


class ChromaFilters(nn.Module):
    """Chooses each clip's 12 pitch-class filters by the commonest deviation of its peaks from A440, to one cent."""

    filters: Tensor

    def __init__(self, sample_rate: int, n_fft: int) -> None:
        super().__init__()
        self.bin_hz = sample_rate / n_fft
        self.first = math.ceil(_LOWEST_HZ / self.bin_hz)
        self.stop = min(math.ceil(_HIGHEST_HZ / self.bin_hz), n_fft // 2)
        self.register_buffer("filters", torch.tensor(_filters(sample_rate, n_fft)), persistent=False)

    def peaks(self, magnitudes: Tensor, padding: Tensor, first_clip: int) -> Peaks:
        """The local maxima above a tenth of their frame's largest value in `magnitudes[clips, frames, bins]`."""
        magnitudes = magnitudes.detach().contiguous()
        floor = magnitudes.amax(-1).mul_(_PEAK_SHARE).masked_fill_(padding, math.inf)
        below, at, above = (magnitudes[..., self.first + shift : self.stop + shift] for shift in (-1, 0, 1))
        # Comparisons that write floats are vectorised on a CPU, and those that write booleans are not.
        found = torch.maximum(below, floor[..., None]).lt_(at).mul_(at.clone().ge_(above)).flatten()
        if found.is_cpu:
            places = torch.from_numpy(np.flatnonzero(found.numpy() > 0))
        else:
            places = torch.arange(len(found), device=found.device)
        rows = places // at.shape[-1]
        bins = places - rows * at.shape[-1] + self.first
        clips = torch.where(found.take(places) > 0, rows // at.shape[1] + first_clip, -1)
        around = torch.arange(-1, 2, device=found.device)[:, None]
        return Peaks(clips, bins, magnitudes.take(rows * magnitudes.shape[-1] + bins + around))

    def forward(self, peaks: Sequence[Peaks], batch: int) -> Tensor:
        """The filters, `[batch, 12, bins]`, from all the peaks of a batch."""
        clips, bins, (below, at, above) = (torch.cat(parts, dim=-1) for parts in zip(*peaks, strict=True))
        slope, curvature = (above - below) / 2, above + below - 2 * at
        shift = torch.where(slope.abs() < curvature.abs(), -slope / curvature, 0)
        semitones = 12 * torch.log2(((bins.double() + shift) * self.bin_hz).float() / (440 / 16))
        cents = ((semitones.double() + 0.5).frac() * _TUNINGS).long()
        strong = _upper_half(at + 0.5 * slope * shift, clips + 1, batch + 1)
        counts = clips.new_zeros((batch + 1) * _TUNINGS).scatter_add_(0, (clips + 1) * _TUNINGS + cents, strong.long())
        most, tunings = counts.view(-1, _TUNINGS)[1:].max(1)
        return self.filters[torch.where(most > 0, tunings, _TUNINGS // 2)]


def _upper_half(values: Tensor, groups: Tensor, count: int) -> Tensor:
    """Which of the non-negative values reach the median of their own group."""
    # Non-negative floats sort as their bits do, so one sort of integers orders every group.
    keys = (groups << 32) + values.float().abs().view(torch.int32)
    ordered = ascending(nn.functional.pad(keys, (0, 1), value=count << 32))
    starts = torch.searchsorted(ordered, torch.arange(count + 1, device=keys.device) << 32)
    return keys >= ordered[(starts[:-1] + starts[1:]) // 2].take(groups)
