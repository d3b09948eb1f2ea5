"""From files to the 45 MIR values of each segment, beside librosa, pyloudnorm and NumPy on one process for each core.

    python -m benchmarks.papers.music_speed GTZAN_FOLDER

Both sides are warm, decode every file whole, and must agree. The best of some alternating rounds counts.
"""

import argparse
import multiprocessing
import os
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np

from benchmarks.recording import record
from benchmarks.tables import Rows, results

RATE, SEGMENT, HOP, FRAMES, N_FFT = 22_050, 20 * 22_050, 30 * 22_050, 5, 1 << 17
ROUNDS = 5


def descriptors(frames: np.ndarray) -> np.ndarray:
    """The definitions for `frames[5, samples]`, vectorised and in single precision."""
    from scipy.fft import rfft

    hertz = np.fft.rfftfreq(N_FFT, 1 / RATE).astype(np.float32)
    magnitudes = np.abs(rfft(frames * np.hamming(frames.shape[1]).astype(np.float32), N_FFT))
    shares = magnitudes / magnitudes.sum(1, keepdims=True)
    centroid, logarithms = shares @ hertz, np.log(shares + 1e-15)
    distances = hertz - centroid[:, None]
    weighted = shares * distances**2
    variance = weighted.sum(1)
    return np.concatenate(
        [
            np.sqrt(np.mean(frames**2, axis=1)),
            np.sum(frames[:, 1:] * frames[:, :-1] < 0, axis=1) * RATE / 2 / frames.shape[1],
            centroid,
            (weighted * distances).sum(1) / variance**1.5,
            (weighted * distances**2).sum(1) / variance**2,
            np.exp(logarithms.mean(1)) * len(hertz),
            -(shares * logarithms).sum(1) / np.log(len(hertz)),
            shares[:, hertz > 1500].sum(1),
            hertz[np.argmax(shares.cumsum(1) >= 0.85, axis=1)],
        ]
    )


def peer(path: Path) -> np.ndarray:
    import librosa
    import pyloudnorm

    song, meter = librosa.load(path, sr=RATE)[0], pyloudnorm.Meter(RATE)
    segments = (song[start : start + SEGMENT] for start in range(0, len(song) - SEGMENT + 1, HOP))
    levelled = (part * float(10 ** ((-19 - meter.integrated_loudness(part)) / 20)) for part in segments)
    return np.stack([descriptors(part.reshape(FRAMES, -1)) for part in levelled])


def _one_thread() -> None:
    from threadpoolctl import threadpool_limits

    threadpool_limits(1)


def ours(files: list[Path]) -> np.ndarray:
    import mejaj
    from mejaj.featurizers import MIRDescriptors, Segments

    with tempfile.TemporaryDirectory() as folder:
        out = Path(folder, "features.npz")
        mejaj.featurize(Segments(featurizer=MIRDescriptors(sample_rate=RATE, frame=4)), files, out)
        return np.load(out)["features"]


def workloads(files: list[Path], folder: Path) -> dict[str, list[Path]]:
    """The excerpts as they are; as 16-bit WAV, GTZAN's own format; and joined into long FLAC files."""
    import soundfile

    songs = [soundfile.read(file, dtype="float32")[0] for file in files]
    for place, song in enumerate(songs):
        soundfile.write(folder / f"{place}.wav", song, RATE)
    for place in range(0, len(songs), 5):
        soundfile.write(folder / f"{place}.flac", np.concatenate(songs[place : place + 5]), RATE)
    kinds = {f"30 s, {files[0].suffix[1:].upper()}": files, "30 s, 16-bit WAV": sorted(folder.glob("*.wav"))}
    return kinds | {"150 s, FLAC": sorted(folder.glob("*.flac"))}


def _timed(work: Callable[[], np.ndarray]) -> tuple[float, np.ndarray]:
    start = time.perf_counter()
    values = work()
    return time.perf_counter() - start, values


def table() -> Rows:
    yield "Files", "mejaj", "librosa, pyloudnorm and NumPy", "Speed-up"
    for name, entry in results("music_speed").items():
        times = (f"{entry[key]:.2f} s" for key in ("ours", "peer"))
        yield f"{entry['files']} of {name}", *times, f"**{entry['peer'] / entry['ours']:.2f}x**"


def main() -> None:
    from mejaj.datamodules.files.walking import audio_files

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="GTZAN, or a part of it")
    entries = {}
    with multiprocessing.Pool(os.cpu_count(), _one_thread) as pool, tempfile.TemporaryDirectory() as folder:
        for name, files in workloads(audio_files(parser.parse_args().folder)[:100], Path(folder)).items():
            sides = {
                "ours": lambda files=files: ours(files),
                "peer": lambda files=files: np.concatenate(pool.map(peer, files)),
            }
            ours(files[:2]), pool.map(peer, files[:4], 1)
            rounds = [{side: _timed(work) for side, work in sides.items()} for _ in range(ROUNDS)]
            found, expected = (rounds[0][side][1] for side in sides)
            if (difference := float((np.abs(found - expected).max(0) / np.abs(expected).max(0)).max())) > 0.01:
                raise SystemExit(f"{name}: the features differ by {difference:.3g} of their range.")
            best = {side: round(min(own[side][0] for own in rounds), 3) for side in sides}
            entries[name] = {"files": len(files), **best, "difference": difference}
            print(name, entries[name])
    record("music_speed", entries)


if __name__ == "__main__":
    main()
