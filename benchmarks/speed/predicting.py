"""Whole processes of `mejaj predict`: python -m benchmarks.speed.predicting DATA_FOLDER [PART ...]

The peer is transformers' audio-classification pipeline on the same layers of the same encoder. Both sides have an
untrained head, which costs what a trained one does. The peer is slow, so its time for a thousand files is extrapolated.
"""

import argparse
import statistics
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.recording import mejaj, record, run
from benchmarks.tables import Rows, results
from mejaj.core.recipes import load_recipe
from mejaj.datamodules.files.audio.decoding import Clip, decode
from mejaj.datamodules.files.walking import audio_files

_ROUNDS = 3
_MANY = 1000
_PEER_FILES = 24
# The one clip of BanglaSER in which no speech is found, which would make the command's status 2.
_NO_SPEECH = "03-01-03-02-03-03-34"

_SAVE_OURS = """
import sys
from mejaj.core.recipes import load_recipe
from mejaj.core.listening import Listening
from mejaj.core.task import Task
from mejaj.zoo import Model
task, listening = Task(kind="classes", labels=tuple("abcde")), Listening(sound="speech", window=5)
Model(task, load_recipe(sys.argv[1]).featurizer.build(), listening=listening).save(sys.argv[2])
"""

_SAVE_DEAF = """
import sys, mejaj
from mejaj.core.listening import MUSIC
model = mejaj.load("emotion")
model.listening = MUSIC
model.save(sys.argv[1])
"""

_SAVE_PEER = """
import sys
from transformers import WhisperFeatureExtractor, WhisperForAudioClassification
checkpoint, folder, depth = sys.argv[1:]
model = WhisperForAudioClassification.from_pretrained(checkpoint, num_labels=5, encoder_layers=int(depth))
model.save_pretrained(folder)
WhisperFeatureExtractor.from_pretrained(checkpoint).save_pretrained(folder)
"""

# Handing it samples spares it the FFmpeg process that it would start for each file.
_PIPELINE = """
import sys, soundfile
from transformers import pipeline
classify = pipeline("audio-classification", sys.argv[1])
for samples, rate in (soundfile.read(path, dtype="float32") for path in sys.argv[2:]):
    print(classify({"raw": samples, "sampling_rate": rate}))
"""


def _clips(data: Path, count: int) -> list[Path]:
    files = [path for path in audio_files(data / "banglaser") if path.stem != _NO_SPEECH]
    return [files[place] for place in np.random.default_rng(0).permutation(len(files))[:count]]


def _median(command: Callable[[], dict[str, float]]) -> dict[str, float]:
    rounds = [command() for _ in range(_ROUNDS)]
    return {key: statistics.median(cost[key] for cost in rounds) for key in rounds[0]}


def _peer(name: str, data: Path, scratch: Path) -> None:
    encoder = load_recipe("speech").model_dump()["featurizer"]
    run([sys.executable, "-c", _SAVE_PEER, encoder["checkpoint"], scratch, max(encoder["layers"])])
    command = [sys.executable, "-c", _PIPELINE, scratch]
    one, some = _median(lambda: run([*command, *_clips(data, 1)])), run([*command, *_clips(data, _PEER_FILES)])
    each = (some["seconds"] - one["seconds"]) / (_PEER_FILES - 1)
    many = some | {"seconds": round(one["seconds"] + (_MANY - 1) * each), "timed_files": _PEER_FILES}
    record("predicting", {name: {"one": one, "many": many}})


def _ours(name: str, data: Path, scratch: Path) -> None:
    run([sys.executable, "-c", _SAVE_OURS, "speech", scratch])
    one = _median(lambda: mejaj("predict", "--model", scratch, *_clips(data, 1)))
    record("predicting", {name: {"one": one, "many": mejaj("predict", "--model", scratch, *_clips(data, _MANY))}})


def _builtin(name: str, data: Path, scratch: Path) -> None:
    import soundfile

    clips = _clips(data, _MANY)
    seconds = sum(soundfile.info(path).duration for path in clips)
    for model in ("emotion", "emotion-fast"):
        one = _median(partial(mejaj, "predict", "--model", model, clips[0]))
        many = mejaj("predict", "--model", model, *clips)
        record("predicting", {f"{name}/{model}": {"one": one, "many": many, "audio_seconds": round(seconds)}})


