"""Time stretch and pitch shift by a phase vocoder, with a rate of its own for each clip."""

import math
from collections.abc import Callable, Sequence
from functools import partial

import torch
from pydantic import PositiveInt
from torch import Tensor, nn

from mejaj.featurizers.base import RandomTransform
from mejaj.featurizers.ops.filtering import OVERLAP, analyse, convolve, excerpt, hann_window, synthesise
from mejaj.featurizers.ops.masking import zero_padding
from mejaj.featurizers.options import checked_range
from mejaj.featurizers.transforms.augment import column, uniform

# A span is the samples made at once for each clip, and a group those of the clips taken together. A CPU is fastest on
# what stays in its cache; elsewhere spans only bound the memory.
_CACHED_SPAN = 2**17
_LARGEST_SPAN = 2**22
_CACHED_GROUP = 200_000
_LEAD = OVERLAP // 2 - 1
# The low-pass edge of soxr's high quality, which librosa uses, as a share of the lower Nyquist frequency.
_CUTOFF, _STEEPNESS = 0.957, 62
# The polynomial between the middle two of four samples under a cubic B-spline, times 6; a row for each power.
_SPLINE = ((1.0, 4.0, 1.0, 0.0), (-3.0, 0.0, 3.0, 0.0), (3.0, -6.0, 3.0, 0.0), (-1.0, 3.0, -3.0, 1.0))


