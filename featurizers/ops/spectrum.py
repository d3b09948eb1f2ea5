"""The steps that spectral featurizers share: power spectra, filterbanks, decibels and the cosine transform."""

import math
from typing import Any

import torch
from torch import Tensor, nn

from mejaj.featurizers.ops.masking import safe_sqrt
from mejaj.featurizers.ops.tracing import is_traced

TINY = 1e-15
"""The least divisor. Its square is a normal float32, so the gradient of a ratio stays finite on silence."""

# One product per group of filters skips the zeros around them. Below this many weights, a call costs more than that.
_WEIGHTS_PER_GROUP = 32_768


def squared_magnitude(values: Tensor) -> Tensor:
    """The power of complex values, which it may overwrite."""
    # The absolute value of a complex tensor is several times slower than this, and has no gradient at zero.
    parts = torch.view_as_real(values)
    real, imaginary = (parts.square() if parts.requires_grad or is_traced() else parts.mul_(parts)).unbind(-1)
    return real + imaginary


def power_spectrum(frames: Tensor) -> Tensor:
    """The squared magnitude of the FFT of windowed `frames[..., n]`, as `[..., n // 2 + 1]`."""
    return squared_magnitude(torch.fft.rfft(frames))


def magnitude(power: Tensor) -> Tensor:
    """The square root of a power spectrum, which keeps zero at zero and has a finite gradient there."""
    return safe_sqrt(power) * (power > 0) if power.requires_grad else power.sqrt()


def centroid_and_roll_off(spectrum: Tensor, share: float = 0.85) -> tuple[Tensor, Tensor]:
    """The mean bin of `spectrum[..., bins]`, and the first at which its running sum reaches a share of the total.

    Both are zero for a silent frame.
    """
    running = spectrum.cumsum(-1)
    total = running[..., -1]
    # Summation by parts gives the first moment from the running sum, which saves a pass.
    centroid = (spectrum.shape[-1] * total - running.sum(-1)) / total.clamp(min=TINY)
    roll_off = torch.searchsorted(running.detach(), share * total.detach()[..., None])
    return centroid, roll_off[..., 0].to(spectrum.dtype)


def decibels(power: Tensor, top_db: float | None = 80.0) -> Tensor:
    """`10 log10(power[B, C, frames])`, from -100 dB and at most `top_db` below the clip's own peak.

    This is librosa's `power_to_db` for each clip. Padding must be zero, so that it cannot be the peak.
    """
    floor: Any = 1e-10
    if top_db is not None:
        floor = (power.amax((1, 2), keepdim=True) * 10 ** (-top_db / 10)).clamp(min=floor)
    return power.clamp(min=floor).log_().mul_(10 / math.log(10))


def dct_basis(outputs: int, inputs: int) -> Tensor:
    """The first rows of the orthonormal DCT-II, `[outputs, inputs]`."""
    phase = torch.outer(torch.arange(outputs), torch.arange(inputs, dtype=torch.float64) + 0.5) * (math.pi / inputs)
    basis = phase.cos() * math.sqrt(2 / inputs)
    basis[0] /= math.sqrt(2)
    return basis.float()


class Filterbank(nn.Module):
    """Weighted sums of bins, from `[..., bins]` to `[..., filters]`, given `weights[filters, bins]`."""

    def __init__(self, weights: Tensor) -> None:
        super().__init__()
        self.spans: list[tuple[int, int]] = []
        for index, group in enumerate(weights.chunk(max(weights.numel() // _WEIGHTS_PER_GROUP, 1))):
            used = group.any(0).nonzero()[:, 0].tolist() or [0]
            self.spans.append((used[0], used[-1] + 1 - used[0]))
            self.register_buffer(f"group_{index}", group.narrow(1, *self.spans[-1]).T.contiguous(), persistent=False)

    def forward(self, spectrum: Tensor) -> Tensor:
        rows, groups = spectrum.flatten(0, -2), zip(self.spans, self._buffers.values(), strict=True)
        sums = [rows.narrow(1, *span).mm(weights.type_as(rows)) for span, weights in groups if weights is not None]
        return (torch.cat(sums, dim=1) if len(sums) > 1 else sums[0]).unflatten(0, spectrum.shape[:-1])


class TrainableFilterbank(nn.Module):
    """A `Filterbank` that learns the weights inside each band. Negative ones count as zero, so power stays positive."""

    def __init__(self, weights: Tensor) -> None:
        super().__init__()
        self.weights = nn.Parameter(weights)

    def forward(self, spectrum: Tensor) -> Tensor:
        # Not clamp, whose gradient at zero depends on torch's version: loud bins would leak into quiet bands.
        return spectrum @ self.weights.to(spectrum.dtype).relu().T
