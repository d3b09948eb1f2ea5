"""Unlabelled inputs, for predicting and featurizing: files, folders and samples in memory."""

import math
import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from mejaj.core.errors import AudioError
from mejaj.datamodules.files.decoding import LONGEST_CLIP, Clip, check_samples, pieces
from mejaj.datamodules.files.walking import audio_files

Input = str | os.PathLike[str] | tuple[np.ndarray | Tensor, int]


def default_device() -> torch.device:
    """This process's CUDA GPU where there is one. It has its index, since other threads start on GPU 0."""
    return torch.device("cuda", torch.cuda.current_device()) if torch.cuda.is_available() else torch.device("cpu")


def batch_seconds(device: torch.device) -> float:
    """Seconds of audio to featurize at once: enough to fill a GPU, and little enough to stay in a CPU's cache."""
    return 30.0 if device.type == "cpu" else 300.0


def expand(inputs: Input | Iterable[Input]) -> Iterator[tuple[str, Input]]:
    """Each input with its name, and in a folder's place the audio files below it."""
    pair = isinstance(inputs, tuple) and len(inputs) == 2 and isinstance(inputs[1], int | np.integer)
    single = pair or isinstance(inputs, str | os.PathLike | np.ndarray | Tensor)
    items: Any = [inputs] if single else inputs
    for place, item in enumerate(items):
        if isinstance(item, str | os.PathLike):
            files: list[Any] = audio_files(Path(item)) if item and os.path.isdir(item) else []  # noqa: PTH112 (It takes any text.)
            yield from ((os.fspath(file), file) for file in files or [item])
        elif isinstance(item, tuple) and len(item) == 2:
            yield f"input {place}", item
        else:
            raise AudioError(f"Input {place} is neither a path nor a pair. Give samples as (samples, sample_rate).")


def input_pieces(
    name: str, item: Input, channel: int | None = None, seconds: int | None = None
) -> Iterator[tuple[np.ndarray, int]]:
    """An input's samples with their rate, about `seconds` at a time, or `LONGEST_CLIP`."""
    if not isinstance(item, tuple):
        if Path(item).is_dir():
            raise AudioError(f"{name} holds no audio files. Give recordings, or a folder of them.")
        yield from pieces(Clip(name, channel=channel), seconds)
        return
    samples, rate = torch.as_tensor(item[0]).detach().cpu(), int(item[1])
    if samples.ndim != 1 or not samples.is_floating_point():
        raise AudioError(
            f"{name} must be one channel of floating-point samples, not {samples.dtype} {list(samples.shape)}."
        )
    check_samples(samples.float().numpy(), rate, name)
    yield from ((piece.numpy(), rate) for piece in samples.float().split((seconds or LONGEST_CLIP) * rate))


def too_short(name: str, shortest: float) -> AudioError:
    """The error for a recording that holds less than a model needs."""
    minimum = math.ceil(shortest) if shortest > 1 else round(shortest, 2)
    return AudioError(f"{name} is too short to use. The minimum length is {minimum} s.")
