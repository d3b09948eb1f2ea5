"""Unlabelled inputs, for predicting and featurizing: files, folders, and audio in memory in the forms it comes in."""

import math
import numbers
import os
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import IO, Any

import numpy as np
import torch
from torch import Tensor

from mejaj.core.errors import AudioError
from mejaj.datamodules.files.audio.decoding import LONGEST_CLIP, Clip, channel_count, check_samples, pieces
from mejaj.datamodules.files.audio.mixing import as_floats, in_blocks, mixed, to_mono
from mejaj.datamodules.files.limits import check_rate
from mejaj.datamodules.files.walking import audio_files

Samples = np.ndarray | Tensor
Input = str | os.PathLike[str] | bytes | IO[bytes] | Mapping[str, Any] | tuple[Samples, int] | tuple[int, Samples]
"""A path, a file's bytes, a file object, a Hugging Face audio dict, or samples and their rate in either order."""

Source = str | os.PathLike[str] | bytes | tuple[Any, int]
"""What `expand` makes of an input: a path, a file's bytes, or samples and their rate."""

Chunk = Samples | bytes
"""A part of a live stream: samples, or 16-bit little-endian mono ones as bytes."""

_MOST_CHANNELS = 64


def default_device() -> torch.device:
    """This process's CUDA GPU where there is one. It has its index, since other threads start on GPU 0."""
    return torch.device("cuda", torch.cuda.current_device()) if torch.cuda.is_available() else torch.device("cpu")


def _pair(item: object) -> tuple[Any, int] | None:
    """Samples and their rate, if an item is those two in either order."""
    if isinstance(item, tuple | list) and len(item) == 2:
        for samples, rate in (item, item[::-1]):
            if isinstance(rate, numbers.Real) and math.isfinite(rate) and isinstance(samples, Samples | list):
                return samples, round(float(rate))
    return None


def _from_dict(item: Mapping[str, Any]) -> object:
    """The audio in what `datasets` or a transformers pipeline calls an audio dict, or in a row that holds one."""
    for key in ("array", "raw"):
        if item.get(key) is not None:
            return item[key], item.get("sampling_rate")
    return next((item[key] for key in ("audio", "bytes", "path") if item.get(key) is not None), None)


def _source(item: Any) -> Source | None:
    if isinstance(item, str | os.PathLike):
        return item
    if isinstance(item, bytes | bytearray | memoryview):
        return bytes(item)
    if isinstance(item, Mapping):
        return _source(_from_dict(item))
    if hasattr(item, "get_all_samples"):  # torchcodec's decoder, which `datasets` gives for an audio column.
        decoded = item.get_all_samples()
        return decoded.data, decoded.sample_rate
    if hasattr(item, "read"):
        if hasattr(item, "seekable") and item.seekable():
            item.seek(0)
        return item.read() if isinstance(item.read(0), bytes) else None
    return _pair(item)


def expand(inputs: Input | Iterable[Input]) -> Iterator[tuple[str, Source]]:
    """Each input with its name, and in a folder's place the audio files below it."""
    lone = str | bytes | bytearray | memoryview | Mapping | Samples
    single = isinstance(inputs, lone) or not isinstance(inputs, Iterable) or hasattr(inputs, "read") or _pair(inputs)
    items: Any = [inputs] if single else inputs
    for place, item in enumerate(items):
        if (source := _source(item)) is None:
            raise AudioError(
                f"Input {place} ({type(item).__name__}) is not audio that can be read. Give a path, a file's bytes, "
                "a file opened with 'rb', an audio dict, or samples as (samples, sample_rate)."
            )
        if isinstance(source, str | os.PathLike):
            files: list[Any] = audio_files(Path(source)) if source and os.path.isdir(source) else []  # noqa: PTH112 (It takes any text.)
            yield from ((os.fspath(file), file) for file in files or [source])
        else:
            name = item.get("path") if isinstance(item, Mapping) else getattr(item, "name", None)
            yield name if isinstance(name, str) else f"input {place}", source


def _clip(name: str, source: str | os.PathLike[str] | bytes) -> Clip:
    if isinstance(source, bytes):
        return Clip(name, content=source)
    if Path(source).is_dir():
        raise AudioError(f"{name} holds no audio files. Give recordings, or a folder of them.")
    return Clip(name)


