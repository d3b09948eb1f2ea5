"""The audio that is timed: clips of mixed length, one short clip and one long file."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch

from mejaj.featurizers.ops.resampling import resample

SAMPLE_RATE = 16_000
WORKLOADS = ("clips", "1 s", "10 min")
_SUFFIXES = {".wav", ".flac", ".ogg", ".mp3"}


def real_clips(folders: Sequence[Path], count: int) -> list[np.ndarray]:
    """Up to `count` recordings, spread evenly over the sorted files below the folders."""
    import soundfile

    paths = sorted(path for folder in folders for path in folder.rglob("*") if path.suffix.lower() in _SUFFIXES)
    if not paths:
        raise SystemExit(f"There is no WAV, FLAC, Ogg or MP3 file in {', '.join(map(str, folders))}.")
    clips = []
    for index in np.linspace(0, len(paths) - 1, min(count, len(paths))).astype(int):
        samples, rate = soundfile.read(paths[index], dtype="float32", always_2d=True)
        clips.append(resample(torch.from_numpy(samples.mean(1)), rate, SAMPLE_RATE).numpy())
    return clips


def synthetic_clips(count: int) -> list[np.ndarray]:
    """Seeded clips of 1 to 6 s: bursts of a gliding harmonic tone over noise."""
    generator = np.random.default_rng(0)
    clips = []
    for seconds in generator.uniform(1, 6, count):
        time = np.arange(int(seconds * SAMPLE_RATE)) / SAMPLE_RATE
        phase = 2 * np.pi * np.cumsum(generator.uniform(90, 250) * (1 + 0.2 * np.sin(3 * time))) / SAMPLE_RATE
        tone = sum(np.sin(harmonic * phase) / harmonic for harmonic in range(1, 20))
        clips.append(0.2 * tone * np.sin(12 * time).clip(0) + 0.003 * generator.standard_normal(len(time)))
    return clips


def workloads(clips: Sequence[np.ndarray]) -> dict[str, list[np.ndarray]]:
    """Each workload's clips, shortest first, rounded to 16 bits because openSMILE reads nothing finer."""
    rounded = [((clip * 32768).round().clip(-32767, 32767) / 32768).astype(np.float32) for clip in clips]
    joined = np.resize(np.concatenate(rounded), 600 * SAMPLE_RATE)
    second = joined[SAMPLE_RATE // 2 :][:SAMPLE_RATE].copy()
    return dict(zip(WORKLOADS, (sorted(rounded, key=len), [second], [joined]), strict=True))
