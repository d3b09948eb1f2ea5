"""Faults of a file that FFmpeg would decode without complaint, or report as something else."""

import os
import re
from typing import IO

from av.container import InputContainer

from mejaj.core.errors import AudioError
from mejaj.datamodules.files.limits import check_rate

# Programs that write to a pipe cannot know the size, and put a value near 2 GiB or 4 GiB in its place.
_UNKNOWN_SIZE = 0x7FFF0000
_LARGEST_OGG_PAGE = 65_307
_STATE_THEIR_LENGTH = ("flac", "aiff", "mov", "nistsphere")
_TAGS = (b"ID3", b"TAG", b"APETAGEX")
# Bytes after a file's stated end that are too few to be audio worth having.
_SCRAP = 1024
_MOST_CHUNKS = 1000


def _truncated(name: object) -> AudioError:
    return AudioError(f"{name} is truncated: it ends before its header says it does. Copy or export it again.")


def _joined_or_stale(name: object) -> AudioError:
    return AudioError(
        f"{name} goes on after the end that its header gives: it is several files joined, or its recorder was "
        "stopped early. Convert it with an audio editor."
    )


def _stale_wav(file: IO[bytes], size: int, name: object) -> bool:
    """Whether samples go on after the end of the data chunk, as when a recorder stopped before it wrote the size."""
    place, previous = 12, b""
    for _ in range(_MOST_CHUNKS):
        if size - place < _SCRAP:
            break
        file.seek(place)
        kind, length = file.read(4), int.from_bytes(file.read(4), "little")
        if kind == b"RIFF":
            raise _joined_or_stale(name)
        if previous == b"data":
            is_chunk = kind.isascii() and kind.strip(b" _").isalnum() and place + length <= size
            return not (is_chunk or kind.startswith(tuple(tag[:4] for tag in _TAGS)))
        place, previous = place + 8 + length + length % 2, kind
    return False


def _id3_size(head: bytes) -> int:
    """The bytes in the ID3v2 tag that begins with `head`, or 0 if it begins none."""
    return 10 + sum(byte << 7 * place for place, byte in enumerate(head[6:10][::-1])) if head[:3] == b"ID3" else 0


def _stated_mp3_size(file: IO[bytes], head: bytes) -> int:
    """The bytes that an MP3 file's Xing header promises, or 0. FFmpeg's length is a guess where files were joined."""
    file.seek(start := _id3_size(head))
    xing = re.match(rb"\xff.{12,37}?(?:Xing|Info)\0\0\0[\x03\x07\x0b\x0f]....(....)", file.read(64), re.DOTALL)
    return start + int(0.99 * int.from_bytes(xing[1], "big")) if xing else 0


def check_container(file: IO[bytes], name: object) -> dict[str, str]:
    """Raise if the file's structure shows that it would be misread. Returns the demuxer options that read it whole."""
    head = file.read(48)
    size = file.seek(0, os.SEEK_END)
    if not size:
        raise AudioError(f"{name} has no signal: the file is empty. Check the recording.")
    if head.startswith(b"version https://git-lfs"):
        raise AudioError(f"{name} is a Git LFS pointer, not the audio. Run `git lfs pull` in its repository.")
    if head.startswith(b"RIFX"):
        raise AudioError(f"{name} is a big-endian (RIFX) WAV file, which is not read. Convert it to WAV or FLAC.")
    if head[8:16] == b"WAVEfmt " and size >= 28:  # To open a WAV file, FFmpeg reads an amount set by its rate.
        check_rate(int.from_bytes(head[24:28], "little"), name)
    # Some writers count the header into the size, so a small excess is no sign of damage.
    if head.startswith(b"RIFF") and size + 64 < int.from_bytes(head[4:8], "little") < _UNKNOWN_SIZE:
        raise _truncated(name)
    if head.startswith(b"RF64") and size + 64 < int.from_bytes(head[20:28], "little", signed=True):
        raise _truncated(name)
    if head.startswith(b"FORM") and 0 < (end := int.from_bytes(head[4:8], "big")) < size - _SCRAP:
        file.seek(8 + end + end % 2)
        if not file.read(8).startswith(_TAGS):
            raise _joined_or_stale(name)
    if size + _SCRAP < _stated_mp3_size(file, head):
        raise _truncated(name)
    if head.startswith(b"OggS"):
        file.seek(max(size - _LARGEST_OGG_PAGE, 0))
        page = file.read().rpartition(b"OggS\0")[2]
        if len(page) < 22 or len(page) < 22 + page[21] + sum(page[22 : 22 + page[21]]):
            raise _truncated(name)
    stale = head.startswith(b"RIFF") and head[8:12] == b"WAVE" and _stale_wav(file, size, name)
    return {"ignore_length": "1"} if stale else {}


def tag_length(packet: bytes) -> int | None:
    """How far from its start a packet's metadata tag reaches, if it holds one, as where two MP3 files were joined."""
    if not any(tag in packet for tag in _TAGS):
        return None
    if (start := packet.find(b"ID3")) < 0:
        return len(packet)
    return start + _id3_size(packet[start : start + 10])


def stated_seconds(container: InputContainer, track: int) -> float:
    """The length that the header promises, or 0 in formats whose promise is an estimate."""
    stream = container.streams[track]
    exact = container.format.name.startswith(_STATE_THEIR_LENGTH)
    return float(stream.duration * stream.time_base) if exact and stream.duration and stream.time_base else 0.0


def check_length(stated: float, seconds: float, name: object) -> None:
    """Raise if fewer seconds were decoded than the header promises."""
    if seconds < 0.99 * stated - 0.15:
        raise _truncated(name)
