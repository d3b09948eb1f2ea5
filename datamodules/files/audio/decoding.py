"""From an audio file of any common format to mono samples, through PyAV."""

import io
import math
import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import av
import numpy as np
from av.container import InputContainer

from mejaj.core.errors import AudioError
from mejaj.datamodules.files.audio.containers import check_container, stated_seconds
from mejaj.datamodules.files.audio.mixing import BLOCK, in_blocks, side_by_side, to_mono
from mejaj.datamodules.files.audio.tracks import read_track
from mejaj.datamodules.files.limits import check_rate

LONGEST_CLIP = 600
"""Seconds of audio that are held at once. Training refuses a longer clip; prediction reads it piece by piece."""

# Twice the range of 16-bit dither, which is all that a muted microphone records.
SILENCE = 4 / 32768
_MOST_TRACKS = 64
_PLAYLISTS = ("concat", "dash", "hls", "imf")
# For a pipe: read little ahead, and past the length in a WAV header, which its writer could not know.
_PROMPTLY = {"formatprobesize": "32768", "analyzeduration": "1", "max_size": "1024", "ignore_length": "1"}


@dataclass(frozen=True)
class Clip:
    """A file, or the part of it from `start` to `end` seconds, with its channels mixed or one `channel` (from 0).

    In a file with several audio tracks, each track is one channel. With `content`, `path` only names those bytes.
    """

    path: str
    start: float | None = None
    end: float | None = None
    channel: int | None = None
    content: bytes | None = field(default=None, repr=False)

    def __str__(self) -> str:
        if self.start is None and self.end is None:
            return self.path
        return f"{self.path} ({self.start or 0:g} s to {'the end' if self.end is None else f'{self.end:g} s'})"


def is_silent(samples: np.ndarray) -> bool:
    """Whether samples are missing, constant or no more than dither."""
    return not samples.size or bool(np.ptp(samples) < SILENCE)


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
        f"{clip} is longer than {LONGEST_CLIP} s. "
        "Cut it into clips, for instance with start and end columns in a table."
    )


@contextmanager
def _naming_faults(name: object) -> Iterator[None]:
    """Whatever FFmpeg finds wrong with a file becomes an `AudioError`."""
    try:
        yield
    except FileNotFoundError:
        raise AudioError(f"{name} does not exist. Check the path.") from None
    except (av.FFmpegError, OSError) as error:
        raise AudioError(
            f"{name} cannot be decoded ({error.strerror}). It is damaged, cut short or not audio: replace or remove it."
        ) from None


@contextmanager
def _container(source: Any, name: object, options: dict[str, str]) -> Iterator[InputContainer]:
    """A path or a file object that holds audio."""
    # The whitelist keeps a playlist that is named like audio from reaching the network, and one that was handed over
    # as bytes from reaching the disk. Left to itself, FFmpeg searches a WAV file's samples for a hidden codec, which
    # takes ten times as long as decoding a short clip. `max_size` is the bytes in a WAV file's packet, each of which
    # costs a turn of a Python loop.
    protocols = "file" if isinstance(source, str) else "none"
    options = {"protocol_whitelist": protocols, "max_probe_packets": "1", "max_size": str(4 * BLOCK)} | options
    with av.open(source, "r", options=options, metadata_errors="ignore") as container:
        if container.format.name in _PLAYLISTS:  # Uploaded to the page, one could play any file on the computer.
            raise AudioError(f"{name} is a playlist, which only names other files. Give those files.")
        if not (tracks := _tracks(container)):
            raise AudioError(f"{name} holds no audio that can be decoded. Convert it to WAV or FLAC.")
        if len(tracks) > _MOST_TRACKS:
            raise AudioError(f"{name} is past the limit of {_MOST_TRACKS} audio tracks. Export those you need.")
        yield container


