"""From an audio file of any common format to mono samples, through PyAV."""

import gc
import math
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import av
import numpy as np
from av.container import InputContainer

from mejaj.core.errors import AudioError
from mejaj.datamodules.files.limits import check_rate
from mejaj.datamodules.files.truncation import check_container, check_length, stated_seconds

LONGEST_CLIP = 600
"""Seconds of audio that are held at once. Training refuses a longer clip; prediction scores it piece by piece."""

# Twice the range of 16-bit dither, which is all that a muted microphone records.
_SILENCE = 4 / 32768

_BLOCK = 1 << 15
# FFmpeg's `amovie` takes a demuxer's error for the end of the file. These state their length, or have no such error.
_READ_IN_BLOCKS = ("mp3", "flac", "mov")

_SAMPLE_TYPES = {"u8": "u1", "s16": "i2", "s32": "i4", "s64": "i8", "flt": "f4", "dbl": "f8"}


@dataclass(frozen=True)
class Clip:
    """A file, or the part of it from `start` to `end` seconds, with its channels averaged or one `channel` (from 0)."""

    path: str
    start: float | None = None
    end: float | None = None
    channel: int | None = None

    def __str__(self) -> str:
        if self.start is None and self.end is None:
            return self.path
        return f"{self.path} ({self.start or 0:g} s to {'the end' if self.end is None else f'{self.end:g} s'})"


def is_silent(samples: np.ndarray) -> bool:
    """Whether samples are missing, constant or no more than dither."""
    return not samples.size or bool(np.ptp(samples) < _SILENCE)


def check_samples(samples: np.ndarray, rate: int, name: object) -> None:
    """Raise if samples cannot be a recording."""
    check_rate(rate, name)
    # Floating-point files are sometimes saved on the scale of 32-bit integers; a larger value is damage.
    if samples.size and not (samples.min() >= -(2.0**32) and samples.max() <= 2.0**32):
        raise AudioError(f"{name} holds samples that are NaN or infinite. Export it again.")


def no_signal(name: object) -> AudioError:
    """The error for a silent or empty recording."""
    return AudioError(f"{name} has no signal: it is silent or empty. Check the recording.")


def _too_long(clip: Clip) -> AudioError:
    return AudioError(
        f"{clip} is longer than {LONGEST_CLIP} s or changes its sample rate. "
        "Cut it into clips, for instance with start and end columns in a table."
    )


def _mono(frame: av.AudioFrame, clip: Clip) -> np.ndarray:
    channels = frame.layout.nb_channels
    if clip.channel is not None and clip.channel >= channels:
        raise AudioError(f"{clip} has {channels} channel(s), counted from 0, so it has no channel {clip.channel}.")
    dtype = np.dtype(_SAMPLE_TYPES[frame.format.packed.name])
    planes: Any = frame.planes
    if frame.format.is_planar:
        rows = [np.frombuffer(plane, dtype, frame.samples) for plane in planes]
    else:
        rows = list(np.frombuffer(planes[0], dtype, frame.samples * channels).reshape(-1, channels).T)
    rows = rows if clip.channel is None else [rows[clip.channel]]
    samples = rows[0].astype(np.float32)
    for row in rows[1:]:
        samples += row
    if dtype.kind == "u":
        samples -= 128 * len(rows)
    if (scale := len(rows) * (1 if dtype.kind == "f" else 2 ** (8 * dtype.itemsize - 1))) > 1:
        samples *= 1 / scale
    return samples


@contextmanager
def _opened(clip: Clip) -> Iterator[InputContainer]:
    """A file that holds audio. Whatever FFmpeg finds wrong with it becomes an `AudioError`."""
    # The whitelist keeps a playlist that is named like audio from reaching the network. Left to itself, FFmpeg
    # searches a WAV file's samples for a hidden codec, which takes ten times as long as decoding a short clip.
    # `max_size` is the bytes in a WAV file's packet, each of which costs a turn of a Python loop.
    options = {"protocol_whitelist": "file", "max_probe_packets": "1", "max_size": str(4 * _BLOCK)}
    try:
        check_container(clip.path)
        with av.open(os.fspath(Path(clip.path).absolute()), options=options, metadata_errors="ignore") as container:
            if not container.streams.audio or container.streams.audio[0].codec_context is None:
                raise AudioError(f"{clip} holds no audio that can be decoded. Convert it to WAV or FLAC.")
            yield container
    except FileNotFoundError:
        raise AudioError(f"{clip} does not exist. Check the path.") from None
    except (av.FFmpegError, OSError) as error:
        raise AudioError(
            f"{clip} cannot be decoded ({error.strerror}). It is damaged, cut short or not audio: replace or remove it."
        ) from None


