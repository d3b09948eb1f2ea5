"""The power of a clip's convolution with Morlet wavelets, by overlap-save. Frequencies are in cycles per sample."""

import itertools
import math
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import conv2d

from mejaj.featurizers.ops.filtering import segments
from mejaj.featurizers.ops.framing import Framing, even_slices, tiles
from mejaj.featurizers.ops.masking import zero_padding
from mejaj.featurizers.ops.spectrum import squared_magnitude
from mejaj.featurizers.ops.tracing import ceil_div, on_host

# The samples that a CPU works on at once: of the clips, and of all their bands.
_CACHED_CLIPS, _CACHED_BANDS = 2**18, 2**19
_SUPPORT = 10.6  # The bandwidths around a centre outside which the gain is under 1e-6.
_TAPS, _KAISER_BETA = 8, 18.4  # An interpolator that is exact to 1e-7 (Beatty, Nishimura and Pauly, 2005).
_ROW = 4  # Samples that a convolution takes as its channels, which is twice as fast as a matrix product.


def gaussian(squared_distances: Tensor) -> Tensor:
    """`exp(-squared_distances)`, kept clear of the subnormal numbers that slow a CPU."""
    return squared_distances.clamp(max=40).neg().exp()


def bells(centres: Tensor, widths: Tensor, size: int) -> Tensor:
    """`exp(-((frequency - centre) / width)^2)` at every bin of a complex FFT, from `[bands, 1]` to `[bands, size]`."""
    turns = torch.arange(size, device=centres.device, dtype=centres.dtype) / size - centres
    return gaussian(((turns - turns.round()) / widths).square())


def _every_hop(spectra: Tensor, hop: int) -> Tensor:
    """Every hop-th sample of an inverse FFT, which folding the spectrum keeps."""
    return torch.fft.ifft(spectra.unflatten(-1, (hop, -1)).sum(-2) if hop > 1 else spectra, norm="forward")


