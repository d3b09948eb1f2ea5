"""The checks, in parts that each get a process: python -m benchmarks.gpu.parts PART FOLDER SIZE

A check gives a dict. It has failed if that has an `error`. Where it has a `floor`, `reached` says whether it was met.
"""

import itertools
import json
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import torch

import mejaj
from benchmarks.featurizers import suite
from benchmarks.featurizers.harness import attempt
from benchmarks.gpu.inputs import SPEAKER, Inputs
from mejaj.datamodules.listening.recordings import default_device

Result = dict[str, Any]
Checks = Iterator[tuple[str, Callable[[], Result]]]

_PRECISIONS = ("32-true", "16-mixed", "bf16-mixed")
_SPOKEN = {"listening.sound": "any", "speaker": SPEAKER}


def _judged(value: float, floor: float, goal: float | None = None, most: bool = False) -> Result:
    return {
        "value": round(value, 3),
        "floor": floor,
        "goal": goal,
        "reached": value <= floor if most else value >= floor,
    }


def speech(inputs: Inputs) -> Checks:
    """The default recipe: its peak memory, its labels beside the CPU's, and its features beside transformers'."""
    device, corpus, run = default_device(), inputs.clips(24 if inputs.tiny else 1200), inputs.folder / "speech"

    def memory() -> Result:
        mejaj.train("speech", corpus, run, featurizer={"checkpoint": inputs.whisper()}, split="holdout", **_SPOKEN)
        return _judged(torch.cuda.max_memory_reserved() / 1e9 if device.type == "cuda" else 0, 6, most=True)

    def labels() -> Result:
        clips = inputs.clips(6 if inputs.tiny else 200, mixed=True)
        pairs = list(zip(*(mejaj.load(run, device=own).predict(clips) for own in (device, "cpu")), strict=True))
        apart = max(abs(ours.scores[label] - cpu.scores[label]) for ours, cpu in pairs for label in ours.scores)
        equal = sum(ours.label == cpu.label for ours, cpu in pairs) / len(pairs)
        return _judged(equal, 0.97, 0.99) | {"clips": len(pairs), "largest_difference": apart}

    def features() -> Result:
        from benchmarks.speed.encoder import compare

        found = compare(str(corpus), 1200, inputs.whisper(), device, *((2, (2,)) if inputs.tiny else (256, (8, 32))))
        return _judged(found["speedup"], 5, 20) | found

    yield "peak GB of the default recipe", memory
    yield "share of labels equal to the CPU's", labels
    yield "files to features, against transformers", features


def featurizers(inputs: Inputs) -> Checks:
    """Each featurizer beside its fastest peer on the device, forward and backward."""
    size: dict[str, Any] = {"clips": 1, "seconds": 0} if inputs.tiny else {"seconds": 0.1}

    def timed(case: str) -> Result:
        ((_, entry),) = suite.run(default_device(), cases=[case], loads=["clips"], as_on_gpu=True, **size)
        found = entry["workloads"]["clips"]
        if unequal := [name for name, peer in found.get("peers", {}).items() if peer.get("equal") is False]:
            return found | {"error": f"The output differs from that of {', '.join(unequal)}."}
        if not found.get("against"):
            return found
        return _judged(min(found["speedup"], found["backward_speedup"]), 1, 2) | found

    for case in list(suite.CASES)[: 2 if inputs.tiny else None]:
        yield case, partial(timed, case)


def _kinds(inputs: Inputs) -> dict[str, Callable[[], tuple[str, dict[str, Any]]]]:
    """For each kind of model, a recipe and what it is given here."""
    segments, resnet = {"seconds": 1, "hop": 1}, "test_resnet" if inputs.tiny else "resnet18"
    return {
        "frozen Whisper": lambda: ("speech", {"featurizer.checkpoint": inputs.whisper()}),
        "Whisper with LoRA": lambda: (
            "speech",
            {"featurizer": {"checkpoint": inputs.whisper(), "tune": "lora"}, "batch_size": 16},
        ),
        "frozen wav2vec2": lambda: ("speech", {"featurizer": {"name": "wav2vec2", "checkpoint": inputs.wav2vec2()}}),
        "text": lambda: ("text", {"featurizer.checkpoint": inputs.text_encoder()}),
        "augmented vote": lambda: ("three-stream", {}),
        "trainable featurizer": lambda: ("big-learnable", {}),
        "image network": lambda: ("spectrogram", {"network": {"checkpoint": None, "architecture": resnet}}),
        "VAE and SVM": lambda: ("vae45-svm", {"featurizer": segments, "repeats": 1, "epochs": 5, "batch_size": 4}),
    }


def recipes(inputs: Inputs) -> Checks:
    """A recipe of each kind in each precision, trained and then used. When tiny, each gets one of the precisions."""
    count, names = 18 if inputs.tiny else 72, map(str, itertools.count())

    def train(kind: str, precision: str) -> Result:
        recipe, settings = _kinds(inputs)[kind]()
        data = inputs.texts(count) if recipe == "text" else inputs.clips(count)
        settings = {"precision": precision, "epochs": 1 if inputs.tiny else 2, "split": "holdout"} | settings
        settings |= {} if recipe in ("text", "vae45-svm") else _SPOKEN
        run = mejaj.train(recipe, data, inputs.folder / "runs" / next(names), **settings)
        (result,) = mejaj.load(run).predict("some words" if recipe == "text" else data / "sad" / "s0_2.wav")
        if not abs(sum(result.scores.values()) - 1) < 1e-2:
            return {"error": f"The scores are not probabilities: {result.scores}"}
        return {"recipe": recipe, "uar": run.scores["uar"]}

    kinds = list(_kinds(inputs))
    cases = zip(itertools.cycle(_PRECISIONS), kinds) if inputs.tiny else itertools.product(_PRECISIONS, kinds)
    for precision, kind in cases:
        yield f"{kind}, {precision}", partial(train, kind, precision)


def tests(inputs: Inputs) -> Checks:
    """The tests whose names start with `test_cuda_`, which are skipped without a GPU."""

    def run() -> Result:
        root, report = Path(__file__).parents[2], inputs.folder / "tests.xml"
        files = [path for path in (root / "tests").rglob("*.py") if b"def test_cuda_" in path.read_bytes()]
        words = [*files[: 1 if inputs.tiny else None], "-k", "test_cuda_", f"--junitxml={report}"]
        status = subprocess.run([sys.executable, "-m", "pytest", *words], cwd=root, check=False).returncode
        cases = list(ElementTree.parse(report).iter("testcase"))
        failed = {case.get("name"): part.get("message") for case in cases for part in case if part.tag != "skipped"}
        found = {"passed": sum(not len(case) for case in cases), "of": len(cases)}
        return found | ({"error": f"pytest ended with status {status}", "failed": failed} if status else {})

    yield "CUDA tests", run


def main(part: str, folder: str, size: str) -> None:
    """Write a line for each check as it ends, so that a crash or a time limit loses only the checks after it."""
    checks = {own.__name__: own for own in (speech, featurizers, recipes, tests)}[part]
    with (Path(folder) / f"{part}.jsonl").open("w", buffering=1) as lines:
        for name, check in checks(Inputs(Path(folder), size == "tiny")):
            start = time.perf_counter()
            result = attempt(check) | {"wall_seconds": round(time.perf_counter() - start, 1)}
            print(json.dumps([name, result]), file=lines)


if __name__ == "__main__":
    main(*sys.argv[1:])
