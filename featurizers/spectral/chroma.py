"""Chroma with librosa's estimate of each clip's tuning (`piptrack` and `estimate_tuning`), for whole batches."""

import math
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import torch
from nnAudio.librosa_functions import chroma
from torch import Tensor, nn

from mejaj.featurizers.ops.selection import ascending, places_at_least
from mejaj.featurizers.ops.spectrum import TINY

_TUNINGS = 100
_LOWEST_HZ, _HIGHEST_HZ = 150, 4000
_PEAK_SHARE = 0.1
_LOG_RANGE = 256  # The natural logarithm of a float32 is within half of this.


@lru_cache(maxsize=4)
def _filters(sample_rate: int, n_fft: int) -> np.ndarray:
    return np.stack([chroma(sample_rate, n_fft, tuning=step / _TUNINGS - 0.5) for step in range(_TUNINGS)])


class Candidates(NamedTuple):
    """Places that include every spectral peak: each one's clip and bin, and the least magnitude that counts there.

    `magnitudes[3, places]` holds those below, at and above the bin.
    """

    clips: Tensor
    bins: Tensor
    floors: Tensor
    magnitudes: Tensor


class ChromaFilters(nn.Module):
    """Chooses each clip's 12 pitch-class filters by the commonest deviation of its peaks from A440, to one cent."""

    needs_float64 = True

    filters: Tensor

    def __init__(self, sample_rate: int, n_fft: int) -> None:
        super().__init__()
        self.bin_hz = sample_rate / n_fft
        self.first = math.ceil(_LOWEST_HZ / self.bin_hz)
        self.stop = min(math.ceil(_HIGHEST_HZ / self.bin_hz), n_fft // 2)
        self.register_buffer("filters", torch.tensor(_filters(sample_rate, n_fft)), persistent=False)

    def candidates(self, magnitudes: Tensor, padding: Tensor, first_clip: int) -> Candidates:
        """Where `magnitudes[clips, frames, bins]` may have local maxima above a tenth of their frame's largest."""
        magnitudes = magnitudes.detach()
        floors = magnitudes.amax(-1).mul_(_PEAK_SHARE).clamp_(min=TINY).masked_fill_(padding, math.inf)
        below, at, above = (magnitudes[..., self.first + shift : self.stop + shift] for shift in (-1, 0, 1))
        places = places_at_least(at, torch.maximum(below, above).clamp_(min=floors[..., None]))
        rows = places // at.shape[-1]
        bins = places - rows * at.shape[-1] + self.first
        triples = magnitudes.flatten().unfold(0, 3, 1).index_select(0, rows * magnitudes.shape[-1] + bins - 1).T
        return Candidates(rows // at.shape[1] + first_clip, bins, floors.take(rows), triples)

    def forward(self, candidates: Sequence[Candidates], batch: int) -> Tensor:
        """The filters, `[batch, 12, bins]`, from all the candidates of a batch."""
        clips, bins, floors, (below, at, above) = (torch.cat(parts, dim=-1) for parts in zip(*candidates, strict=True))
        # What is not a peak is counted under a clip before the first, which is then dropped.
        clips = torch.where((at > floors) & (at > below) & (at >= above), clips + 1, 0)
        slope, curvature = (above - below) / 2, above + below - 2 * at
        shift = torch.where(slope.abs() < curvature.abs(), -slope / curvature, 0)
        semitones = 12 * torch.log2(((bins.double() + shift) * self.bin_hz).float() / (440 / 16))
        cents = ((semitones.double() + 0.5) % 1 * _TUNINGS).long()
        strong = _upper_half(at + 0.5 * slope * shift, clips, batch + 1)
        counts = clips.new_zeros((batch + 1) * _TUNINGS).scatter_add_(0, clips * _TUNINGS + cents, strong.long())
        most, tunings = counts.view(batch + 1, _TUNINGS)[1:].max(1)
        return self.filters[torch.where(most > 0, tunings, _TUNINGS // 2)]


def _upper_half(values: Tensor, groups: Tensor, count: int) -> Tensor:
    """Which of the values reach the median of their own group."""
    # Each group's logarithms get a stretch of their own, so one sort orders every group.
    keys = values.float().clamp(min=TINY).double().log() + (groups * _LOG_RANGE + _LOG_RANGE // 2)
    ordered = ascending(nn.functional.pad(keys, (0, 1), value=math.inf))
    starts = torch.searchsorted(ordered, torch.arange(count + 1, device=keys.device).double() * _LOG_RANGE)
    return keys >= ordered[(starts[:-1] + starts[1:]) // 2].take(groups)
