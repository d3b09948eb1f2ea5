"""A small synthetic corpus for the demo and the tests. Scores on it say nothing about real speech."""

import wave
from pathlib import Path

import numpy as np
import pandas as pd
from filelock import FileLock

from mejaj.core.files import cache_folder, new_folder
from mejaj.datamodules.files.folders import read_class_folders

RATE = 16_000

# Pitch against the speaker's own, syllables a second, and how steeply the harmonics fade.
_MOODS = {"angry": (1.2, 6.0, 0.4), "happy": (1.3, 4.0, 1.3), "sad": (0.9, 2.0, 2.2)}
_FORMANTS = np.array([(730, 1090, 2440), (270, 2290, 3010), (530, 1840, 2480), (570, 840, 2410), (300, 870, 2240)])


def synthetic_clip(label: str, speaker: int, take: int = 0) -> np.ndarray:
    """About a second of buzzing syllables at 16 kHz, the same for the same arguments."""
    pitch, pace, fade = _MOODS[label]
    random = np.random.default_rng([speaker, take, list(_MOODS).index(label)])
    time = np.arange(int(RATE * random.uniform(0.7, 1.4))) / RATE
    hertz = (110 + 8 * (speaker % 8)) * pitch * (1 + 0.2 * np.sin(2 * np.pi * random.uniform(1, 3) * time))
    harmonics = np.arange(1, 29)[:, None]
    voice = (np.sin(2 * np.pi * harmonics * hertz.cumsum() / RATE) / harmonics ** (fade + random.normal(0, 0.1))).sum(0)
    voice *= np.sin(np.pi * pace * time) ** 2
    return random.uniform(0.2, 0.6) * (voice / np.abs(voice).max() + random.normal(0, 0.003, len(time)))


def synthetic_speech(seconds: float, pitch: int = 120, seed: int = 0, rate: int = RATE) -> np.ndarray:
    """Vowels that glide into each other, which the detector takes for speech."""
    random = np.random.default_rng(seed)
    time = np.arange(round(seconds * rate)) / rate
    knots = np.cumsum([0, *random.uniform(0.05, 0.1, int(seconds / 0.05) + 1)])
    hertz = pitch * np.interp(time, knots, random.uniform(0.85, 1.15, len(knots)))
    level = np.interp(time, knots, np.resize([1, 0.9, 0.25], len(knots)))
    chosen = _FORMANTS[np.cumsum(random.integers(1, len(_FORMANTS), len(knots))) % len(_FORMANTS)]
    formants = np.array([np.interp(time, knots, column) for column in chosen.T])
    phase, samples = 2 * np.pi * hertz.cumsum() / rate, np.zeros(len(time))
    for harmonic in range(1, 3400 // pitch):
        ratios = harmonic * hertz / formants
        samples += (np.exp(1j * harmonic * phase) / (1 - ratios**2 + 100j * ratios / formants).prod(0)).real / harmonic
    return 0.1 * level * samples / samples.std()


def write_synthetic(folder: Path, speakers: int = 6, takes: int = 4) -> None:
    """Write WAV files named like `angry/s1_1.wav`, for speaker 1 and take 1."""
    with new_folder(folder) as partial:
        for label in _MOODS:
            (partial / label).mkdir()
            for speaker, take in np.ndindex(speakers, takes):
                with wave.open(str(partial / label / f"s{speaker + 1}_{take + 1}.wav"), "wb") as file:
                    file.setparams((1, 2, RATE, 0, "NONE", ""))
                    file.writeframes((synthetic_clip(label, speaker, take) * 32767).astype(np.int16).tobytes())


def read_synthetic(folder: Path) -> pd.DataFrame:
    """The synthetic corpus in a folder, where it is first written if the folder does not exist."""
    cache_folder().mkdir(parents=True, exist_ok=True)
    with FileLock(cache_folder() / "synthetic.lock"):  # Every rank of a run comes here.
        if not folder.exists():
            write_synthetic(folder)
    rows = read_class_folders(folder)
    return rows.assign(speaker=[Path(name).stem.split("_")[0] for name in rows["id"]])
