"""The steps that spectral featurizers share: power spectra, filterbanks, decibels and the cosine transform."""

import math

import numpy as np
import torch
from torch import Tensor, nn

from mejaj.featurizers.masking import safe_sqrt

TINY = 1e-15
"""The least divisor. Its square is a normal float32, so the gradient of a ratio stays finite on silence."""

# One product per group of filters skips the zeros around them. Below this many weights, a call costs more than that.
_WEIGHTS_PER_GROUP = 16_384


def power_spectrum(frames: Tensor) -> Tensor:
    """The squared magnitude of the FFT of windowed `frames[..., n]`, as `[..., n // 2 + 1]`."""
    # The absolute value of a complex tensor is several times slower than this, and has no gradient at zero.
    parts = torch.view_as_real(torch.fft.rfft(frames))
    real, imaginary = (parts.square() if parts.requires_grad else parts.mul_(parts)).unbind(-1)
    return real + imaginary


def magnitude(power: Tensor) -> Tensor:
    """The square root of a power spectrum, which keeps zero at zero and has a finite gradient there."""
    return safe_sqrt(power) * (power > 0) if power.requires_grad else power.sqrt()


def ascending(values: Tensor) -> Tensor:
    """The values, sorted along the last axis."""
    if values.is_cpu and not values.requires_grad:
        return torch.from_numpy(np.sort(values.numpy()))  # NumPy's sort is vectorised, and ten times as fast.
    return values.sort().values


def roll_off(spectrum: Tensor, share: float = 0.85) -> Tensor:
    """The first bin at which the running sum of `spectrum[..., bins]` reaches a share of its total."""
    running = spectrum.detach().cumsum(-1)
    return torch.searchsorted(running, share * running[..., -1:])[..., 0].to(spectrum.dtype)


def flatness(spectrum: Tensor, floor: float) -> Tensor:
    """The geometric over the arithmetic mean of `spectrum[..., bins]`, in which no bin counts as less than `floor`."""
    floored = spectrum.clamp(min=floor)
    return floored.log().mean(-1).exp() / floored.mean(-1)


def decibels(power: Tensor, top_db: float | None = 80.0) -> Tensor:
    """`10 log10(power[B, C, frames])`, from -100 dB and at most `top_db` below the clip's own peak.

    This is librosa's `power_to_db` for each clip. Padding must be zero, so that it cannot be the peak.
    """
    floor = power.new_full((), 1e-10)
    if top_db is not None:
        floor = torch.maximum(power.amax((1, 2), keepdim=True) * 10 ** (-top_db / 10), floor)
    return torch.maximum(power, floor).log_().mul_(10 / math.log(10))


def dct_basis(outputs: int, inputs: int) -> Tensor:
    """The first rows of the orthonormal DCT-II, `[outputs, inputs]`."""
    phase = torch.outer(torch.arange(outputs), torch.arange(inputs, dtype=torch.float64) + 0.5) * (math.pi / inputs)
    basis = phase.cos() * math.sqrt(2 / inputs)
    basis[0] /= math.sqrt(2)
    return basis.float()


class Filterbank(nn.Module):
    """Weighted sums of bins, from `[..., bins]` to `[..., filters]`, given `weights[filters, bins]`.

    Trainable weights may spread to any bin, and count as zero where they turn negative.
    """

    weights: Tensor

    def __init__(self, weights: Tensor, trainable: bool = False) -> None:
        super().__init__()
        self.groups: list[tuple[slice, slice]] = []
        if trainable:
            self.weights = nn.Parameter(weights.T.contiguous())
            return
        self.register_buffer("weights", weights.T.contiguous(), persistent=False)
        size = math.ceil(len(weights) / max(weights.numel() // _WEIGHTS_PER_GROUP, 1))
        for first in range(0, len(weights), size):
            used = weights[first : first + size].any(0).nonzero()[:, 0].tolist() or [0]
            self.groups.append((slice(used[0], used[-1] + 1), slice(first, first + size)))

    def forward(self, spectrum: Tensor) -> Tensor:
        weights = self.weights.to(spectrum.dtype)
        if not self.groups:
            return spectrum @ weights.clamp(min=0)
        if len(self.groups) == 1 or not spectrum.is_cpu or spectrum.requires_grad:
            return spectrum @ weights
        rows = spectrum.flatten(0, -2)
        sums = [rows[:, bins].mm(weights[bins, filters]) for bins, filters in self.groups]
        return torch.cat(sums, dim=1).unflatten(0, spectrum.shape[:-1])
