"""Finding speech in real recordings: python -m benchmarks.speech.listening DATA [PART...] [--more NAME=FOLDER...]

`--more` adds corpora of speech, and `esc10=FOLDER` those sounds. The thresholds were set on a third of CREMA-D, 600
Common Voice clips, EMO-DB, folds 1 and 2 of ESC-10, every second song, and the first four Harper Valley calls.
"""

import argparse
import json
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

import mejaj
from benchmarks.recording import record
from benchmarks.speech.corpora import add_more
from benchmarks.tables import Rows, results
from mejaj.core.listening import Listening
from mejaj.datamodules.files.audio.decoding import Clip, decode, pieces
from mejaj.datamodules.files.walking import audio_files
from mejaj.datamodules.listening.speech import stretches
from mejaj.datamodules.listening.vad import SECONDS_AT_ONCE, detect
from mejaj.featurizers.ops.threads import map_on_cores

_CLIPS = 300
_UNHEARD = ("ravdess", "ased", "spanish")


def spoiled(samples: np.ndarray, rate: int, random: np.random.Generator) -> np.ndarray:
    """A clip said twice with a pause of 1 to 4 s, about 2 s at each end, noise 40 dB down and two clicks."""
    first, pause, last = (np.zeros(int(rate * random.uniform(*span))) for span in ((1.5, 2.5), (1, 4), (1.5, 2.5)))
    joined = np.concatenate([first, samples, pause, samples, last])
    joined += random.normal(0, samples.std() / 100, len(joined))
    for place in random.integers(rate // 4, rate, 2) * (1, -1):
        joined[place : place + rate // 1000] += abs(samples).max() * random.choice([-1, 1], rate // 1000)
    return joined.astype(np.float32)


def _found(path: Path) -> list[tuple[float, float]]:
    return stretches(detect(pieces(Clip(str(path)), SECONDS_AT_ONCE)), Listening(sound="speech"))


def _with_speech(files: Sequence[Path]) -> dict[str, int]:
    return {"files": len(files), "speech": sum(map(bool, map_on_cores(_found, files)))}


def found(data: Path, more: dict[str, Path]) -> dict[str, Any]:
    """How many files of each kind get a label."""
    speech = {name: data / name for name in ("ravdess", "banglaser", "emodb", "sspnet")} | more
    songs = audio_files(data / "gtzan_mini")
    others = {"gtzan_mini": songs, "gtzan_mini, held out": songs[1::2]}
    if "esc10" in speech:
        sounds = audio_files(speech.pop("esc10"))
        others |= {"ESC-10": sounds, "ESC-10, held out": [path for path in sounds if path.name[0] in "345"]}
    return {
        "speech": {name: _with_speech(audio_files(folder)) for name, folder in speech.items()},
        "others": {name: _with_speech(files) for name, files in others.items()},
    }


def pauses(data: Path, more: dict[str, Path]) -> dict[str, Any]:
    """What is scored of the last four calls, against their transcripts' times in hundredths of a second."""
    speech, between = [], []
    for transcript in sorted(data.glob("harper_valley/transcript/*.json"))[4:]:
        for side in ("agent", "caller"):
            samples, rate = decode(
                Clip(str(path := next(data.glob(f"harper_valley/audio/{side}/{transcript.stem}.*"))))
            )
            scored, words, marked = np.zeros((3, 100 * len(samples) // rate), bool)
            for start, end in _found(path):
                scored[round(100 * start) : round(100 * end)] = True
            for turn in (turn for turn in json.loads(transcript.read_bytes()) if turn["speaker_role"] == side):
                span = slice(turn["start_ms"] // 10, (turn["start_ms"] + turn["duration_ms"]) // 10)
                marked[span] = True
                words[span] |= any(word[0] not in "[<" for word in turn["human_transcript"].split())
            speech.append(scored[words])
            between.append(~scored[~marked])
    return {"speech_scored": np.concatenate(speech).mean(), "pauses_skipped": np.concatenate(between).mean()}


def steady(data: Path, more: dict[str, Path]) -> dict[str, Any]:
    """How often a built-in model keeps its label for a spoiled clip. A clip that loses its label counts as changed."""
    folders, shares = {"ravdess": data / "ravdess"} | more, {}
    for name in (name for name in _UNHEARD if name in folders):
        random, files = np.random.default_rng(0), audio_files(folders[name])
        clean = [decode(Clip(str(files[place]))) for place in random.permutation(len(files))[:_CLIPS]]
        changed = [(spoiled(samples, rate, random), rate) for samples, rate in clean]
        for model in ("emotion", "emotion-fast"):
            pairs = zip(*map(mejaj.load(model).stream, (clean, changed)), strict=True)
            kept = [one.label is not None and one.label == other.label for one, other in pairs]
            shares.setdefault(model, {})[name] = np.mean(kept)
    return {"models": shares}


def training(data: Path, more: dict[str, Path]) -> dict[str, Any]:
    """`speech` trained and tested on BanglaSER with every clip spoiled."""
    import soundfile

    with tempfile.TemporaryDirectory() as scratch:
        for place, path in enumerate(audio_files(data / "banglaser")):
            samples, rate = decode(Clip(str(path)))
            (copy := Path(scratch, "clips", path.relative_to(data / "banglaser"))).parent.mkdir(
                parents=True, exist_ok=True
            )
            soundfile.write(
                copy.with_suffix(".wav"), spoiled(samples, rate, np.random.default_rng(place)), rate, "FLOAT"
            )
        run = mejaj.train("speech", f"banglaser:{scratch}/clips", Path(scratch, "run"), refit=False)
    return {"uar": run.scores["uar"]}


def found_table() -> Rows:
    entry = results("listening")["found"]
    yield "Recordings", "Files", "Scored"
    for name, count in (entry["speech"] | entry["others"]).items():
        kind = "Speech" if name in entry["speech"] else "Not speech"
        yield f"{kind}: {name}", f"{count['files']:,}", f"{count['speech'] / count['files']:.1%}"


def pauses_table() -> Rows:
    entry = results("listening")["pauses"]
    yield "Speech that is scored", "Time between turns that is skipped"
    yield f"{entry['speech_scored']:.1%}", f"{entry['pauses_skipped']:.1%}"


def steady_table() -> Rows:
    models = results("listening")["steady"]["models"]
    yield "The label stays", *models["emotion"], "Mean"
    for name, shares in models.items():
        yield f"`{name}`", *(f"{share:.1%}" for share in shares.values()), f"**{np.mean([*shares.values()]):.1%}**"


def training_table() -> Rows:
    clean = results("accuracy")["speech/banglaser"]["scores"]["uar"]
    yield "`speech` on BanglaSER", "As published", "Every clip spoiled"
    yield "UAR, 5 folds by speaker", f"{clean:.1%}", f"{results('listening')['training']['uar']:.1%}"


def main() -> None:
    parts = {part.__name__: part for part in (found, pauses, steady, training)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("parts", nargs="*", default=list(parts), help=f"some of {', '.join(parts)}; by default all")
    add_more(parser)
    options = parser.parse_args()
    more = dict(options.more)
    for name in options.parts:
        record("listening", {name: (entry := parts[name](options.data, more))})
        print(name, entry, flush=True)


if __name__ == "__main__":
    main()