def _spans(count: int, unit: int, like: Tensor) -> list[tuple[int, int]]:
    """Consecutive `(start, stop)` over `count` items of `unit` samples each."""
    step = max((_CACHED_SPAN if like.is_cpu else _LARGEST_SPAN) // unit, 1)
    return [(start, min(start + step, count)) for start in range(0, count, step)]


def _joined(pieces: Sequence[Tensor], dim: int) -> Tensor:
    return pieces[0] if len(pieces) == 1 else torch.cat(list(pieces), dim)


def _in_groups(
    function: Callable[[Tensor, Tensor, Sequence[float]], Tensor],
    waveforms: Tensor,
    lengths: Tensor,
    rates: Sequence[float],
    width: int,
) -> Tensor:
    """A function's waveforms as `[B, width]`. A CPU takes a few clips of like length at a time, to skip padding."""
    if not waveforms.is_cpu or len(waveforms) == 1:
        return excerpt(function(waveforms, lengths, rates), 0, width)
    sizes = lengths.clamp(min=1).tolist()
    waiting = sorted(range(len(sizes)), key=lambda clip: -sizes[clip])
    results = waveforms.new_zeros(len(sizes), width)
    while waiting:
        longest = sizes[waiting[0]]
        count = max(_CACHED_GROUP // longest, 1)
        group, waiting = waiting[:count], waiting[count:]
        made = function(waveforms[:, :longest][group], lengths[group], [rates[clip] for clip in group])[:, :width]
        results[:, : made.shape[1]][group] = made
    return results


def _stretched_lengths(lengths: Tensor, rates: Sequence[float]) -> Tensor:
    exact = lengths / column(rates, lengths.device, torch.float64)[:, 0]
    return exact.round().long().maximum(lengths.clamp(max=1))


def _running_angle(advances: Tensor) -> Tensor:
    """The running sum along frames, added up in float64. A CPU's cumsum does that itself, and its spans are short."""
    if advances.is_cpu:
        return advances.cumsum_(1)
    return (advances.cumsum(1, dtype=torch.float64) % math.tau).to(advances.dtype)


def _stretch(waveforms: Tensor, lengths: Tensor, rates: Sequence[float], window: Tensor) -> Tensor:
    """Each clip at `rate` times its speed and the same pitch, with any values past its stretched length."""
    batch, device, hop = len(waveforms), waveforms.device, len(window) // OVERLAP
    speeds = column(rates, device, torch.float64)
    frames = 1 + lengths[:, None] // hop
    available = 1 + waveforms.shape[1] // hop
    count = math.ceil(available / min(rates))
    pieces, carried = [], None
    for start, stop in _spans(count, hop, waveforms):
        # A span also makes the frames of its neighbours that reach into it.
        lead, end = min(start, _LEAD), min(stop + OVERLAP // 2, count)
        first, last = int((start - lead) * min(rates)), min(int((end - 1) * max(rates)), available) + 2
        spectra = torch.view_as_real(analyse(waveforms, window, first, last))
        inside = (torch.arange(first, last, device=device) < frames)[..., None].to(spectra.dtype)
        # The offset gives silence a phase of zero and a finite gradient.
        real, imaginary = (spectra[..., 0] * inside).add_(1e-10), spectra[..., 1] * inside
        angles = imaginary.atan2(real).flatten(0, 1)
        sizes = (real * real).addcmul_(imaginary, imaginary).sqrt_().flatten(0, 1)

        times = torch.arange(start - lead, end, device=device) * speeds
        used = times < frames
        offsets = torch.arange(-first, batch * (last - first) - first, last - first, device=device)[:, None]
        rows = (times.long().clamp_(max=available) + offsets).flatten()
        shape = batch, times.shape[1], -1
        share = times.frac().to(sizes.dtype).view(-1, 1)
        magnitudes = sizes.index_select(0, rows).lerp_(sizes[1:].index_select(0, rows), share).view(shape)

        # Each frame turns by the angle between the two input frames before it.
        advances = angles.diff(dim=0).index_select(0, rows).view(shape)
        carried = angles.view(batch, last - first, -1)[:, :1] if carried is None else carried
        phases = _running_angle(torch.cat([carried, advances[:, :-1]], dim=1))
        if stop < count:
            carried = phases[:, lead + stop - start - _LEAD, None] % math.tau

        signal = synthesise(torch.complex(phases.cos() * magnitudes, phases.sin() * magnitudes), window, used)
        pieces.append(signal[:, lead * hop : (lead + stop - start) * hop])
    return _joined(pieces, 1)


class _Player(nn.Module):
    """Plays each clip at a speed of its own, which changes its pitch too.

    A polyphase resampler needs a kernel for every phase of every ratio. Here an FFT removes what would alias and
    doubles the sample rate, and a cubic spline, whose droop the same filter undoes, reads between those samples.
    """

    frequencies: Tensor
    boost: Tensor
    spline: Tensor
    response: Tensor
    places: Tensor
    weights: Tensor

    def __init__(self, slowest: float, fastest: float) -> None:
        super().__init__()
        # The filter rings for longer at a higher speed.
        frequencies = torch.linspace(0, 1, (2048 if fastest < 1.2 else 4096) // 2 + 1)
        self.register_buffer("frequencies", frequencies, persistent=False)
        self.register_buffer("boost", torch.sinc(frequencies / 4) ** -4 / 2, persistent=False)
        self.register_buffer("spline", torch.tensor(_SPLINE)[..., None] / 6, persistent=False)
        self.ready = _CACHED_SPAN if slowest == fastest else 0
        """The samples whose taps are known beforehand, because all clips have one speed."""
        taps = self._taps([fastest], 0, self.ready, -1, frequencies.dtype)
        for name, tensor in zip(("response", "places", "weights"), taps, strict=True):
            self.register_buffer(name, tensor, persistent=False)

    def _taps(
        self, speeds: Sequence[float], start: int, stop: int, first: int, dtype: torch.dtype
    ) -> tuple[Tensor, Tensor, Tensor]:
        """The filter's gains, and where and with what `[B, 4, n]` weights each sample reads the output from `first`."""
        steps = column(speeds, self.spline.device, torch.float64)[:, None]
        response = torch.erfc((self.frequencies * steps.clamp(min=1).to(dtype) - _CUTOFF) * _STEEPNESS) * self.boost
        places = (torch.arange(start, stop, device=steps.device, dtype=steps.dtype) * (2 * steps)).sub_(2 * first + 1)
        share = places.frac().to(dtype)
        *lower, weights = self.spline.to(dtype)
        for coefficients in reversed(lower):
            weights = coefficients.addcmul(weights, share)
        return response, places.long(), weights

    def forward(self, waveforms: Tensor, speeds: Sequence[float], count: int) -> Tensor:
        """The first `count` samples of each clip."""
        pieces = []
        for start, stop in _spans(count, 1, waveforms):
            first, last = int(start * min(speeds)) - 1, int(stop * max(speeds)) + 3
            if stop <= self.ready and not start:
                response, places, weights = self.response, self.places[..., :stop], self.weights[..., :stop]
            else:
                response, places, weights = self._taps(speeds, start, stop, first, waveforms.dtype)
            fine = convolve(waveforms, response, first, last, oversampling=2)
            neighbours = fine.unfold(1, fine.shape[1] - 3, 1).gather(2, places.expand(len(fine), 4, -1))
            pieces.append(neighbours.mul_(weights).sum(1))
        return _joined(pieces, 1)


class TimeStretch(RandomTransform):
    """Changes a clip's speed and keeps its pitch, as `librosa.effects.time_stretch`.

    It is a phase vocoder (Flanagan and Golden, 1966) with a Hann window and a hop of `n_fft / 4`. A clip's new length
    is `round(length / rate)`.

    Args:
        sample_rate: In Hz.
        rate: The range of the speed, drawn uniformly, or one fixed speed, from 0.1 to 10. Below 1 is slower.
        n_fft: The frame's length in samples.
    """

    needs_float64 = True

    window: Tensor

    def __init__(
        self, *, sample_rate: PositiveInt, rate: float | tuple[float, float] = 0.8, n_fft: PositiveInt = 2048
    ) -> None:
        super().__init__(sample_rate)
        self.rate = checked_range("rate", rate, 0.1, 10)
        self.register_buffer("window", hann_window(n_fft), persistent=False)

    def draw(self, waveforms: Tensor, lengths: Tensor, seeds: Sequence[int]) -> tuple[Tensor, Tensor]:
        rates = uniform("stretch", self.rate, seeds)
        width = max(round(waveforms.shape[1] / min(rates)), 1)
        stretched = _in_groups(partial(_stretch, window=self.window), waveforms, lengths, rates, width)
        lengths = _stretched_lengths(lengths, rates)
        return zero_padding(stretched, lengths, in_place=True), lengths


class PitchShift(RandomTransform):
    """Changes a clip's pitch and keeps its length, as `librosa.effects.pitch_shift`.

    The clip is stretched as by `TimeStretch` and then resampled, at the exact ratio `2 ** (semitones / 12)`.

    Args:
        sample_rate: In Hz.
        semitones: The range of the shift, drawn uniformly, or one fixed shift, from -24 to 24.
        n_fft: The frame's length in samples.
    """

    needs_float64 = True

    window: Tensor

    def __init__(
        self, *, sample_rate: PositiveInt, semitones: float | tuple[float, float] = 0.7, n_fft: PositiveInt = 2048
    ) -> None:
        super().__init__(sample_rate)
        self.semitones = checked_range("semitones", semitones, -24, 24)
        self.register_buffer("window", hann_window(n_fft), persistent=False)
        self.player = _Player(*(2 ** (end / 12) for end in self.semitones))

    def _shift(self, waveforms: Tensor, lengths: Tensor, rates: Sequence[float]) -> Tensor:
        stretched = _stretch(waveforms, lengths, rates, self.window)
        stretched = zero_padding(stretched, _stretched_lengths(lengths, rates), in_place=True)
        return self.player(stretched, [1 / rate for rate in rates], waveforms.shape[1])

    def draw(self, waveforms: Tensor, lengths: Tensor, seeds: Sequence[int]) -> tuple[Tensor, Tensor]:
        rates = [2 ** (-semitones / 12) for semitones in uniform("pitch", self.semitones, seeds)]
        shifted = _in_groups(self._shift, waveforms, lengths, rates, waveforms.shape[1])
        return zero_padding(shifted, lengths, in_place=True), lengths
