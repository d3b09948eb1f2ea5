"""Exported files beside `predict` and transformers: python -m benchmarks.speed.export FOLDER [FOLDER ...]

Each folder holds recordings that the models never heard, and gives an equal share of the clips. The peer is one process
with an audio-classification pipeline for each of a model's encoders, on as many layers. Its weights are random, which
costs what trained ones do.
"""

import argparse
import json
import re
import shutil
import statistics
import sys
import tempfile
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
import soundfile

from benchmarks.recording import mejaj, record, run
from benchmarks.tables import ROOT, Rows, results
from mejaj.datamodules.files.walking import audio_files

_CLIPS, _ROUNDS, _MINUTES = 300, 3, (6, 60)
_PRECISIONS = ("int8", "float32")
_WAYS = {
    "peer": "transformers' pipeline",
    "predict": "`mejaj predict`",
    "example": "The file, as in the example",
    "quick": "The file, with the options for a quick start",
}

_SAVE_PEERS = """
import json, sys
from transformers import AutoConfig, AutoFeatureExtractor, AutoModelForAudioClassification
for folder, (checkpoint, depth) in json.loads(sys.argv[1]).items():
    config = AutoConfig.from_pretrained(checkpoint, num_labels=5)
    setattr(config, "encoder_layers" if config.model_type == "whisper" else "num_hidden_layers", depth)
    AutoModelForAudioClassification.from_config(config).save_pretrained(folder)
    AutoFeatureExtractor.from_pretrained(checkpoint).save_pretrained(folder)
"""

# Handing it samples spares it the FFmpeg process that it would start.
_PIPELINES = """
import sys, soundfile
from transformers import pipeline
samples, rate = soundfile.read(sys.argv[1], dtype="float32")
for folder in sys.argv[2:]:
    print(pipeline("audio-classification", folder)({"raw": samples, "sampling_rate": rate}))
"""

_ON_SAMPLES = """
import os, sys
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
import numpy, onnxruntime
print(onnxruntime.InferenceSession(sys.argv[1]).run(None, {"audio": numpy.load(sys.argv[2])}))
"""


def _example(file: Path, clip: Path, *, quick: bool = False) -> list[object]:
    """The command that runs the docs' own example."""
    options, script = re.findall(r"```python\n(.*?)```", (ROOT / "docs/export.md").read_text("utf-8"), re.DOTALL)[::-1]
    script = re.sub(r"session = .*\n", lambda _: options, script) if quick else script
    return [
        sys.executable,
        "-c",
        script.replace('"model.onnx"', repr(str(file))).replace('"clip.wav"', repr(str(clip))),
    ]


def _labels(scores: Sequence[np.ndarray]) -> np.ndarray:
    """The number of each highest score, or -1 for no speech."""
    return np.where(np.isnan(scores).any(1), -1, np.argmax(scores, 1))


def _file(name: str, precision: str = "int8") -> Path:
    return ROOT / "build/export" / f"{Path(name).name}.{precision}.onnx"


def _recordings(clips: Sequence[Path], rate: int) -> list[np.ndarray]:
    """As the example reads them."""
    import soxr

    read = (soundfile.read(clip, dtype="float32", always_2d=True) for clip in clips)
    return [soxr.resample(samples.mean(1), own, rate) for samples, own in read]


def _exports(name: str, clips: Sequence[Path]) -> dict[str, Any]:
    def export(precision: str) -> dict[str, float]:
        (file := _file(name, precision)).unlink(missing_ok=True)
        cost = mejaj("export", name, "--out", file, "--precision", precision)
        return cost | {"mb": round(file.stat().st_size / 1e6, 1)}

    with ThreadPoolExecutor() as pool:  # An export keeps to one core.
        return dict(zip(_PRECISIONS, pool.map(export, _PRECISIONS), strict=True))


def _in_float32(name: str, scratch: Path) -> tuple[Path, Path]:
    """A copy of a model whose encoders have `precision: float32`, and its file."""
    from mejaj.zoo.storage.loading import find_model

    config = shutil.copytree(find_model(name), scratch / "model") / "config.json"
    config.write_text(config.read_text().replace('"int8"', '"float32"'))
    mejaj("export", config.parent, "--out", file := scratch / "model.onnx", "--precision", "float32")
    return config.parent, file


