"""Whether a nested search is honest, and what it costs, on EMO-DB.

python -m benchmarks.speech.search DATA_FOLDER random
python -m benchmarks.speech.search DATA_FOLDER time [--runs 0 1 ...]

`time` starts each command with an empty cache. Run 0 is the search, and 1 to 12 are the separate runs.
"""

import argparse
import json
import tempfile
from pathlib import Path

import numpy as np
from scipy import stats

from benchmarks import recording
from benchmarks.tables import Rows, results, with_interval

SEEDS = range(5)
SETTINGS = {
    "featurizer.layers": [[1], [2], [3], [4], [1, 2], [3, 4]],
    "featurizer.taps": [["output"], ["attention"]],
    "network.penalties": [[0.3], [3]],
}
RANGES = [list(range(first, first + width)) for width in (2, 3, 4) for first in range(1, 8 - width)]


def on_random_labels(data: str, folder: Path) -> None:
    import mejaj
    from mejaj.datamodules import read_data

    rows = read_data(data).dataset.to_pandas()[["audio", "label", "speaker"]]
    for seed in SEEDS:
        rows.assign(label=np.random.default_rng(seed).permutation(rows["label"])).to_csv(folder / "t.csv", index=False)
        metrics = mejaj.train("speech-fast", folder / "t.csv", folder / str(seed), search=SETTINGS, seed=seed).metrics
        # The final fit's trials are 24 cross-validations of all the clips, as a loop over separate runs would make.
        scores = {"nested": metrics["scores"]["uar"], "best": metrics["search"]["chosen"]["final"]["score"]}
        recording.record("search", {f"random/{seed}": scores | {"chance": 1 / len(metrics["labels"])}})


def timed(data: str, folder: Path, runs: list[int]) -> None:
    for run in runs:
        layers = f"featurizer.layers={RANGES[run - 1]}" if run else f"search.featurizer.layers={RANGES}"
        words = ("speech", "--data", data, "featurizer.checkpoint=openai/whisper-base", layers)
        cost = recording.mejaj("train", *words, "--out", folder / str(run), cache=folder / f"cache{run}")
        uar = json.loads((folder / str(run) / "metrics.json").read_text())["scores"]["uar"]
        recording.record("search", {f"time/{run}": cost | {"uar": uar}})
        print(layers, cost, flush=True)


def random_labels() -> Rows:
    entries = [results("search")[f"random/{seed}"] for seed in SEEDS]
    yield "Score", "UAR, %", "Chance, %"
    for key, name in {
        "nested": "The nested search's",
        "best": "The best of the 24 settings' cross-validations",
    }.items():
        scores = [entry[key] for entry in entries]
        interval = stats.t.interval(0.95, len(scores) - 1, np.mean(scores), stats.sem(scores))
        yield name, with_interval(float(np.mean(scores)), *interval), f"{100 * entries[0]['chance']:.1f}"


def times() -> Rows:
    runs = [entry for key, entry in results("search").items() if key.startswith("time/") and key != "time/0"]
    search = results("search")["time/0"]
    total, scores = sum(run["seconds"] for run in runs), [run["uar"] for run in runs]
    yield "", "Time", "Peak memory", "UAR"
    yield (
        f"Separate runs of {len(runs)} ranges",
        f"{total:.0f} s",
        f"{max(run['peak_mb'] for run in runs):,} MB",
        f"{min(scores):.1%} to {max(scores):.1%}",
    )
    faster = f"{search['seconds']:.0f} s, **{total / search['seconds']:.1f}x** as fast"
    yield f"One search of all {len(RANGES)}", faster, f"{search['peak_mb']:,} MB", f"{search['uar']:.1%}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="holds the folder emodb")
    parser.add_argument("part", choices=["random", "time"])
    parser.add_argument("--runs", type=int, nargs="+", default=list(range(len(RANGES) + 1)))
    options = parser.parse_args()
    data = f"emodb:{options.data / 'emodb'}"
    with tempfile.TemporaryDirectory() as folder:
        if options.part == "random":
            on_random_labels(data, Path(folder))
        else:
            timed(data, Path(folder), options.runs)


if __name__ == "__main__":
    main()