@contextmanager
def _opened(clip: Clip) -> Iterator[InputContainer]:
    with _naming_faults(clip):
        with Path(clip.path).open("rb") if clip.content is None else io.BytesIO(clip.content) as file:
            options = check_container(file, clip.path)
        source = os.fspath(Path(clip.path).absolute()) if clip.content is None else io.BytesIO(clip.content)
        with _container(source, clip, options) as container:
            yield container


def _tracks(container: InputContainer) -> list[av.AudioStream]:
    return [stream for stream in container.streams.audio if stream.codec_context and stream.sample_rate]


def _channels(container: InputContainer) -> int:
    tracks = _tracks(container)
    return len(tracks) if len(tracks) > 1 else tracks[0].layout.nb_channels


def channel_count(clip: str | Clip) -> int:
    """The number of channels in a file's audio, or of its audio tracks if it has several."""
    with _opened(Clip(clip) if isinstance(clip, str) else clip) as container:
        return _channels(container)


def pieces(clip: Clip, seconds: int | None = None, longest: float = math.inf) -> Iterator[tuple[np.ndarray, int]]:
    """A clip as mono float32 samples with their rate, `seconds` at a time, or `LONGEST_CLIP`.

    A clip whose header says that it is over `longest` seconds is refused at once.
    """
    with ExitStack() as stack:
        container = stack.enter_context(_opened(clip))
        if clip.channel is not None and clip.channel >= (count := _channels(container)):
            raise AudioError(f"{clip} has {count} channel(s), counted from 0, so it has no channel {clip.channel}.")
        every, start = _tracks(container), clip.start or 0.0
        tracks = every if len(every) == 1 or clip.channel is None else [every[clip.channel]]
        for track in tracks:
            check_rate(track.sample_rate, clip)
            if min(stated_seconds(container, track.index), clip.end or math.inf) - start > longest + 1:
                raise _too_long(clip)
        rate = max(track.sample_rate for track in tracks)
        # Each track has a read position of its own.
        containers = [container, *(stack.enter_context(_opened(clip)) for _ in tracks[1:])]
        streams = [
            read_track(own, track.index, rate, start, clip.end, clip.path, clip.content is None)
            for own, track in zip(containers, tracks, strict=True)
        ]
        if len(every) > 1:
            mono = to_mono(side_by_side([to_mono(stream) for stream in streams]))
        else:
            mono = to_mono(streams[0]) if clip.channel is None else (part[clip.channel] for part in streams[0])
        count = 0
        for samples in in_blocks(mono, (seconds or LONGEST_CLIP) * rate):
            check_samples(samples, rate, clip)
            count += len(samples)
            yield np.ascontiguousarray(samples), rate
        if (start and not count) or (clip.end or 0.0) - 0.25 > start + count / rate:
            raise AudioError(f"{clip} goes past the end of the file. Give start and end in seconds.")


def piped(source: Any, name: str) -> Iterator[tuple[np.ndarray, int]]:
    """The samples `[channels, N]` and their rate, each as soon as an object's `read` has given its bytes."""
    with _naming_faults(name), _container(source, name, _PROMPTLY) as container:
        track, *others = _tracks(container)
        if others:
            raise AudioError(f"{name} has several audio tracks. Send one, or give the file's path.")
        check_rate(rate := track.sample_rate, name)
        yield from ((samples, rate) for samples in read_track(container, track.index, rate, 0, None, name, False))


def decode(clip: Clip) -> tuple[np.ndarray, int]:
    """A whole clip that holds a signal, as mono float32 samples with their rate.

    Args:
        clip: The file, or the part of it.

    Returns:
        `samples[T]`, and their rate in Hz.

    Raises:
        AudioError: The file cannot be decoded, or holds no signal.
    """
    found = None
    for found in pieces(clip, LONGEST_CLIP + 1, LONGEST_CLIP):
        if len(found[0]) >= (LONGEST_CLIP + 1) * found[1]:
            raise _too_long(clip)
    if found is None or is_silent(found[0]):
        raise no_signal(clip)
    return found
