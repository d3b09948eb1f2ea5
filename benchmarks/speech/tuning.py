"""A tuned encoder against the same one frozen, on CREMA-D's held-out speakers.

python -m benchmarks.speech.tuning CREMA_D_FOLDER [--sizes ...] [--ways ...] [--runs FOLDER]
"""

import argparse
import itertools
import tempfile
import time
from pathlib import Path
from typing import Any

import pandas as pd

import mejaj
from benchmarks.recording import record
from benchmarks.speech.new_language import dataset
from benchmarks.tables import Rows, results
from mejaj.datamodules.corpora.emotion import read_cremad
from mejaj.evaluation.reports.pages import show

NAME = "tuning"
# Drawn once by split=holdout, before any setting was chosen. Another draw would test speakers who helped to choose.
TESTED = "1003 1008 1009 1021 1024 1027 1030 1031 1035 1041 1047 1061 1063 1065 1071 1074 1080 1085 1088"
SIZES = ("all", "64", "16")
WAYS: dict[str, dict[str, Any]] = {
    "lora": {"featurizer.tune": "lora"},
    "full": {"featurizer.tune": "full"},
    "deeper": {"featurizer.layers": [1, 2, 3, 4]},
}
TITLES = {"lora": "`tune=lora`", "full": "`tune=full`", "deeper": "Frozen, all four layers"}


def table() -> Rows:
    yield "Training clips", "Encoder", "UAR", "Frozen", "Gain in points", "95% interval", "p"
    found = results(NAME)
    for size, way in itertools.product(SIZES, WAYS):
        if entry := found.get(f"{size}/{way}"):
            interval = " to ".join(f"{100 * end:+.1f}" for end in entry["interval"])
            yield (
                "All" if size == "all" else f"{size} a class",
                TITLES[way],
                *(show(entry[key], "uar") for key in ("uar", "frozen")),
                f"**{100 * entry['difference']:+.1f}**",
                interval,
                f"{entry['p']:.2g}",
            )


def train(folder: Path, runs: Path, size: str, way: str) -> Path:
    """The run of `speech-fast` on all the training speakers' clips, or on `size` of each class. It is made once."""
    out, keys = runs / f"{size}-{way}", WAYS.get(way, {}) | {"skip_unreadable": True}
    if (out / "metrics.json").exists():
        return out
    rows = read_cremad(folder)[["audio", "label", "speaker"]]
    test = rows["speaker"].isin(TESTED.split())
    learned = rows[~test] if size == "all" else rows[~test].groupby("label").sample(int(size), random_state=0)
    data = dataset(pd.concat([learned.assign(split="train"), rows[test].assign(split="test")]))
    return mejaj.train("speech-fast", data, out, split="given", **keys).path


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--sizes", nargs="+", default=SIZES, choices=SIZES)
    parser.add_argument("--ways", nargs="+", default=list(WAYS), choices=WAYS)
    parser.add_argument("--runs", type=Path, help="keeps the run folders; a finished one is not trained again")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        for size, way in itertools.product(options.sizes, options.ways):
            if way == "deeper" and size != "all":
                continue
            runs = [train(options.folder, options.runs or Path(scratch), size, own) for own in (way, "frozen")]
            found = mejaj.compare(runs)
            entry = {"uar": found.runs[0]["score"], "frozen": found.runs[1]["score"]}
            entry |= {key: found.pairs[0][key] for key in ("difference", "interval", "p")}
            record(NAME, {f"{size}/{way}": entry | {"clips": found.clips, "speakers": found.resampled["count"]}})
            print(size, way, entry, f"{time.process_time():.0f} s of processor time so far", flush=True)


if __name__ == "__main__":
    main()
