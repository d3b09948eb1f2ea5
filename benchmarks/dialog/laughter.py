"""Laughs spliced into real calls at 8 kHz: python -m benchmarks.dialog.laughter DATA [--part tuning]

DATA holds `harper_valley` and `vocal_sounds`. The threshold was chosen on the `tuning` part: the first four calls and
every other sound. The `test` part has the other calls, and sounds by other people.
"""

import argparse
import json
import tempfile
from collections import Counter
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import torch

from benchmarks.recording import record
from benchmarks.tables import Rows, results
from mejaj.datamodules.files.audio.decoding import Clip, decode
from mejaj.dialog.audio.activity import find_activity
from mejaj.dialog.audio.channels import Channel
from mejaj.dialog.audio.laughter import LaughFinder, laughs_among
from mejaj.dialog.settings import Laughter
from mejaj.featurizers.ops.resampling import resample

RATE = 8000
ROLES = ("agent", "caller")
WHOLE, SHORT, OTHER = (
    "Whole laughs of 4 to 6 s, in a pause",
    "Their loudest second, joined to speech",
    "Other vocal sounds",
)


def sound(path: Path) -> np.ndarray:
    """A vocal sound at 8 kHz, from its first to its last moment within 25 dB of its peak."""
    samples, rate = decode(Clip(str(path)))
    samples = resample(torch.from_numpy(samples), rate, RATE).numpy()
    power = np.convolve(samples**2, np.ones(160), "same")
    loud = np.flatnonzero(power > power.max() * 10**-2.5)
    return samples[loud[0] : loud[-1]]


def loudest_second(samples: np.ndarray) -> np.ndarray:
    energy = np.cumsum(samples.astype(float) ** 2)
    start = int((energy[RATE:] - energy[:-RATE]).argmax())
    return samples[start : start + RATE]


def splice(data: Path, part: int, folder: Path) -> dict[str, list[tuple[int, float, float, str]]]:
    """Writes the calls with sounds mixed in, at 0 to 10 dB below the speech. Returns where each is, and its kind."""
    import soundfile

    random = np.random.default_rng(part)
    laughs = sorted(data.glob("vocal_sounds/laughing/*.wav"))[part::2]
    others = [path for path in sorted(data.glob("vocal_sounds/*/*.wav")) if path.parent.name != "laughing"][part::2]
    truth, tracks, busy, ends = {}, {}, {}, []
    for path in sorted(data.glob("harper_valley/transcript/*.json"))[4 * part : 4 * part + 4]:
        truth[path.stem] = []
        for side, role in enumerate(ROLES):
            key = path.stem, side
            tracks[key] = decode(Clip(str(data / "harper_valley" / "audio" / role / f"{path.stem}.flac")))[0]
            busy[key] = np.zeros(len(tracks[key]), bool)
            for segment in json.loads(path.read_text()):
                if segment["speaker_role"] == role and segment["human_transcript"] not in ("", "[noise]"):
                    first, last = 8 * segment["start_ms"], 8 * (segment["start_ms"] + segment["duration_ms"])
                    busy[key][first:last] = True
                    ends.append((key, last))
                    if "[laughter]" in segment["human_transcript"]:
                        truth[path.stem].append((side, first / RATE, last / RATE, "real"))
    levels = {key: np.percentile(abs(tracks[key][busy[key]]), 99.9) for key in tracks}
    anywhere = [(key, first) for key in tracks for first in range(2 * RATE, len(tracks[key]), RATE // 4)]
    plan = [(WHOLE, sound(path)) for path in laughs] + [(SHORT, loudest_second(sound(path))) for path in laughs]
    for kind, samples in plan + [(OTHER, sound(path)[: 2 * RATE]) for path in others]:
        places, before = (ends, 0) if kind == SHORT else (anywhere, RATE)
        key, first = next(
            (key, first)
            for key, first in (places[place] for place in random.permutation(len(places)))
            if (last := first + len(samples)) < len(tracks[key]) and not busy[key][first - before : last + RATE].any()
        )
        gain = levels[key] / np.percentile(abs(samples), 99.9) * 10 ** random.uniform(-0.5, 0)
        tracks[key][first:last] += gain * samples
        busy[key][first - RATE // 2 : last + RATE // 2] = True
        truth[key[0]].append((key[1], first / RATE, last / RATE, kind))
    for (call, side), samples in tracks.items():
        soundfile.write(folder / f"{call}_{ROLES[side]}.wav", samples.clip(-1, 1), RATE)
    return truth


def tally(found: list[tuple[int, float, float]], truth: list[tuple[int, float, float, str]]) -> Counter[str]:
    """Counts for one call. A found laugh that touches no true one is false."""
    counts: Counter[str] = Counter()
    for side, start, end, kind in truth:
        near = [(first, last) for own, first, last in found if own == side and first < end and last > start]
        counts[f"{kind}/sounds"] += 1
        counts[f"{kind}/touched"] += bool(near)
        counts[f"{kind}/start"] += any(abs(first - start) <= 0.5 for first, _ in near)
        counts[f"{kind}/both"] += any(max(abs(first - start), abs(last - end)) <= 0.5 for first, last in near)
    laughs = [entry for entry in truth if entry[3] != OTHER]
    counts["false"] += sum(
        not any(side == own and first < end and last > start for side, start, end, _ in laughs)
        for own, first, last in found
    )
    return counts


def table() -> Rows:
    entry = results("dialog")["laughter/test"]
    yield "Spliced in", "Sounds", "Taken for a laugh", "Start within 0.5 s", "Start and end within 0.5 s"
    for kind in (WHOLE, SHORT):
        yield kind, *(entry[f"{kind}/{name}"] for name in ("sounds", "touched", "start", "both"))
    yield f"{OTHER} (coughs, sobs, sighs and so on)", entry[f"{OTHER}/sounds"], entry[f"{OTHER}/touched"], "", ""
    rate = f"{entry['false']}, or **{entry['false'] / entry['minutes']:.2f} a minute**"
    yield f"All false laughs in the {entry['minutes']:.1f} minutes", "", rate, "", ""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--part", choices=("tuning", "test"), default="test")
    arguments = parser.parse_args()
    finder = LaughFinder(Laughter())
    thresholds = [0.02, 0.03, 0.05, 0.08, 0.12] if arguments.part == "tuning" else [finder.threshold]
    counts: dict[float, Counter[str]] = {threshold: Counter() for threshold in thresholds}
    minutes = 0.0
    with tempfile.TemporaryDirectory() as folder:
        for call, truth in splice(arguments.data, arguments.part == "test", Path(folder)).items():
            with ExitStack() as stack:
                clips = (Clip(f"{folder}/{call}_{role}.wav") for role in ROLES)
                channels = [Channel(clip, stack.enter_context(tempfile.TemporaryFile())) for clip in clips]
                activities = find_activity(channels)
                scores = [finder.scores(channel, own.sounds) for channel, own in zip(channels, activities, strict=True)]
            minutes += max(channel.seconds for channel in channels) / 60
            for threshold in thresholds:
                found = [(side, *laugh) for side in (0, 1) for laugh in laughs_among(scores[side], threshold)]
                counts[threshold].update(tally(found, truth))
    for threshold, total in counts.items():
        print(threshold, dict(total))
    entry = {**counts[finder.threshold], "minutes": round(minutes, 2), "threshold": finder.threshold}
    record("dialog", {f"laughter/{arguments.part}": entry})


if __name__ == "__main__":
    main()