class _Group(NamedTuple):
    """Neighbouring bands that are narrow enough to be found at every `step`-th sample and interpolated.

    Only the bins from each band's own start are transformed, which moves the band and leaves its power as it is.
    Spectra and gains are real and imaginary parts in turn, since real products are vectorised better.
    """

    first: int
    step: int
    starts: list[int]
    gains: tuple[Tensor, ...]
    interpolator: Tensor

    def write(self, bands: slice, spectra: Tensor, hop: int, margin: int, power: Tensor) -> None:
        """Fill some of its bands of `power[clips, bands, segments, kept]`, given each spectrum twice in a row."""
        out = power[:, self.first + bands.start : self.first + bands.stop]
        filtered = spectra.new_empty(*out.shape[:-1], len(self.gains[0]))
        for start, gain, band in zip(self.starts[bands], self.gains[bands], filtered.unbind(1), strict=True):
            torch.mul(spectra.narrow(2, 2 * start, len(gain)), gain, out=band)
        values = _every_hop(filtered.view(filtered.dtype.to_complex()), hop)
        if self.step == 1:
            out.copy_(squared_magnitude(values[..., margin:-margin]))
            return
        spare = margin // self.step - _TAPS // 2
        parts = torch.view_as_real(values[..., spare:-spare]).mT.contiguous()
        rows = parts.view(-1, 1, parts.shape[-1] // _ROW, _ROW).permute(0, 3, 1, 2)
        real, imaginary = conv2d(rows, self.interpolator).permute(0, 2, 3, 1).reshape(*parts.shape[:-1], -1).unbind(3)
        torch.mul(real, real, out=out).addcmul_(imaginary, imaginary)


def _interpolator(step: int, size: int) -> tuple[Tensor, Tensor]:
    """A convolution from rows of coarse samples to rows of fine ones, and its gain at the bins of a band."""
    kernel = torch.kaiser_window(_TAPS * step + 1, periodic=False, beta=_KAISER_BETA, dtype=torch.float64)
    coarse = torch.arange(_ROW + _TAPS)
    places = torch.arange(_ROW * step)[:, None] + (_TAPS - coarse) * step
    # A band lies in the middle of its bins, so its coarse samples alternate in sign.
    weights = kernel[places.clamp(0, _TAPS * step)] * ((places >= 0) & (places <= _TAPS * step)) * (-1) ** coarse
    gains = torch.fft.fft(kernel, size).abs().roll(size // step // 2)[: size // step] / step
    return weights.view(len(weights), 1, -1, _ROW).permute(0, 3, 1, 2), gains


@lru_cache(maxsize=8)
def _groups(bands: tuple[tuple[float, ...], ...], size: int, hop: int, dtype: torch.dtype) -> list[_Group]:
    """The bands, each a centre and a bandwidth, in groups for segments of `size` samples."""
    centres, bandwidths = torch.tensor(bands, dtype=dtype).split(1, dim=1)
    gains = bells(centres, math.sqrt(2) * bandwidths, size).repeat(1, 2)
    steps = [2 ** max(int(-math.log2(_SUPPORT * width)), 0) if hop == 1 else 1 for _, width in bands]
    groups = []
    for step, run in itertools.groupby(range(len(bands)), steps.__getitem__):
        members, bins = list(run), size // step
        starts = [round(bands[band][0] * size - bins / 2) % size for band in members]
        own = torch.stack([gains[band, start : start + bins] for band, start in zip(members, starts, strict=True)])
        weights, droop = _interpolator(step, size)
        own = (own / droop if step > 1 else own).to(dtype).repeat_interleave(2, dim=1)
        groups.append(_Group(members[0], step, starts, own.unbind(), weights.to(dtype)))
    return groups


def band_power(waveforms: Tensor, frames: Tensor, framing: Framing, centres: Tensor, bandwidths: Tensor) -> Tensor:
    """The power `[B, bands, frames]` at the centres of the frames, within which each wavelet must die out."""
    (batch, samples), hop, width = waveforms.shape, framing.hop, framing.width(waveforms.shape[1])
    margin = ceil_div(3 * 2 ** math.ceil(math.log2(framing.size)) // 8, hop)
    size = 2 ** math.ceil(math.log2(8 * margin))
    kept = size - 2 * margin

    def spectra(waveforms: Tensor, start: int, stop: int) -> Tensor:
        return torch.fft.fft(segments(waveforms, start, stop, size * hop, margin * hop), norm="forward")

    both = torch.cat([centres, bandwidths], dim=1)
    if not on_host(waveforms) or waveforms.requires_grad or both.requires_grad or both.isnan().any():
        gains = bells(centres, math.sqrt(2) * bandwidths, size * hop)[:, None]
        values = _every_hop(spectra(waveforms, 0, samples + 1)[:, None] * gains, hop)
        power = squared_magnitude(values[..., margin:-margin]).flatten(2)
        return zero_padding(power.narrow(2, 0, width), frames, in_place=True)

    groups = _groups(tuple(map(tuple, both.tolist())), size * hop, hop, centres.dtype)
    # NumPy asks for huge pages, without which first touching this much memory takes as long as the work.
    power = torch.from_numpy(np.zeros((batch, len(centres), ceil_div(width, kept), kept), centres.numpy().dtype))
    counts = [ceil_div(count, kept) for count in frames.tolist()]
    for clips, span in tiles(counts, max(_CACHED_CLIPS // (size * hop), 1)):
        once = spectra(waveforms[clips], span.start * kept * hop, span.stop * kept * hop)
        twice = torch.view_as_real(torch.cat([once, once], dim=2)).flatten(2)
        for group in groups:
            for bands in even_slices(len(group.starts), max(_CACHED_BANDS // once.numel(), 1)):
                group.write(bands, twice, hop, margin, power[clips, :, span])
        zero_padding(power.flatten(2)[clips, :, : span.stop * kept], frames[clips], in_place=True)
    return power.flatten(2)[..., :width]
