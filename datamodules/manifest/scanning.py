"""One pass over a corpus's audio before any long work, to find unreadable files, duplicates and speech."""

import hashlib
import importlib.metadata
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

import numpy as np
import xxhash

from mejaj.core.console import progress
from mejaj.core.errors import AudioError
from mejaj.datamodules.distributed import own_first
from mejaj.datamodules.features.cache import Store, key_of
from mejaj.datamodules.features.filling import Filling
from mejaj.datamodules.features.inputs import spoken_seconds
from mejaj.datamodules.files.audio.decoding import Clip, decode
from mejaj.datamodules.files.audio.mixing import as_floats
from mejaj.datamodules.heard.contours import contour_of
from mejaj.datamodules.listening.speech import find_speech
from mejaj.datamodules.listening.vad import Activity, detect_in, detector_digest

BYTES_KEPT = 256 << 20
"""Of decoded audio, which a corpus holds from its check to its features: over two hours of 16 bits at 16 kHz."""


@dataclass(frozen=True)
class Scan:
    """What decoding a clip showed. `digest` is of its samples, so it is the same for a WAV file and its FLAC copy."""

    digest: str
    seconds: float
    activity: Activity | None = field(default=None, compare=False)
    """Where its speech is. A text has none."""
    file: str = field(default="", compare=False)
    """The digest of the file that it is, or is a part of."""
    kept: list[tuple[np.ndarray, int]] = field(default_factory=list, compare=False, repr=False)
    """Its samples and their rate, if there was room for them, until the first featurizer has read them."""

    @cached_property
    def has_speech(self) -> bool:
        return bool(self.activity and find_speech(self.activity))

    @cached_property
    def contour(self) -> bytes:
        """Its level over time, if it holds speech."""
        return contour_of(self.activity.envelope) if self.activity and self.has_speech else b""


def _file_digest(path: str) -> str:
    try:
        with Path(path).open("rb") as file:
            return hashlib.file_digest(file, xxhash.xxh3_128).hexdigest()
    except FileNotFoundError:
        raise AudioError(
            f"{path} does not exist. In a table, a path starts from the table's folder, or from audio_root=FOLDER."
        ) from None
    except OSError as error:
        raise AudioError(f"{path} cannot be read ({error.strerror}). Check the path and its permissions.") from None


def _compact(samples: np.ndarray) -> np.ndarray:
    """As 16-bit integers, if `as_floats` gives the very same samples back."""
    with np.errstate(invalid="ignore"):
        whole = (samples * 32768).astype(np.int16)
    return whole if np.array_equal(as_floats(whole), samples) else samples.copy()


@dataclass
class _Scanner:
    """Scans clips through a store, and keeps up to `room` bytes of what it decodes."""

    store: Store
    room: int = 0
    files: dict[str, str] = field(default_factory=dict)

    def _measure(self, clip: Clip) -> Scan:
        file = self.files[clip.path] = self.files.get(clip.path) or _file_digest(clip.path)
        key, kept = key_of(file, clip.start, clip.end, clip.channel), []
        if (entry := self.store.get(key)) is None:
            samples, rate = decode(clip)
            digest = np.frombuffer(xxhash.xxh3_128_digest(samples.data, seed=rate), np.uint8)
            found = detect_in(samples, rate)
            entry = {
                "digest": digest,
                "seconds": np.array([found.seconds]),
                "odds": found.odds,
                "envelope": found.envelope,
            }
            self.store.put(key, **entry)
            if samples.nbytes <= self.room:
                kept.append((_compact(samples), rate))
                self.room -= kept[0][0].nbytes
        seconds = float(entry["seconds"][0])
        activity = Activity(entry["odds"], entry["envelope"], seconds)
        return Scan(entry["digest"].tobytes().hex(), seconds, activity, file, kept)

    def __call__(self, clip: Clip) -> Scan | AudioError:
        try:
            return self._measure(clip)
        except AudioError as error:
            return AudioError(str(error))  # Without the traceback, which holds the decoded samples.


def scan(clips: Sequence[Clip], room: int = 0) -> list[Scan | AudioError]:
    """Each clip's scan, or what is wrong with it. A file whose bytes were seen before is not decoded again.

    Under DDP the ranks share the work through the cache. None waits for another, so one may also call this alone.
    Up to `room` bytes of what this process decodes are kept in the scans.
    """
    store = Store("scans", key_of(importlib.metadata.version("mejaj"), detector_digest()))
    order, results = own_first(range(len(clips))), {}
    scans = Filling(_Scanner(store, room), [clips[row] for row in order], store, _Scanner(store))
    with progress("Checking audio", len(clips)) as advance:
        for row, result in zip(order, scans, strict=True):
            results[row] = result
            advance()
    return [results[row] for row in range(len(clips))]


def scan_text(text: str | None, name: str) -> Scan:
    """A text's digest and length. Empty texts are not each other's copies."""
    words = " ".join(unicodedata.normalize("NFC", text or "").split())
    return Scan(key_of(words or [name]), spoken_seconds(words))
