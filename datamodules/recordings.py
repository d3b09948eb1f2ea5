"""Unlabelled inputs, for predicting and featurizing: files, folders and samples in memory."""

import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from mejaj.core.errors import AudioError
from mejaj.datamodules.decoding import LONGEST_CLIP, Clip, check_samples, is_silent, no_signal, pieces
from mejaj.datamodules.walking import audio_files
from mejaj.featurizers.resampling import resample
from mejaj.featurizers.threads import map_on_cores

Input = str | os.PathLike[str] | tuple[np.ndarray | Tensor, int]

Piece = dict[int, Tensor]
"""The same samples at each sample rate that was asked for."""


def default_device() -> torch.device:
    """A CUDA GPU where there is one."""
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")


def batch_seconds(device: torch.device) -> float:
    """Seconds of audio to featurize at once: enough to fill a GPU, and little enough to stay in a CPU's cache."""
    return 30.0 if device.type == "cpu" else 300.0


@dataclass
class Recording:
    """An input's first piece and its length, or its error. A long input's other pieces are decoded on demand."""

    name: str
    first: Piece | None = None
    seconds: float = 0.0
    rest: Iterable[tuple[Piece, float]] = ()
    error: AudioError | None = None


def expand(inputs: Input | Iterable[Input]) -> Iterator[tuple[str, Input]]:
    """Each input with its name, and in a folder's place the audio files below it."""
    pair = isinstance(inputs, tuple) and len(inputs) == 2 and isinstance(inputs[1], int | np.integer)
    single = pair or isinstance(inputs, str | os.PathLike | np.ndarray | Tensor)
    items: Any = [inputs] if single else inputs
    for place, item in enumerate(items):
        if isinstance(item, str | os.PathLike):
            files: list[Any] = audio_files(Path(item)) if Path(item).is_dir() else []
            yield from ((os.fspath(file), file) for file in files or [item])
        elif isinstance(item, tuple) and len(item) == 2:
            yield f"input {place}", item
        else:
            raise AudioError(f"Input {place} is neither a path nor a pair. Give samples as (samples, sample_rate).")


def input_pieces(name: str, item: Input) -> Iterator[tuple[np.ndarray, int]]:
    """An input's samples with their rate, at most `LONGEST_CLIP` seconds at a time."""
    if not isinstance(item, tuple):
        if Path(item).is_dir():
            raise AudioError(f"{name} holds no audio files. Give recordings, or a folder of them.")
        yield from pieces(Clip(name))
        return
    samples, rate = torch.as_tensor(item[0]).detach().cpu(), int(item[1])
    if samples.ndim != 1 or not samples.is_floating_point():
        raise AudioError(
            f"{name} must be one channel of floating-point samples, not {samples.dtype} {list(samples.shape)}."
        )
    check_samples(samples.float().numpy(), rate, name)
    yield from ((piece.numpy(), rate) for piece in samples.float().split(LONGEST_CLIP * rate))


def read_recordings(inputs: Input | Iterable[Input], rates: Sequence[int]) -> Iterator[Recording]:
    """Decode and resample inputs, in order and on every core. Silent pieces are passed over."""

    def read(named: tuple[str, Input]) -> Recording:
        stream = (
            ({rate: resample(torch.from_numpy(samples), own, rate) for rate in rates}, len(samples) / own)
            for samples, own in input_pieces(*named)
            if not is_silent(samples)
        )
        try:
            return Recording(named[0], *next(stream), stream)
        except StopIteration:
            return Recording(named[0], error=no_signal(named[0]))
        except AudioError as error:
            return Recording(named[0], error=error)

    return map_on_cores(read, expand(inputs))
