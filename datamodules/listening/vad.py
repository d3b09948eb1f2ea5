"""Voice activity detection with Silero VAD (Silero Team, MIT licence), whose weights come with its package.

The package itself is never imported: it sets torch to one thread, and calls its model once for every 32 ms. Here its
weights fill a few layers that take seconds at once, and a test holds them equal to the package's model.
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
from mejaj.datamodules.listening.flow import collect, through_torch, when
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

SECONDS_AT_ONCE = 32
"""The length of the blocks that `detect` takes, which is a whole number of frames."""

CONTEXT = 64
"""Samples before a frame that the network also reads."""

_FFT = 256
_ZEROS = np.zeros(2 * HOP, np.float32)
# Left to run, the LSTM grows used to a recording and misses more. So it starts afresh for every 4 s, 2 s before them.
_STEP, _RUN_UP = 125, 62
# The network misses faint speech, so each block's loudest moment is brought to this level. A block that is far
# fainter than an earlier one is raised only so far, or a pause's distant voices would pass for the speaker's.
_LEVEL = 0.15
_FAINTEST_BLOCK = 0.1
_SILENCE = 1e-5
# It also misses shouts and screams, which it knows for speech at two thirds of their speed and pitch. So it hears them
# again that way where it is unsure of several loud frames. Crying passes for speech then too, hence the discount.
_LOUD, _UNSURE, _SEVERAL = _LEVEL / 4, 1.0, 6
_DISCOUNT = 2.0
# What is 50 dB below the loudest moment is no speech, once the frames that the network takes to fall silent are over.
_INAUDIBLE, _AFTER, _NO_SPEECH = _LEVEL / 316, 6, -10.0


def _weights_file() -> Path:
    package = importlib.util.find_spec("silero_vad")
    if package is None or package.origin is None:
        raise ModuleNotFoundError("Finding speech needs the package silero-vad. Install mejaj's dependencies.")
    return Path(package.origin).with_name("data") / "silero_vad_16k.safetensors"


def detector_digest() -> str:
    """Of the detector's weights, for caches of what it found."""
    return xxhash.xxh3_128_hexdigest(_weights_file().read_bytes())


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
    """

    odds: np.ndarray
    envelope: np.ndarray
    seconds: float

    @property
    def levels(self) -> np.ndarray:
        """Each frame's root mean square."""
        return self.envelope[STEPS - 1 :: STEPS]


def steady(levels: np.ndarray) -> np.ndarray:
    """Levels without the clicks among them: the median of each five frames."""
    return np.sort(sliding_window_view(np.pad(levels, 2, "reflect"), 5))[:, 2]


def _envelope(waveform: np.ndarray, frames: int) -> np.ndarray:
    """Of a waveform's last frames."""
    wanted = np.concatenate([_ZEROS, waveform])[-(frames * STEPS + STEPS - 1) * (HOP // STEPS) :]
    powers = np.square(wanted).reshape(-1, HOP // STEPS).mean(1)
    return np.sqrt(sliding_window_view(powers, STEPS).mean(1))


def _network_odds(waveform: Tensor) -> Tensor:
    return silero()(waveform.unfold(0, CONTEXT + HOP, HOP))


def _odds(waveform: np.ndarray, loud: np.ndarray) -> np.ndarray:
    """The log odds of a waveform's last frames, of which `loud` marks some."""
    odds = through_torch(waveform, _network_odds)

    def heard_again() -> np.ndarray:
        slower = through_torch(through_torch(waveform, resample, 2, 3), _network_odds)
        # Each frame takes the mean of the slower ones that it overlaps.
        places = np.arange(odds.size, like=odds) * slower.size
        first, stop = places // odds.size, -(-(places + slower.size) // odds.size)
        sums = np.cumsum(np.concatenate([[0.0], slower]))
        return np.maximum(odds, ((sums[stop] - sums[first]) / (stop - first) - _DISCOUNT).astype(np.float32))

    return when((loud & (odds[-loud.size :] < _UNSURE)).sum() >= _SEVERAL, heard_again, lambda: odds)[-loud.size :]


class Hearing(NamedTuple):
    """What a block leaves for the next: its last samples, and the level of the loudest moment so far."""

    earlier: np.ndarray = np.zeros(CONTEXT, np.float32)
    loudest: np.floating = np.float32(0)


def detect_block(samples: np.ndarray, rate: int, before: Hearing) -> tuple[np.ndarray, np.ndarray, Hearing]:
    """A block's odds and envelope. An exported model records this, so it keeps to the rules of `flow`."""
    count = -(-samples.size * RATE // (rate * HOP))
    centred = samples - samples.mean()
    waveform = centred if rate == RATE else through_torch(centred, resample, rate, RATE)
    waveform = np.concatenate([before.earlier, waveform, _ZEROS])[: before.earlier.size + count * HOP]
    envelope = _envelope(waveform, count)
    levels = envelope[STEPS - 1 :: STEPS]
    level = steady(levels).max()
    loudest = np.maximum(before.loudest, level)
    gain = _LEVEL / np.maximum(np.maximum(level, _FAINTEST_BLOCK * loudest), _SILENCE)

    def step_odds(first: int) -> np.ndarray:
        own = levels[first : first + _STEP] * gain
        # The network only looks back, so the silence at the end can be left out without changing the rest.
        wanted = np.minimum(np.flatnonzero(own > _INAUDIBLE).max(initial=-_AFTER) + _AFTER, own.size)
        start = before.earlier.size - CONTEXT + first * HOP
        heard = waveform[np.maximum(start - _RUN_UP * HOP, 0) : start + CONTEXT + wanted * HOP]
        found = when(wanted > 0, lambda: _odds(heard * gain, own[:wanted] > _LOUD), lambda: own[:0])
        return np.concatenate([found, np.full(_STEP, _NO_SPEECH, np.float32)])[: own.size]

    odds = collect(np.arange(0, count, _STEP, like=samples), step_odds, _ZEROS[:0])
    return odds.astype(np.float16), envelope, Hearing(waveform[-CONTEXT - _RUN_UP * HOP :], loudest)


@contextmanager
def _plain_cpu() -> Iterator[None]:
    """In float32 on the CPU, whatever the caller's autocast and default device. Setting a device slows each call."""
    device = nullcontext() if torch.get_default_device().type == "cpu" else torch.device("cpu")
    with device, torch.no_grad(), torch.autocast("cpu", enabled=False):
        yield


@_plain_cpu()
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
