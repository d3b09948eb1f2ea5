"""Choosing the `speech` recipe's layers and taps without test speakers.

python -m benchmarks.speech.selection DATA_FOLDER

`inner` is a candidate's mean score within the folds' training speakers. `nested` is the test score when each fold uses
its own best candidate, which no choice has flattered.
"""

import argparse
import tempfile
from collections import defaultdict
from pathlib import Path
from statistics import fmean
from typing import Any

import mejaj
from benchmarks.recording import record

SEARCH = {
    "featurizer.layers": [range(first, first + 4) for first in range(1, 6)],
    "featurizer.taps": [["output"], ["attention", "hidden"], ["output", "attention", "hidden"]],
}


def name_of(trial: dict[str, Any]) -> str:
    layers, taps = trial["settings"].values()
    return f"{layers[0]}-{layers[-1]} {'+'.join(taps)}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="holds the folders ravdess and banglaser")
    options = parser.parse_args()
    for name, split in (("ravdess", "emobox"), ("banglaser", "speaker")):
        with tempfile.TemporaryDirectory() as out:
            data = f"{name}:{options.data / name}"
            run = mejaj.train("speech", data, out, split=split, search=SEARCH, inner_folds=5, refit=False)
        found, inner = run.metrics["search"], defaultdict(list)
        for trial in found["trials"]:
            inner[name_of(trial)].append(trial["score"])
        means, chosen = {key: fmean(own) for key, own in inner.items()}, list(map(name_of, found["chosen"].values()))
        record("selection", {name: {"inner": means, "chosen": chosen, "nested": run.scores["uar"]}})


if __name__ == "__main__":
    main()