def _agreement(name: str, clips: Sequence[Path]) -> dict[str, Any]:
    from mejaj import load
    from mejaj.zoo.export.checking import session_of

    recordings, entry = _recordings(clips, 16_000), dict[str, Any](clips=len(clips))

    def compare(model: str | Path, files: dict[str, Path]) -> None:
        loaded = load(model, device="cpu")
        predictions = loaded.stream([(samples, 16_000) for samples in recordings])
        expected = np.array([[own.scores.get(label, np.nan) for label in loaded.labels] for own in predictions])
        for key, file in files.items():
            session = session_of(file.read_bytes())
            found = [session.run(None, {"audio": samples})[0] for samples in recordings]
            entry[key] = {
                "same_label": int(np.sum(_labels(found) == _labels(expected))),
                "largest_difference": round(float(np.nanmax(np.abs(found - expected))), 5),
            }

    compare(name, {f"int8/{precision}": _file(name, precision) for precision in _PRECISIONS})
    with tempfile.TemporaryDirectory() as scratch:
        model, file = _in_float32(name, Path(scratch))
        compare(model, {"float32/float32": file})
    return entry


def _one(name: str, clips: Sequence[Path]) -> dict[str, Any]:
    from mejaj import load
    from mejaj.featurizers.pretrained.encoder import SpeechEncoder

    encoders = [part for part in load(name, device="cpu").modules() if isinstance(part, SpeechEncoder)]
    with tempfile.TemporaryDirectory() as scratch:
        peers = {f"{scratch}/{place}": (own.spec().checkpoint, own.layers[-1]) for place, own in enumerate(encoders)}
        run([sys.executable, "-c", _SAVE_PEERS, json.dumps(peers)])
        commands = {
            "peer": [sys.executable, "-c", _PIPELINES, clips[0], *peers],
            "predict": [Path(sys.executable).with_name("mejaj"), "predict", "--model", name, clips[0]],
            "example": _example(_file(name), clips[0]),
            "quick": _example(_file(name), clips[0], quick=True),
        }
        rounds = [{way: run(command) for way, command in commands.items()} for _ in range(_ROUNDS)]
    keys = ("seconds", "peak_mb")
    return {way: {key: statistics.median(own[way][key] for own in rounds) for key in keys} for way in commands}


def _long(name: str, clips: Sequence[Path]) -> dict[str, Any]:
    """The clips are joined into recordings of some minutes."""
    samples, costs = np.concatenate(_recordings(clips, 16_000)), {}
    with tempfile.TemporaryDirectory() as scratch:
        for minutes in _MINUTES:
            np.save(path := Path(scratch, "samples.npy"), np.resize(samples, minutes * 60 * 16_000))
            costs[str(minutes)] = run([sys.executable, "-c", _ON_SAMPLES, _file(name), path])
    return costs


def _entries(part: str) -> dict[str, Any]:
    """By the name of the model."""
    return {key.partition("/")[2]: entry for key, entry in results("export").items() if key.startswith(f"{part}/")}


def _cost(cost: dict[str, float]) -> str:
    return f"{cost['seconds']:.2f} s, {cost['peak_mb']:,} MB"


def agreement() -> Rows:
    yield "Model", "Its encoders' `precision`", "File", "Same label", "Largest difference"
    for name, entry in _entries("agreement").items():
        for key in ("int8/int8", "int8/float32", "float32/float32"):
            same, difference = entry[key]["same_label"] / entry["clips"], entry[key]["largest_difference"]
            yield f"`{name}`", *key.split("/"), f"**{same:.1%}**", f"{difference:.4f}"


def sizes() -> Rows:
    yield "Model", *_PRECISIONS
    for name, entry in _entries("exports").items():
        yield f"`{name}`", *(f"**{entry[key]['mb']} MB** in {entry[key]['seconds']:.0f} s" for key in _PRECISIONS)


def one_file() -> Rows:
    entries = _entries("one")
    yield "", *(title for name in entries for title in (f"`{name}`", "Speed-up"))
    for way, title in _WAYS.items():
        cells = [
            (_cost(own[way]), f"**{own['peer']['seconds'] / own[way]['seconds']:.1f}x**") for own in entries.values()
        ]
        yield title, *(cell for cost, ratio in cells for cell in (cost, ratio * (way != "peer")))


def long() -> Rows:
    yield "Model", *(f"{minutes} minutes" for minutes in _MINUTES)
    for name, entry in _entries("long").items():
        yield f"`{name}`", *(_cost(entry[str(minutes)]) for minutes in _MINUTES)


def main() -> None:
    parts = {"exports": _exports, "agreement": _agreement, "one": _one, "long": _long}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", type=Path, nargs="+")
    parser.add_argument("--models", nargs="+", default=["emotion", "emotion-fast"], help="first for one, last for long")
    parser.add_argument("--parts", nargs="+", default=list(parts), choices=list(parts), help="the others need exports")
    options = parser.parse_args()
    random, share = np.random.default_rng(0), _CLIPS // len(options.folders)
    clips = [Path(clip) for folder in options.folders for clip in random.permutation(list(audio_files(folder)))[:share]]
    for part in options.parts:
        for name in {"one": options.models[:1], "long": options.models[-1:]}.get(part, options.models):
            record("export", {f"{part}/{name}": parts[part](name, clips) | {"onnxruntime": version("onnxruntime")}})


if __name__ == "__main__":
    main()
