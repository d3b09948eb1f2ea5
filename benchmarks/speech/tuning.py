"""A tuned encoder against the same one frozen, on CREMA-D's held-out speakers.

python -m benchmarks.speech.tuning CREMA_D_FOLDER [--ways ...] [--runs FOLDER]
"""

import argparse
import tempfile
from pathlib import Path

import pandas as pd

import mejaj
from benchmarks.recording import record
from benchmarks.speech.corpora import dataset
from benchmarks.tables import Rows, results
from mejaj.datamodules.corpora.emotion import read_cremad
from mejaj.evaluation.reports.pages import show

NAME = "tuning"
# Drawn once by split=holdout, before any setting was chosen. Another draw would test speakers who helped to choose.
TESTED = "1003 1008 1009 1021 1024 1027 1030 1031 1035 1041 1047 1061 1063 1065 1071 1074 1080 1085 1088"
WAYS = ("lora", "full")


def table() -> Rows:
    yield "`featurizer.tune`", "UAR", "Frozen", "Gain in points", "95% interval", "p"
    for tune, entry in results(NAME).items():
        scores = (show(entry[key], "uar") for key in ("uar", "frozen"))
        interval = " to ".join(f"{100 * end:+.1f}" for end in entry["interval"])
        yield f"`{tune}`", *scores, f"**{100 * entry['difference']:+.1f}**", interval, f"{entry['p']:.2f}"


def train(folder: Path, runs: Path, tune: str) -> Path:
    """The run of `speech-fast` with one value of `featurizer.tune`. It is made once."""
    if not ((out := runs / tune) / "metrics.json").exists():
        rows = read_cremad(folder)[["audio", "label", "speaker"]]
        test = rows["speaker"].isin(TESTED.split())
        data = dataset(pd.concat([rows[~test].assign(split="train"), rows[test].assign(split="test")]))
        mejaj.train("speech-fast", data, out, split="given", skip_unreadable=True, featurizer={"tune": tune})
    return out


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--ways", nargs="+", default=WAYS, choices=WAYS)
    parser.add_argument("--runs", type=Path, help="keeps the run folders; a finished one is not trained again")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        for tune in options.ways:
            found = mejaj.compare([train(options.folder, options.runs or Path(scratch), own) for own in (tune, "none")])
            entry = {"uar": found.runs[0]["score"], "frozen": found.runs[1]["score"]}
            entry |= {key: found.pairs[0][key] for key in ("difference", "interval", "p")}
            record(NAME, {tune: entry | {"clips": found.clips, "speakers": found.resampled["count"]}})
            print(tune, entry, flush=True)


if __name__ == "__main__":
    main()