def _long(name: str, data: Path, scratch: Path) -> None:
    import soundfile

    run([sys.executable, "-c", _SAVE_OURS, "speech-fast", scratch / "model"])
    for minutes in (6, 60):
        with soundfile.SoundFile(path := scratch / f"{minutes}.flac", "w", 16_000, 1) as file:
            clips = iter(audio_files(data / "banglaser"))
            while (missing := 60 * minutes * 16_000 - file.frames) > 0:
                file.write(decode(Clip(str(next(clips))))[0][:missing])
        command = ("predict", "--model", scratch / "model", path)
        record(
            "predicting", {f"{name}/{minutes}": {"whole": mejaj(*command), "timeline": mejaj(*command, "--timeline")}}
        )


def _start(name: str, data: Path, scratch: Path) -> None:
    commands = {
        'python -c "import torch"': lambda: run([sys.executable, "-c", "import torch"]),
        "mejaj --help": lambda: mejaj("--help"),
        "mejaj list": lambda: mejaj("list"),
    }
    record("predicting", {name: {"commands": {key: _median(command) for key, command in commands.items()}}})


def _calls(name: str, data: Path, scratch: Path) -> None:
    """Harper Valley's sixteen channels with `emotion`, beside the same model made to score everything."""
    run([sys.executable, "-c", _SAVE_DEAF, scratch / "model"])
    audio = data / "harper_valley/audio"
    models = {"speech": "emotion", "everything": scratch / "model"}
    costs = {key: mejaj("predict", "--model", model, audio) for key, model in models.items()}
    record("predicting", {name: costs})


def _cost(cost: dict[str, float]) -> str:
    return f"{cost['seconds']:,.1f} s, {cost['peak_mb']:,} MB"


def files() -> Rows:
    ours, peer = (results("predicting")[name] for name in ("ours", "peer"))
    yield "", "One file", f"{_MANY:,} files"
    yield "mejaj", _cost(ours["one"]), _cost(ours["many"])
    yield "transformers", _cost(peer["one"]), _cost(peer["many"])
    yield "Speed-up", *(f"**{peer[size]['seconds'] / ours[size]['seconds']:.1f}x**" for size in ("one", "many"))


def builtin() -> Rows:
    yield "Model", "One file", f"{_MANY:,} files", "Times real time"
    for model in ("emotion", "emotion-fast"):
        entry = results("predicting")[f"builtin/{model}"]
        speed = entry["audio_seconds"] / entry["many"]["seconds"]
        yield f"`{model}`", _cost(entry["one"]), _cost(entry["many"]), f"**{speed:.0f}**"


def recordings() -> Rows:
    yield "`speech-fast`", "Whole", "`--timeline`"
    for minutes in (6, 60):
        entry = results("predicting")[f"long/{minutes}"]
        yield f"{minutes} minutes", _cost(entry["whole"]), _cost(entry["timeline"])


def start() -> Rows:
    yield "Command", "Time"
    for command, cost in results("predicting")["start"]["commands"].items():
        yield f"`{command}`", f"{cost['seconds']:.2f} s"


def calls() -> Rows:
    speech, everything = (results("predicting")["calls"][key] for key in ("speech", "everything"))
    yield "Only the speech", "Everything", "Speed-up"
    yield _cost(speech), _cost(everything), f"**{everything['seconds'] / speech['seconds']:.1f}x**"


def main() -> None:
    parts = {"ours": _ours, "peer": _peer, "builtin": _builtin, "long": _long, "start": _start, "calls": _calls}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="holds the folders banglaser and harper_valley")
    parser.add_argument("parts", nargs="*", default=list(parts), help=f"some of {', '.join(parts)}; by default all")
    options = parser.parse_args()
    for name in options.parts:
        with tempfile.TemporaryDirectory() as scratch:
            parts[name](name, options.data, Path(scratch))


if __name__ == "__main__":
    main()
