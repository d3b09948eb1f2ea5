"""Augmentation that imitates how speech gets recorded: a telephone line, a room, its hum, and a short cut."""

import math
from collections.abc import Sequence

import torch
import torchaudio
from pydantic import PositiveInt
from torch import Tensor

from mejaj.featurizers.base import RandomTransform
from mejaj.featurizers.ops.masking import zero_padding
from mejaj.featurizers.ops.resampling import resample
from mejaj.featurizers.options import checked_range
from mejaj.featurizers.transforms.augment import add_noise, column, uniform, white_noise

_LINE_RATE = 8000
_LEVELS = 256


class Telephone(RandomTransform):
    """Passes a clip through an 8 kHz, 8-bit mu-law line and back. Gradients skip the rounding.

    Args:
        sample_rate: In Hz.
        peak_db: The range of the clip's peak on the line, in decibels below full scale. A quieter line is coarser.
    """

    def __init__(self, *, sample_rate: PositiveInt, peak_db: float | tuple[float, float] = (-30.0, -3.0)) -> None:
        super().__init__(sample_rate)
        self.peak_db = checked_range("peak_db", peak_db, -100, 0)

    def draw(self, waveforms: Tensor, lengths: Tensor, seeds: Sequence[int]) -> tuple[Tensor, Tensor]:
        kept = (lengths * _LINE_RATE + self.sample_rate - 1) // self.sample_rate
        line = zero_padding(resample(waveforms, self.sample_rate, _LINE_RATE), kept)
        with torch.no_grad():
            peaks = [10 ** (level / 20) for level in uniform("telephone", self.peak_db, seeds)]
            gain = column(peaks, line.device, line.dtype) / line.abs().amax(1, keepdim=True).clamp(min=1e-9)
            codes = torchaudio.functional.mu_law_encoding(line * gain, _LEVELS)
            error = zero_padding(torchaudio.functional.mu_law_decoding(codes, _LEVELS) / gain - line, kept)
        heard = resample(line + error, _LINE_RATE, self.sample_rate)
        return zero_padding(heard[:, : waveforms.shape[1]], lengths), lengths


class Reverb(RandomTransform):
    """Adds a synthetic room's echo: noise that dies away exponentially. The clip keeps its length.

    Args:
        sample_rate: In Hz.
        seconds: The range of the time in which the echo falls by 60 dB.
        direct_db: The range of the direct sound's energy over the echo's, in decibels.
    """

    def __init__(
        self,
        *,
        sample_rate: PositiveInt,
        seconds: float | tuple[float, float] = (0.15, 0.7),
        direct_db: float | tuple[float, float] = (0.0, 12.0),
    ) -> None:
        super().__init__(sample_rate)
        self.seconds = checked_range("seconds", seconds, 0.01, 10)
        self.direct_db = checked_range("direct_db", direct_db, -100, 100)

    def draw(self, waveforms: Tensor, lengths: Tensor, seeds: Sequence[int]) -> tuple[Tensor, Tensor]:
        like = waveforms.device, waveforms.dtype
        taps = torch.arange(math.ceil(self.seconds[1] * self.sample_rate) + 1, device=waveforms.device).to(like[1])
        rates = [math.log(1000) / (seconds * self.sample_rate) for seconds in uniform("room", self.seconds, seeds)]
        echo = white_noise("echo", seeds, taps[None]) * (-taps * column(rates, *like)).exp()
        shares = [10 ** (-level / 20) for level in uniform("direct", self.direct_db, seeds)]
        echo = echo * column(shares, *like) / echo.norm(dim=1, keepdim=True)
        heard = waveforms + torchaudio.functional.fftconvolve(waveforms, echo)[:, : waveforms.shape[1]]
        return zero_padding(heard, lengths), lengths


class PinkNoise(RandomTransform):
    """Adds noise with equal power in each octave down to about 30 Hz, which is nearer a room's than white noise is.

    It is the sum of white noises that are each held twice as long as the one before (Voss's method).

    Args:
        sample_rate: In Hz.
        snr_db: The range of the signal-to-noise ratio in decibels, drawn uniformly, or one fixed ratio.
    """

    def __init__(self, *, sample_rate: PositiveInt, snr_db: float | tuple[float, float] = (5.0, 25.0)) -> None:
        super().__init__(sample_rate)
        self.snr_db = checked_range("snr_db", snr_db, -100, 200)

    def draw(self, waveforms: Tensor, lengths: Tensor, seeds: Sequence[int]) -> tuple[Tensor, Tensor]:
        octaves, noise = max(round(math.log2(self.sample_rate / 30)), 1), torch.zeros_like(waveforms)
        for octave in range(octaves):
            held = white_noise(f"octave {octave}", seeds, waveforms[:, :: 2**octave])
            noise += held.repeat_interleave(2**octave, dim=1)[:, : noise.shape[1]]
        return add_noise(waveforms, lengths, noise / math.sqrt(octaves), uniform("pink", self.snr_db, seeds)), lengths


class Crop(RandomTransform):
    """Keeps one stretch of a clip, from a random place. A shorter clip stays whole.

    Args:
        sample_rate: In Hz.
        seconds: The range of the stretch's length, drawn uniformly, or one fixed length.
    """

    def __init__(self, *, sample_rate: PositiveInt, seconds: float | tuple[float, float] = (0.7, 1.5)) -> None:
        super().__init__(sample_rate)
        self.seconds = checked_range("seconds", seconds, 0.01, 600)

    def draw(self, waveforms: Tensor, lengths: Tensor, seeds: Sequence[int]) -> tuple[Tensor, Tensor]:
        wanted = [math.ceil(seconds * self.sample_rate) for seconds in uniform("crop", self.seconds, seeds)]
        kept = torch.minimum(column(wanted, lengths.device, torch.int64)[:, 0], lengths)
        starts = (
            column(uniform("place", (0, 1), seeds), lengths.device, torch.float32) * (lengths - kept)[:, None]
        ).long()
        places = starts + torch.arange(min(max(wanted), waveforms.shape[1]), device=lengths.device)
        return zero_padding(waveforms.gather(1, places.clamp_(max=waveforms.shape[1] - 1)), kept), kept