def _array(given: Any) -> np.ndarray:
    if isinstance(given, Tensor):
        given = (given.float() if given.is_floating_point() else given).detach().cpu().numpy()
    return np.asarray(given)


def _channels(name: str, given: Any) -> np.ndarray:
    """Samples in memory as `[channels, samples]`. Of two axes, the shorter one holds the channels."""
    samples = np.atleast_2d(np.squeeze(_array(given)))
    if samples.ndim != 2 or samples.dtype.kind not in "fiu" or min(samples.shape) > _MOST_CHANNELS:
        raise AudioError(
            f"{name} must be one recording's numbers, with at most {_MOST_CHANNELS} channels, "
            f"not {samples.dtype} {list(samples.shape)}."
        )
    return samples.T if 0 < samples.shape[1] < samples.shape[0] else samples


def input_channels(name: str, source: Source) -> int:
    """The number of an input's channels."""
    return len(_channels(name, source[0])) if isinstance(source, tuple) else channel_count(_clip(name, source))


def input_pieces(
    name: str, source: Source, channel: int | None = None, seconds: int = LONGEST_CLIP
) -> Iterator[tuple[np.ndarray, int]]:
    """An input's mix, or one of its channels, as float32 samples with their rate, `seconds` at a time."""
    if not isinstance(source, tuple):
        yield from pieces(replace(_clip(name, source), channel=channel), seconds)
        return
    samples, rate = _channels(name, source[0]), source[1]
    check_rate(rate, name)
    if samples.dtype.kind == "i" and samples.dtype.itemsize > 2:
        # NumPy makes 64-bit integers of any list, and arithmetic widens 16-bit ones.
        peak = max(int(samples.max(initial=0)), -int(samples.min(initial=0)) - 1)
        samples = samples.astype(np.int16 if peak < 2**15 else np.int32 if peak < 2**31 else np.int64, copy=False)
    rows = samples if channel is None else samples[channel : channel + 1]
    parts = (as_floats(rows[:, start : start + seconds * rate]) for start in range(0, rows.shape[1], seconds * rate))
    for piece in in_blocks(to_mono(parts), seconds * rate):
        check_samples(piece, rate, name)
        yield piece, rate


def _chunk_channels(name: str, chunks: Iterable[Chunk]) -> Iterator[np.ndarray]:
    """Each chunk as float32 `[channels, samples]`. The first says how many channels there are, and on which axis."""
    odd_byte, layout = b"", None
    for chunk in chunks:
        if isinstance(chunk, bytes | bytearray | memoryview):
            data = odd_byte + bytes(chunk)
            chunk, odd_byte = np.frombuffer(data, "<i2", len(data) // 2), data[len(data) // 2 * 2 :]
        if not (samples := _array(chunk)).ndim:
            raise AudioError(f"{name} has a chunk of type {type(chunk).__name__}. Give arrays of samples, or bytes.")
        if not samples.size:
            continue
        rows = _channels(name, samples)
        count, last = layout = layout or (len(rows), samples.shape[-1] == len(rows))
        if count > 1 and samples.ndim == 2:
            rows = samples.T if last else samples
        if len(rows) != count:
            raise AudioError(f"{name} began with {count} channel(s), and now has a chunk of {list(samples.shape)}.")
        # NumPy makes 64-bit integers of any list.
        yield rows.astype(np.float32) / 2**15 if rows.dtype == np.int64 else as_floats(rows)


def mono_chunks(name: str, chunks: Iterable[Chunk], rate: int) -> Iterator[np.ndarray]:
    """A stream's mix as float32 samples, each chunk as soon as it comes. They are copies, since buffers get reused."""
    for samples in mixed(_chunk_channels(name, chunks)):
        check_samples(samples, rate, name)
        yield samples.copy()


def too_short(name: str, shortest: float) -> AudioError:
    """The error for a recording that holds less than a model needs."""
    minimum = math.ceil(shortest) if shortest > 1 else round(shortest, 2)
    return AudioError(f"{name} is too short to use. The minimum length is {minimum} s.")
