"""Voice activity detection with Silero VAD (Silero Team, MIT licence), whose weights come with its package.

The package itself is never imported: it sets torch to one thread, and calls its model once for every 32 ms. Here its
weights fill a few layers that take seconds at once, and a test holds them equal to the package's model.

A frame is judged by what came before it and by the rest of the sound that it is a part of, never by anything later. So
a live stream gets the odds that its recording gets.
"""

import importlib.util
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
import xxhash
from numpy.lib.stride_tricks import sliding_window_view
from safetensors.torch import load_file
from torch import Tensor, nn

from mejaj.datamodules.files.audio.mixing import in_blocks
from mejaj.datamodules.listening.flow import through_torch, when
from mejaj.featurizers.ops.products import linear
from mejaj.featurizers.ops.resampling import resample
from mejaj.featurizers.ops.spectrum import power_spectrum
from mejaj.featurizers.ops.tracing import is_traced

RATE = 16_000
HOP = 512
"""Samples in a frame."""

FRAME = HOP / RATE

STEPS = 4
"""Values of the envelope in each frame."""

SECONDS_AT_ONCE = 4
"""The length of the blocks that `detect` takes. The LSTM starts afresh for each: left to run, it grows used to a
recording and misses more."""

BLOCK_FRAMES = SECONDS_AT_ONCE * RATE // HOP

CONTEXT = 64
"""Samples before a frame that the network also reads."""

_FFT = 256
_ZEROS = np.zeros(2 * HOP, np.float32)
# Raise this when the odds change, so that caches forget the old ones.
_REVISION = 2
# Frames before a block that the LSTM hears first.
_RUN_UP = 62
# The network misses faint speech, so the loudest moment of the last few blocks is brought to this level. What is far
# fainter than an earlier moment is raised only so far, or a pause's distant voices would pass for the speaker's.
_LEVEL, _BLOCKS_RECALLED = 0.15, 7
_FAINTEST = 0.1
_SILENCE = 1e-5
# It also misses shouts and screams, which it knows for speech at two thirds of their speed and pitch. So it hears them
# again that way where it is unsure of several loud frames. Crying passes for speech then too, hence the discount.
_LOUD, _UNSURE, _SEVERAL = _LEVEL / 4, 1.0, 6
_DISCOUNT = 2.0
# A sound is over once this many frames have not been loud. The first block's offset from zero is that of its start.
# Both are shorter than a pause, so neither holds up a live result.
_OVER, _START_SECONDS = 20, 0.7
# What is 50 dB below the loudest moment is no speech, once the frames that the network takes to fall silent are over.
_INAUDIBLE, _AFTER, _NO_SPEECH = _LEVEL / 316, 6, -10.0


def _weights_file() -> Path:
    package = importlib.util.find_spec("silero_vad")
    if package is None or package.origin is None:
        raise ModuleNotFoundError("Finding speech needs the package silero-vad. Install mejaj's dependencies.")
    return Path(package.origin).with_name("data") / "silero_vad_16k.safetensors"


def detector_digest() -> str:
    """Of the detector's weights, for caches of what it found."""
    return xxhash.xxh3_128_hexdigest(_weights_file().read_bytes(), seed=_REVISION)


