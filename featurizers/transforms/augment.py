"""Augmentation that keeps a clip's length. The defaults are those of the Bangla emotion recipe."""

import math
import random
from collections.abc import Sequence

import torch
from pydantic import PositiveInt
from torch import Tensor

from mejaj.featurizers.base import RandomTransform
from mejaj.featurizers.ops.masking import masked_mean_std, zero_padding
from mejaj.featurizers.options import checked_range, require_between

# SplitMix64 (Steele, Lea and Flood, 2014), with its constants as signed integers.
_INCREMENT = 0x9E3779B97F4A7C15 - 2**64
_MIXERS = ((30, 0xBF58476D1CE4E5B9 - 2**64), (27, 0x94D049BB133111EB - 2**64))


def uniform(purpose: str, ends: tuple[float, float], seeds: Sequence[int]) -> list[float]:
    """One number between the ends for each seed. Draws for different purposes are independent under one seed."""
    if ends[0] == ends[1]:
        return [float(ends[0])] * len(seeds)
    return [random.Random(f"{purpose} {int(seed)}").uniform(*ends) for seed in seeds]


def column(values: Sequence[float], device: torch.device, dtype: torch.dtype) -> Tensor:
    """One number for each clip as `[B, 1]`, sent to the device without waiting for it."""
    return torch.tensor([[value] for value in values], dtype=dtype, device="cpu").to(device, non_blocking=True)


def white_noise(purpose: str, seeds: Sequence[int], like: Tensor) -> Tensor:
    """Standard normal noise in which a sample depends only on its seed and its place.

    torch's generators give numbers that change with the device and with the width of the batch.
    """
    keys = column([int(key) for key in uniform(purpose, (0, 2**62), seeds)], like.device, torch.int64)
    state = keys + torch.arange(like.shape[1], device=like.device) * _INCREMENT
    for shift, multiplier in _MIXERS:
        state ^= (state >> shift).bitwise_and_(2 ** (64 - shift) - 1)
        state *= multiplier
    evenly_spread = (state >> 40).to(like.dtype).add_(0.5).div_(2**23)
    return evenly_spread.erfinv_().mul_(math.sqrt(2))


def add_noise(waveforms: Tensor, lengths: Tensor, noise: Tensor, snr_db: Sequence[float]) -> Tensor:
    """Each clip with noise of unit variance added at its own signal-to-noise ratio."""
    shares = column([10 ** (-snr / 20) for snr in snr_db], waveforms.device, waveforms.dtype)
    return zero_padding(
        waveforms.addcmul(noise, masked_mean_std(waveforms, lengths)[1] * shares), lengths, in_place=True
    )


class Polarity(RandomTransform):
    """Multiplies a clip by -1.

    Args:
        sample_rate: In Hz.
        probability: The share of clips that are inverted.
    """

    def __init__(self, *, sample_rate: PositiveInt, probability: float = 1.0) -> None:
        super().__init__(sample_rate)
        require_between("probability", probability, 0, 1)
        self.probability = probability

    def draw(self, waveforms: Tensor, lengths: Tensor, seeds: Sequence[int]) -> tuple[Tensor, Tensor]:
        signs = [-1 if chance < self.probability else 1 for chance in uniform("polarity", (0, 1), seeds)]
        return waveforms * column(signs, waveforms.device, waveforms.dtype), lengths


class Gain(RandomTransform):
    """Multiplies a clip by a random factor, without clipping.

    Args:
        sample_rate: In Hz.
        factor: The range of the factor on the amplitude, drawn uniformly, or one fixed factor.
    """

    def __init__(self, *, sample_rate: PositiveInt, factor: float | tuple[float, float] = (2.0, 4.0)) -> None:
        super().__init__(sample_rate)
        self.factor = checked_range("factor", factor, low=0)

    def draw(self, waveforms: Tensor, lengths: Tensor, seeds: Sequence[int]) -> tuple[Tensor, Tensor]:
        return waveforms * column(uniform("gain", self.factor, seeds), waveforms.device, waveforms.dtype), lengths


class Noise(RandomTransform):
    """Adds white Gaussian noise in proportion to each clip's own level.

    The noise's standard deviation is the clip's times `10 ** (-snr_db / 20)`, which is 0.005 by default.

    Args:
        sample_rate: In Hz.
        snr_db: The range of the signal-to-noise ratio in decibels, drawn uniformly, or one fixed ratio.
    """

    def __init__(self, *, sample_rate: PositiveInt, snr_db: float | tuple[float, float] = 46.02) -> None:
        super().__init__(sample_rate)
        self.snr_db = checked_range("snr_db", snr_db, -100, 200)

    def draw(self, waveforms: Tensor, lengths: Tensor, seeds: Sequence[int]) -> tuple[Tensor, Tensor]:
        noise = white_noise("samples", seeds, waveforms)
        return add_noise(waveforms, lengths, noise, uniform("noise", self.snr_db, seeds)), lengths


class Shift(RandomTransform):
    """Rotates a clip in time: what leaves one end comes back at the other, as in `numpy.roll`.

    Args:
        sample_rate: In Hz.
        samples: The range of the delay in samples, drawn uniformly, or one fixed delay. A negative one advances.
    """

    def __init__(self, *, sample_rate: PositiveInt, samples: int | tuple[int, int] = (-5000, 5000)) -> None:
        super().__init__(sample_rate)
        self.samples = checked_range("samples", samples)

    def draw(self, waveforms: Tensor, lengths: Tensor, seeds: Sequence[int]) -> tuple[Tensor, Tensor]:
        low, high = self.samples
        delays = [math.floor(delay) for delay in uniform("shift", (low, high + 1), seeds)]
        places = torch.arange(waveforms.shape[1], device=lengths.device) - column(delays, lengths.device, torch.int64)
        rotated = waveforms.gather(1, places.remainder_(lengths.clamp(min=1)[:, None]))
        return zero_padding(rotated, lengths, in_place=True), lengths