def channel_count(path: str) -> int:
    """The number of channels in a file's audio."""
    with _opened(Clip(path)) as container:
        return container.streams.audio[0].layout.nb_channels


def _blocks(container: InputContainer) -> Iterator[Any]:
    """A file's audio in long frames. FFmpeg loops over the codec's own, without the GIL, so threads run in parallel."""
    graph, form = av.filter.Graph(), container.format.name.partition(",")[0]
    graph.threads = 1
    options = {"format_name": form, "format_opts": "protocol_whitelist=file", "dec_threads": "1"}
    try:
        source = graph.add("amovie", filename=container.name, streams=str(container.streams.audio[0].index), **options)
        graph.link_nodes(source, graph.add("asetnsamples", f"n={_BLOCK}:p=0"), graph.add("abuffersink")).configure()
        with suppress(av.EOFError):
            while True:
                yield graph.pull()
    finally:
        # A graph has no `close`, and its tables of filters refer back to it. Its open file and some megabytes of
        # buffers would wait for the cycle collector.
        for table in gc.get_referents(graph):
            if isinstance(table, dict):
                table.clear()


def _decoded(container: InputContainer, clip: Clip, whole: bool) -> Iterator[tuple[np.ndarray, av.AudioFrame]]:
    """Each frame with its mono samples. Where blocks stop at damage or a change of format, single frames go on."""
    done = 0
    if whole and container.format.name.startswith(_READ_IN_BLOCKS):
        with suppress(av.FFmpegError, UnicodeEncodeError):  # A filter takes only UTF-8 file names.
            for block in _blocks(container):
                done += block.samples
                yield _mono(block, clip), block
            return
    for frame in container.decode(container.streams.audio[0]):
        if frame.samples > done:
            yield _mono(frame, clip)[done:], frame
        done = max(done - frame.samples, 0)


def _frames(clip: Clip, longest: float = math.inf) -> Iterator[tuple[np.ndarray, int]]:
    """The clip's samples and their rate, a block at a time, unless its header says it is over `longest` s."""
    with _opened(clip) as container:
        stream = container.streams.audio[0]
        stream.codec_context.thread_count = 1
        start, origin, tick = clip.start or 0.0, stream.start_time or 0, stream.time_base or 1
        if min(stated_seconds(container), clip.end or math.inf) - start > longest + 1:
            raise _too_long(clip)
        position: float | None = 0.0
        if start > 2:
            # Lossy codecs need a run-up before their output is right.
            container.seek(origin + int((start - 1) / tick), stream=stream)
            position = None
        for samples, frame in _decoded(container, clip, whole=position is not None):
            check_rate(rate := frame.sample_rate, clip)
            if position is None:
                position = float(((frame.pts or 0) - origin) * tick)
            first = max(round((start - position) * rate), 0)
            last = len(samples) if clip.end is None else round((clip.end - position) * rate)
            position += len(samples) / rate
            if first < min(last, len(samples)):
                yield samples[first:last], rate
            if last < len(samples):
                return
        check_length(container, position or 0.0, clip.path)
        if max(start, (clip.end or 0.0) - 0.25) > (position or 0.0):
            raise AudioError(f"{clip} goes past the end of the file. Give start and end in seconds.")


def _joined(blocks: list[np.ndarray], rate: int, clip: Clip) -> tuple[np.ndarray, int]:
    samples = np.concatenate(blocks)
    blocks.clear()
    check_samples(samples, rate, clip)
    return samples, rate


def pieces(clip: Clip, seconds: float | None = None) -> Iterator[tuple[np.ndarray, int]]:
    """A clip as mono float32 samples with their rate, in pieces of about `seconds`, or `LONGEST_CLIP`, at most."""
    blocks: list[np.ndarray] = []
    held = rate = 0
    for block, block_rate in _frames(clip):
        if blocks and (block_rate != rate or held >= (seconds or LONGEST_CLIP) * rate):
            yield _joined(blocks, rate, clip)
            held = 0
        blocks.append(block)
        held, rate = held + len(block), block_rate
    if blocks:
        yield _joined(blocks, rate, clip)


def decode(clip: Clip) -> tuple[np.ndarray, int]:
    """A whole clip that holds a signal, as mono float32 samples with their rate."""
    blocks: list[np.ndarray] = []
    held = rate = 0
    for block, block_rate in _frames(clip, LONGEST_CLIP):
        if blocks and (block_rate != rate or held >= LONGEST_CLIP * rate):
            raise _too_long(clip)
        blocks.append(block)
        held, rate = held + len(block), block_rate
    if not blocks or is_silent(samples := _joined(blocks, rate, clip)[0]):
        raise no_signal(clip)
    return samples, rate