class Silero(nn.Module):
    """Four convolutions on each frame's spectra, and an LSTM over the frames."""

    window: Tensor

    def __init__(self) -> None:
        super().__init__()
        weights = load_file(_weights_file())
        self.register_buffer("window", torch.hann_window(_FFT))
        self.convolutions = [
            (weights[f"{name}.weight"], weights[f"{name}.bias"], steps, stride)
            for name, steps, stride in (("conv1", 4, 1), ("conv2", 4, 2), ("conv3", 2, 2), ("conv4", 1, 1))
        ]
        self.layers = [_unrolled(*convolution) for convolution in self.convolutions]
        self.lstm = nn.LSTM(128, 128, device="meta")
        cell = {f"{name.partition('.')[2]}_l0": weights[name] for name in weights if name.startswith("lstm_cell")}
        self.lstm.load_state_dict(cell, assign=True)
        self.output = weights["final_conv.weight"][..., 0], weights["final_conv.bias"]
        self.requires_grad_(False).eval()

    def forward(self, frames: Tensor) -> Tensor:
        """The log odds of speech in each of `frames[N, CONTEXT + HOP]`, which follow each other."""
        count, layers = frames.shape[0], self.layers
        if is_traced():  # A graph holds the kernels, which are a third of the matrices' size.
            layers = [_unrolled(*convolution) for convolution in self.convolutions]
        else:  # oneDNN builds kernels for each number of frames, and with too many it drops those of the encoder.
            frames = nn.functional.pad(frames, (0, 0, 0, -count % 16))
        padded = nn.functional.pad(frames, (0, CONTEXT), "reflect")
        values = power_spectrum(padded.unfold(1, _FFT, _FFT // 2) * self.window).sqrt().flatten(1)
        for weight, bias in layers:
            values = linear(values, weight, bias, relu=True)
        return nn.functional.linear(self.lstm(values)[0].relu(), *self.output)[:count, 0]


def _unrolled(kernel: Tensor, bias: Tensor, steps: int, stride: int) -> tuple[Tensor, Tensor]:
    """A convolution of width 3 over so few steps that it runs faster as one matrix, on `[N, steps * channels]`."""
    starts = range(0, steps, stride)
    shifted = [nn.functional.pad(kernel, (start, steps - 1 - start))[..., 1:-1].mT.flatten(1) for start in starts]
    return torch.cat(shifted), bias.repeat(len(starts))


@cache
def silero() -> Silero:
    """The process's one copy, which threads may share."""
    return Silero()


@dataclass(frozen=True, eq=False)
class Activity:
    """A recording of `seconds`, with the log `odds` of speech in each frame.

    `envelope` has `STEPS` values for each frame, each the root mean square of the frame's length of audio before it.
    Where these are only the last frames of a stream, `earlier_peak` is the highest steady level of those before them.
    """

    odds: np.ndarray
    envelope: np.ndarray
    seconds: float
    earlier_peak: float = 0.0

    @property
    def levels(self) -> np.ndarray:
        """Each frame's root mean square."""
        return self.envelope[STEPS - 1 :: STEPS]


def steady(levels: np.ndarray) -> np.ndarray:
    """Levels without the clicks among them: the median of each five frames."""
    return np.sort(sliding_window_view(np.pad(levels, 2, "reflect"), 5))[:, 2]


def recent_max(values: np.ndarray, count: int) -> np.ndarray:
    """The greatest of the `count` values that end with each one. None may be negative."""
    return sliding_window_view(np.concatenate([_ZEROS[: count - 1], values]), count).max(1)


def _envelope(waveform: np.ndarray, frames: int) -> np.ndarray:
    """Of a waveform's last frames."""
    wanted = np.concatenate([_ZEROS, waveform])[-(frames * STEPS + STEPS - 1) * (HOP // STEPS) :]
    powers = np.square(wanted).reshape(-1, HOP // STEPS).mean(1)
    return np.sqrt(sliding_window_view(powers, STEPS).mean(1))


def _network_odds(waveform: Tensor) -> Tensor:
    return silero()(waveform.unfold(0, CONTEXT + HOP, HOP))


def _odds(waveform: np.ndarray, levels: np.ndarray, horizons: np.ndarray) -> np.ndarray:
    """The log odds of a waveform's last frames, which have these levels. None depends on a frame past its horizon."""
    audible = recent_max(levels, _AFTER) > _INAUDIBLE
    # The network only looks back, so the silence at the end can be left out without changing the rest.
    wanted = np.flatnonzero(audible).max(initial=0) + 1
    heard = waveform[: waveform.size - (levels.size - wanted) * HOP]
    every, rest = through_torch(heard, _network_odds), 0 * levels[wanted:]
    odds = np.concatenate([every[-wanted:], rest])
    again = np.cumsum(((levels > _LOUD) & (odds < _UNSURE)).astype(int))[horizons] >= _SEVERAL

    def heard_again() -> np.ndarray:
        slower = through_torch(through_torch(heard, resample, 2, 3), _network_odds)
        # Each frame takes the mean of the one or two slower ones that end within it.
        halves = 3 * np.arange(every.size, like=every)[-wanted:]
        second = np.concatenate([(slower[halves // 2] + slower[(halves + 1) // 2]) / 2 - _DISCOUNT, rest])
        return np.where(again, np.maximum(odds, second), odds)

    return np.where(audible, when(again[-1], heard_again, lambda: odds), _NO_SPEECH)


class Hearing(NamedTuple):
    """What a block leaves for the next.

    Attributes:
        earlier: Its last samples.
        levels: Its last frames' levels.
        peaks: The level of its loudest moment, after those of the blocks before it.
        loudest: The highest of them so far.
        offset: The mean of its samples. It is empty before the first block.
        settled: If it was cut short, how many of its frames would get the same odds with the rest of it.
    """

    earlier: np.ndarray = np.zeros(CONTEXT, np.float32)
    levels: np.ndarray = np.zeros(_OVER + 4, np.float32)
    peaks: np.ndarray = np.zeros(_BLOCKS_RECALLED, np.float32)
    loudest: np.floating = np.float32(0)
    offset: np.ndarray = np.zeros(0, np.float32)
    settled: np.integer = np.int64(0)


@contextmanager
def _plain_cpu() -> Iterator[None]:
    """In float32 on the CPU, whatever the caller's autocast and default device. Setting a device slows each call."""
    device = nullcontext() if torch.get_default_device().type == "cpu" else torch.device("cpu")
    with device, torch.no_grad(), torch.autocast("cpu", enabled=False):
        yield


def resampling_reach(rate: int) -> float:
    """Seconds after a frame that must be there for it to have its final samples."""
    return 0.002 + 20 / min(rate, RATE)


@_plain_cpu()
def detect_block(samples: np.ndarray, rate: int, before: Hearing) -> tuple[np.ndarray, np.ndarray, Hearing]:
    """A block's odds and envelope. An exported model records this, so it keeps to the rules of `flow`."""
    count = -(-samples.size * RATE // (rate * HOP))
    centred = samples - np.concatenate([before.offset, samples[: int(_START_SECONDS * rate)].mean()[None]])[0]
    waveform = centred if rate == RATE else through_torch(centred, resample, rate, RATE)
    waveform = np.concatenate([before.earlier, waveform, _ZEROS])[: before.earlier.size + count * HOP]
    envelope = _envelope(waveform, count)
    own = envelope[STEPS - 1 :: STEPS]
    levels = np.concatenate([before.levels, own])
    lasting = steady(levels)[:-2]  # Two frames late, since the median looks as far ahead.
    least = np.maximum(np.maximum(before.peaks.max(), _FAINTEST * before.loudest), _SILENCE)
    gains = _LEVEL / np.maximum(recent_max(lasting[-count:], BLOCK_FRAMES), least)
    # A frame's horizon is the first one, from it on, at which the sound is over. It takes its gain from there.
    over = (np.maximum(recent_max(lasting, _OVER)[-count:], own) * gains < _LOUD).astype(int)
    ends = np.flatnonzero(over > 0)
    horizons = np.concatenate([ends, np.stack([count - 1])])[np.cumsum(over) - over]
    gains = gains[horizons]
    scaled = waveform[before.earlier.size :].reshape(-1, HOP) * gains[:, None]
    odds = _odds(np.concatenate([before.earlier * gains[0], scaled.reshape(-1)]), own * gains, horizons)
    peak = lasting[-count:].max()
    peaks, loudest = np.concatenate([before.peaks[1:], peak[None]]), np.maximum(before.loudest, peak)
    earlier = waveform[-CONTEXT - _RUN_UP * HOP :]
    settled = ends[(ends + 1) * FRAME + resampling_reach(rate) <= samples.size / rate].max(initial=-1) + 1
    after = Hearing(earlier, levels[count:], peaks, loudest, samples.mean()[None], settled)
    return odds.astype(np.float16), envelope, after


def detect(blocks: Iterable[tuple[np.ndarray, int]]) -> Activity:
    """Find the speech in mono samples, which come with their rate, `SECONDS_AT_ONCE` at a time."""
    odds, envelope = [np.zeros(0, np.float16)], [np.zeros(0, np.float32)]
    hearing, seconds = Hearing(), 0.0
    for samples, rate in blocks:
        own_odds, own_envelope, hearing = detect_block(samples, rate, hearing)
        odds.append(own_odds)
        envelope.append(own_envelope)
        seconds += len(samples) / rate
    return Activity(np.concatenate(odds), np.concatenate(envelope), seconds)


def detect_in(samples: np.ndarray, rate: int) -> Activity:
    """`detect` for a recording that is in memory whole."""
    return detect((block, rate) for block in in_blocks([samples], SECONDS_AT_ONCE * rate))
