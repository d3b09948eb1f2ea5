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

import numpy as np
import torch
import xxhash
from safetensors.torch import load_file
from torch import Tensor, nn

from mejaj.datamodules.files.audio.mixing import in_blocks
from mejaj.featurizers.ops.products import linear
from mejaj.featurizers.ops.resampling import resample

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
        self.layers, steps = nn.ModuleList(), 4
        for name, stride in (("conv1", 1), ("conv2", 2), ("conv3", 2), ("conv4", 1)):
            self.layers.append(_unrolled(weights[f"{name}.weight"], weights[f"{name}.bias"], steps, stride))
            steps //= stride
        self.lstm = nn.LSTM(128, 128, device="meta")
        cell = {f"{name.partition('.')[2]}_l0": weights[name] for name in weights if name.startswith("lstm_cell")}
        self.lstm.load_state_dict(cell, assign=True)
        last = nn.functional.pad(weights["final_conv.weight"], (1, 1))
        self.output = _unrolled(last, weights["final_conv.bias"], 1, 1)
        self.requires_grad_(False).eval()

    def forward(self, frames: Tensor) -> Tensor:
        """The log odds of speech in each of `frames[N, CONTEXT + HOP]`, which follow each other."""
        # oneDNN builds kernels for each number of frames, and with too many numbers it drops those of the encoder.
        rounded = nn.functional.pad(frames, (0, 0, 0, -len(frames) % 16))
        padded = nn.functional.pad(rounded, (0, CONTEXT), "reflect")
        spectra = torch.view_as_real(torch.fft.rfft(padded.unfold(1, _FFT, _FFT // 2) * self.window)).square()
        values = (spectra[..., 0] + spectra[..., 1]).sqrt().flatten(1)
        for layer in self.layers:
            values = linear(values, layer.weight, layer.bias, relu=True)
        return self.output(self.lstm(values)[0].relu())[: len(frames), 0]


def _unrolled(kernel: Tensor, bias: Tensor, steps: int, stride: int) -> nn.Linear:
    """A convolution of width 3 over so few steps that it runs faster as one matrix, on `[N, steps * channels]`."""
    starts = range(0, steps, stride)
    shifted = [nn.functional.pad(kernel, (start, steps - 1 - start))[..., 1:-1].mT.flatten(1) for start in starts]
    layer = nn.Linear(steps * kernel.shape[1], len(starts) * len(kernel), device="meta")
    layer.weight, layer.bias = nn.Parameter(torch.cat(shifted)), nn.Parameter(bias.repeat(len(starts)))
    return layer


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
    padded = np.pad(levels, 2, "reflect")
    return np.sort([padded[first : first + len(levels)] for first in range(5)], axis=0)[2]


def _envelope(waveform: Tensor, frames: int) -> np.ndarray:
    """Of a waveform's last frames."""
    wanted = (frames * STEPS + STEPS - 1) * HOP // STEPS
    powers = nn.functional.pad(waveform, (wanted - len(waveform), 0)).square().view(-1, HOP // STEPS).mean(1)
    return powers.unfold(0, STEPS, 1).mean(1).sqrt().numpy()


def _odds(waveform: Tensor, loud: np.ndarray) -> Tensor:
    """The log odds of a waveform's last frames, of which `loud` marks some."""
    odds = silero()(waveform.unfold(0, CONTEXT + HOP, HOP))
    if np.sum(loud & (odds[-len(loud) :].numpy() < _UNSURE)) >= _SEVERAL:
        slower = silero()(resample(waveform, 2, 3).unfold(0, CONTEXT + HOP, HOP))
        odds = odds.maximum(nn.functional.adaptive_avg_pool1d(slower[None], len(odds))[0] - _DISCOUNT)
    return odds[-len(loud) :]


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
    earlier, loudest, seconds = torch.zeros(CONTEXT), 0.0, 0.0
    for samples, rate in blocks:
        count = -(-len(samples) * RATE // (rate * HOP))
        waveform = resample(torch.from_numpy(samples - samples.mean()), rate, RATE)
        waveform = nn.functional.pad(torch.cat([earlier, waveform]), (0, count * HOP - len(waveform)))
        envelope.append(_envelope(waveform, count))
        levels = envelope[-1][STEPS - 1 :: STEPS]
        level = float(steady(levels).max())
        loudest = max(loudest, level)
        gain = _LEVEL / max(level, _FAINTEST_BLOCK * loudest, _SILENCE)
        for first in range(0, count, _STEP):
            own = levels[first : first + _STEP] * gain
            odds.append(np.full(len(own), _NO_SPEECH, np.float16))
            # The network only looks back, so the silence at the end can be left out without changing the rest.
            if (own > _INAUDIBLE).any():
                wanted = min(int(np.flatnonzero(own > _INAUDIBLE)[-1]) + _AFTER, len(own))
                start = len(earlier) - CONTEXT + first * HOP
                heard = waveform[max(start - _RUN_UP * HOP, 0) : start + CONTEXT + wanted * HOP] * gain
                odds[-1][:wanted] = _odds(heard, own[:wanted] > _LOUD).numpy()
        earlier, seconds = waveform[-CONTEXT - _RUN_UP * HOP :], seconds + len(samples) / rate
    return Activity(np.concatenate(odds), np.concatenate(envelope), seconds)


def detect_in(samples: np.ndarray, rate: int) -> Activity:
    """`detect` for a recording that is in memory whole."""
    return detect((block, rate) for block in in_blocks([samples], SECONDS_AT_ONCE * rate))
