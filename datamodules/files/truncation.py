"""Damage that FFmpeg decodes without complaint: files that were cut short, and big-endian WAV."""

import os
from pathlib import Path

from av.container import InputContainer

from mejaj.core.errors import AudioError
from mejaj.datamodules.files.limits import check_rate

# Programs that write to a pipe cannot know the size, and put a value near 2 GiB or 4 GiB in its place.
_UNKNOWN_SIZE = 0x7FFF0000
_LARGEST_OGG_PAGE = 65_307
_STATE_THEIR_LENGTH = ("flac", "aiff", "mov", "nistsphere")


def _truncated(path: str) -> AudioError:
    return AudioError(f"{path} is truncated: it ends before its header says it does. Copy or export it again.")


def check_container(path: str) -> None:
    """Raise if the file's first and last bytes show that it would be misread."""
    with Path(path).open("rb") as file:
        head = file.read(28)
        size = file.seek(0, os.SEEK_END)
        if not size:
            raise AudioError(f"{path} has no signal: the file is empty. Check the recording.")
        if head.startswith(b"RIFX"):
            raise AudioError(f"{path} is a big-endian (RIFX) WAV file, which is not read. Convert it to WAV or FLAC.")
        if head[8:16] == b"WAVEfmt " and size >= 28:  # To open a WAV file, FFmpeg reads an amount set by its rate.
            check_rate(int.from_bytes(head[24:], "little"), path)
        # Some writers count the header into the size, so a small excess is no sign of damage.
        if head.startswith(b"RIFF") and size + 64 < int.from_bytes(head[4:8], "little") < _UNKNOWN_SIZE:
            raise _truncated(path)
        if head.startswith(b"RF64") and size + 64 < int.from_bytes(head[20:], "little", signed=True):
            raise _truncated(path)
        if head.startswith(b"OggS"):
            file.seek(max(size - _LARGEST_OGG_PAGE, 0))
            page = file.read().rpartition(b"OggS\0")[2]
            if len(page) < 22 or len(page) < 22 + page[21] + sum(page[22 : 22 + page[21]]):
                raise _truncated(path)


def stated_seconds(container: InputContainer) -> float:
    """The length that the header promises, or 0 in formats whose promise is an estimate."""
    stream = container.streams.audio[0]
    # An MP3's start time is its encoder's delay, which comes from the same header as an exact length.
    exact = container.format.name.startswith(_STATE_THEIR_LENGTH) or (
        container.format.name == "mp3" and stream.start_time
    )
    return float(stream.duration * stream.time_base) if exact and stream.duration and stream.time_base else 0.0


def check_length(container: InputContainer, seconds: float, path: str) -> None:
    """Raise if fewer seconds were decoded than the header promises."""
    if seconds < 0.99 * stated_seconds(container) - 0.15:
        raise _truncated(path)
