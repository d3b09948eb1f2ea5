"""Waveform to spectrum and back: block convolution and an invertible short-time Fourier transform."""

import torch
from torch import Tensor
from torch.nn.functional import pad

from mejaj.core.errors import FeaturizerError
from mejaj.featurizers.ops.tracing import at_least, ceil_div, is_traced

OVERLAP = 4
"""The number of frames over each sample: the hop is a quarter of the window."""


def excerpt(waveforms: Tensor, start: int, stop: int) -> Tensor:
    """Samples `start` to `stop` of `waveforms[B, T]`, with zeros where there are none."""
    if is_traced():
        before = max(-start, 0)
        return pad(waveforms, (before, at_least(stop - waveforms.shape[1], 0))).narrow(1, start + before, stop - start)
    inside = waveforms[:, max(start, 0) : max(stop, 0)]
    missing = stop - start - inside.shape[1]
    before = min(max(-start, 0), missing)
    return pad(inside, (before, missing - before)) if missing else inside


def segments(waveforms: Tensor, start: int, stop: int, size: int, margin: int) -> Tensor:
    """Pieces `[B, pieces, size]` that tile samples `start` to `stop` once `margin` is cut from both ends of each."""
    step = size - 2 * margin
    end = start + ceil_div(stop - start, step) * step
    return excerpt(waveforms, start - margin, end + margin).unfold(1, size, step).contiguous()


def convolve(waveforms: Tensor, response: Tensor, start: int, stop: int, oversampling: int = 1) -> Tensor:
    """Samples `start` to `stop` of a filter's output, by overlap-save, at `oversampling` times the sample rate.

    `response[..., size // 2 + 1]` is the filter's gain at the bins of an FFT. Its impulse response must die out
    within `size // 16` samples on each side.
    """
    size = 2 * (response.shape[-1] - 1)
    margin = size // 16
    spectra = torch.fft.rfft(segments(waveforms, start, stop, size, margin), norm="forward") * response
    pieces = torch.fft.irfft(spectra, size * oversampling, norm="forward")
    filtered = pieces[..., margin * oversampling : -margin * oversampling].flatten(1)
    return filtered.narrow(1, 0, (stop - start) * oversampling)


def fir(waveforms: Tensor, taps: Tensor, delay: int) -> Tensor:
    """`waveforms[B, T]` convolved with a few `taps[B or 1, n]`, of which the one at `delay` is at time zero."""
    samples, count = waveforms.shape[1], taps.shape[1]
    # On a GPU, conv1d may round to TF32, whose noise would fill a filter's stop band.
    padded = excerpt(waveforms, delay - count + 1, samples + delay)
    filtered = torch.zeros_like(waveforms)
    for start, tap in enumerate(taps.to(waveforms.dtype).flip(1).split(1, dim=1)):
        filtered.addcmul_(padded.narrow(1, start, samples), tap)
    return filtered


def hann_window(n_fft: int) -> Tensor:
    """The periodic Hann window for `analyse` and `synthesise`."""
    if n_fft < 2 * OVERLAP or n_fft % OVERLAP:
        raise FeaturizerError(f"n_fft must be a multiple of {OVERLAP}, from {2 * OVERLAP}, not {n_fft}.")
    return torch.hann_window(n_fft, dtype=torch.float64).float()


def analyse(waveforms: Tensor, window: Tensor, first: int, stop: int) -> Tensor:
    """The spectra `[B, frames, bins]` of frames `first` to `stop`, each centred on a multiple of the hop."""
    size = len(window)
    hop = size // OVERLAP
    signal = excerpt(waveforms, first * hop - size // 2, (stop - 1) * hop + size // 2)
    return torch.fft.rfft(signal.unfold(1, size, hop) * window)


def synthesise(spectra: Tensor, window: Tensor, used: Tensor) -> Tensor:
    """The least-squares inverse of `analyse`, from the first frame's centre to the last frame's end.

    Only the frames marked in `used[B, frames]` count, and the others' spectra must be zero.
    """
    batch, count, _ = spectra.shape
    frames = torch.fft.irfft(spectra).unflatten(2, (OVERLAP, -1))
    quarters = window.to(frames.dtype).view(OVERLAP, -1)
    total = frames.new_zeros(batch, count + OVERLAP - 1, quarters.shape[1])
    for index, (part, taper) in enumerate(zip(frames.unbind(2), quarters, strict=True)):
        total.narrow(1, index, count).addcmul_(part, taper)
    covering = pad(used.to(total.dtype), (OVERLAP - 1, OVERLAP - 1)).unfold(1, OVERLAP, 1)
    envelope = (covering.contiguous() @ quarters.square().flip(0)).clamp_(min=1e-8)
    return total.div_(envelope)[:, OVERLAP // 2 :].flatten(1)
