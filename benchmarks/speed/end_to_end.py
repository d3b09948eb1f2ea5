"""`speech-fast` beside nkululeko's eGeMAPS and SVM, from files to a report on BanglaSER's five folds.

    python -m benchmarks.speed.end_to_end DATA_FOLDER PYTHON_WITH_NKULULEKO

Each run is a new process with an empty feature cache and every core. Time and memory are medians of the rounds.
The peer's score varies with a random split of its own, so the best round's counts.
"""

import argparse
import csv
import json
import os
import re
import statistics
import tempfile
from pathlib import Path

from benchmarks.recording import mejaj, record, run

EXPERIMENT = """
[EXP]
root = {folder}
name = peer
[DATA]
databases = ['corpus']
corpus = {folder}/table.csv
corpus.type = csv
corpus.audio_path = {audio}
corpus.split_strategy = speaker_split
target = emotion
[FEATS]
type = ['os']
set = eGeMAPSv02
scale = standard
[MODEL]
type = svm
class_weight = True
logo = 5
n_jobs = {cores}
"""


def nkululeko(python: Path, audio: Path, predictions: Path, folder: Path) -> dict[str, float]:
    """The peer on the folds of our run. Its score is the mean UAR of the folds."""
    with predictions.open() as ours, (folder / "table.csv").open("w", newline="") as table:
        rows = [(row["id"], f"s{row['speaker']}", row["label"], row["fold"]) for row in csv.DictReader(ours)]
        csv.writer(table).writerows([("file", "speaker", "emotion", "fold"), *rows])
    (folder / "peer.ini").write_text(EXPERIMENT.format(folder=folder, audio=audio, cores=os.cpu_count()))
    cost = run([python, "-m", "nkululeko.nkululeko", "--config", folder / "peer.ini"])
    report = next(folder.rglob("logo_results.txt")).read_text()
    return cost | {"uar": float(re.search(r"mean ([\d.]+)", report)[1])}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="holds the folder banglaser")
    parser.add_argument("python", type=Path, help="the interpreter of an environment that has nkululeko")
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    audio = (options.data / "banglaser").absolute()
    rounds: dict[str, list[dict[str, float]]] = {"mejaj": [], "mejaj, second run": [], "nkululeko": []}
    for _ in range(options.rounds):
        with tempfile.TemporaryDirectory() as temporary:
            folder = Path(temporary)
            first, second = folder / "mejaj", folder / "mejaj, second run"
            for out in (first, second):
                cost = mejaj(
                    "train", "speech-fast", "--data", f"banglaser:{audio}", "--out", out, cache=folder / "cache"
                )
                rounds[out.name].append(cost | {"uar": json.loads((out / "metrics.json").read_text())["scores"]["uar"]})
            if (first / "predictions.csv").read_bytes() != (second / "predictions.csv").read_bytes():
                raise SystemExit("The second run's predictions differ from the first's.")
            rounds["nkululeko"].append(nkululeko(options.python, audio, first / "predictions.csv", folder))
    medians = {
        name: {key: statistics.median(run[key] for run in runs) for key in runs[0]} for name, runs in rounds.items()
    }
    medians["nkululeko"]["uar"] = max(run["uar"] for run in rounds["nkululeko"])
    record("end_to_end", {name: entry | {"rounds": options.rounds} for name, entry in medians.items()})
    for name, entry in medians.items():
        print(f"{name:20}{entry['seconds']:7.1f} s  UAR {entry['uar']:.3f}  {entry['peak_mb']:.0f} MB")


if __name__ == "__main__":
    main()
