"""An upload as the page plays it: what our decoder hears, so any format plays, and on the timeline's own clock."""

import tempfile
from dataclasses import dataclass
from pathlib import Path

import av
import numpy as np

from mejaj.datamodules.files.audio.decoding import Clip, pieces

_BLOCK_SECONDS = 60
_HIGHEST_RATE = 32_000
_PEAKS_A_SECOND = 100
_COLUMNS = 600


@dataclass(frozen=True)
class Playback:
    """A mono WAV file with its length, and its waveform as heights from 0 to 1 at equal steps."""

    path: Path
    seconds: float
    heights: list[float]


def playback(upload: Path) -> Playback | None:
    """Write the WAV file beside an upload, unless that is empty. One that cannot be decoded raises `AudioError`."""
    clip, seconds, parts = Clip(str(upload)), 0.0, []
    for samples, rate in pieces(clip, _BLOCK_SECONDS):
        seconds += len(samples) / rate
        parts.append(np.maximum.reduceat(np.abs(samples), np.arange(0, len(samples), rate // _PEAKS_A_SECOND)))
    if not seconds:
        return None
    peaks = np.concatenate(parts)
    loudest, path = float(peaks.max()), Path(tempfile.mkdtemp(dir=upload.parent), "audio.wav")
    with av.open(str(path), "w", options={"rf64": "auto"}) as file:
        stream = file.add_stream("pcm_s16le", min(rate, _HIGHEST_RATE), layout="mono")
        for samples, rate in pieces(clip, _BLOCK_SECONDS):
            # A floating-point file may go past full scale.
            frame = av.AudioFrame.from_ndarray(samples[None] / max(loudest, 1), "flt", "mono")
            frame.sample_rate = rate
            file.mux(stream.encode(frame))
        file.mux(stream.encode(None))
    columns = np.maximum.reduceat(peaks, np.arange(_COLUMNS) * len(peaks) // _COLUMNS)
    return Playback(path, seconds, (columns / max(loudest, 1e-3)).tolist())
