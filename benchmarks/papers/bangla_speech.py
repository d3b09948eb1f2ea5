"""The Bangla papers' speech recipes: python -m benchmarks.papers.bangla_speech DATA_FOLDER [MEASUREMENT...]

With no measurement named, it takes those that `results/bangla_speech.json` lacks, so a stopped run can be resumed.
"""

import argparse
import json
import multiprocessing
import os
import re
import tempfile
import time
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np
import pandas as pd

from benchmarks.recording import RESULTS, mejaj, record
from benchmarks.tables import Rows, results, with_interval
from mejaj.core.recipes import find_recipe, load_recipe
from mejaj.datamodules.corpora.emotion import read_banglaser

NAME = "bangla_speech"
FIXED = ("big-mfcc", "big-momf", "big-melp", "big-mewlp")
PAPER_RUN, GIVEN, MATRIX = "three-stream/banglaser/paper", "speech/banglaser/given", "training-matrix"
FROZEN = "big-learnable-frozen/banglaser/holdout"
MEASUREMENTS = [
    *(f"three-stream/{corpus}/{split}" for corpus in ("banglaser", "ravdess") for split in ("paper", "holdout")),
    GIVEN,
    *(f"{recipe}/banglaser/{split}" for split in ("holdout", "paper") for recipe in (*FIXED, "big-learnable")),
    FROZEN,
    MATRIX,
]
_KEPT = ("protocol", "clips", "labels", "scores", "clean_scores", "intervals", "baseline", "members")
_RATE = 22_050


def trained(measurement: str, data: Path, runs: Path) -> Path:
    """The run folder of `RECIPE/CORPUS/SPLIT`, which is trained unless `runs` holds it."""
    recipe, corpus, split = measurement.split("/")
    out = runs / measurement.replace("/", "_")
    if not out.exists():
        source = paper_split_table(data, runs) if measurement == GIVEN else f"{corpus}:{data / corpus}"
        settings = frozen_recipe(runs) if measurement == FROZEN else recipe
        mejaj("train", settings, "--data", source, "--out", out, f"split={split}")
    return out


def frozen_recipe(runs: Path) -> Path:
    """`big-learnable` with nothing trainable in its featurizer, which tells learning it apart from using frames."""
    path = runs / "frozen.yaml"
    path.write_text(re.sub(r"trainable: \w+", "trainable: false", find_recipe("big-learnable").read_text()))
    return path


def paper_split_table(data: Path, runs: Path) -> Path:
    """BanglaSER as a table whose test rows are those that `three-stream` was tested on under `split=paper`."""
    tested = pd.read_csv(trained(PAPER_RUN, data, runs) / "predictions.csv")["id"]
    rows, path = read_banglaser(data / "banglaser"), runs / "paper_split.csv"
    rows["split"] = np.where(rows["id"].isin(tested), "test", "train")
    rows[["id", "audio", "label", "speaker", "split"]].to_csv(path, index=False)
    return path


def scores(run: Path) -> dict[str, Any]:
    metrics = json.loads((run / "metrics.json").read_text())
    epochs = {member: len(curves["train_loss"]) for member, curves in metrics["curves"][0].items()}
    return {key: metrics[key] for key in _KEPT} | {"epochs": epochs}


def our_matrix(clips: pd.DataFrame) -> np.ndarray:
    """`[copies, clips, 166]`, by the steps of `mejaj train three-stream` with an empty cache."""
    import datasets

    from mejaj.datamodules.features.sets import FeatureSet
    from mejaj.datamodules.manifest.corpus import load_corpus

    with tempfile.TemporaryDirectory() as cache, patch.dict(os.environ, MEJAJ_CACHE=cache):
        recipe = load_recipe("three-stream")
        assert recipe.featurizer
        corpus = load_corpus(datasets.Dataset.from_pandas(clips[["audio", "label"]], preserve_index=False))
        chains = [[step.build() for step in chain] for chain in recipe.augment]
        features = FeatureSet(corpus, recipe.featurizer.build(), chains)
        features.prepare()
        copies, rows = features.training_copies, range(len(corpus))
        return np.array([[features.get(row, copy)[:, 0].numpy() for row in rows] for copy in copies])


def librosa_rows(path: str) -> np.ndarray:
    """`[copies, 166]`: one clip and the recipe's six copies of it, with librosa."""
    import librosa

    from benchmarks.featurizers.spectral import librosa_nine_features

    clip, random = librosa.load(path, sr=_RATE)[0], np.random.default_rng(0)
    copies = [
        clip,
        -clip,
        clip + 0.005 * clip.std() * random.standard_normal(len(clip), dtype=np.float32),
        librosa.effects.time_stretch(clip, rate=0.8),
        librosa.effects.pitch_shift(clip, sr=_RATE, n_steps=0.7),
        np.roll(clip, random.integers(-5000, 5001)),
        clip * random.uniform(2, 4),
    ]
    features = librosa_nine_features(_RATE)
    return np.stack([features(copy[int(0.6 * _RATE) :][: int(2.5 * _RATE)])[:, 0] for copy in copies])


def _warm_up(path: str, ready: Any) -> None:
    librosa_rows(path)
    ready.wait()


def training_matrix(data: Path, count: int = 100, processes: int = 2, repeats: int = 2) -> dict[str, Any]:
    """The best time of each side, from files to the matrix. Imports and numba's compilation are not timed."""
    clips = read_banglaser(data / "banglaser").sample(count, random_state=0)
    paths, context = clips["audio"].tolist(), multiprocessing.get_context("spawn")
    ready = context.Barrier(processes + 1)
    # A worker whose BLAS starts threads of its own would compete with the other worker.
    with patch.dict(os.environ, OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1"):
        pool = context.Pool(processes, _warm_up, (paths[0], ready))
    with pool:
        our_matrix(clips[:10])
        ready.wait(timeout=600)
        sides = {"ours": lambda: our_matrix(clips), "librosa": lambda: np.stack(pool.map(librosa_rows, paths, 1), 1)}
        seconds, matrices = dict.fromkeys(sides, np.inf), {}
        for side, build in [*sides.items()] * repeats:
            start = time.perf_counter()
            matrices[side] = build()
            seconds[side] = min(seconds[side], time.perf_counter() - start)
    # The resamplers differ and some copies are random, so the clips themselves are compared, in standard deviations.
    ours, theirs = matrices["ours"][0], matrices["librosa"][0]
    return {
        "clips": count,
        "shape": list(matrices["ours"].shape),
        "processes": processes,
        "seconds": {side: round(value, 2) for side, value in seconds.items()},
        "speedup": round(seconds["librosa"] / seconds["ours"], 2),
        "median_difference": float(np.median(np.abs(ours - theirs) / theirs.std(0))),
    }


def _percent(scores: dict[str, float]) -> str:
    return f"{100 * scores['accuracy']:.1f}"


def _vote(entry: dict[str, Any]) -> str:
    return with_interval(entry["scores"]["accuracy"], *entry["intervals"]["accuracy"])


def three_stream_table() -> Rows:
    yield "Corpus", "Split", "Test rows", "CNN", "CNN-LSTM", "CNN-BiLSTM", "Vote", "Paper's vote", "Majority class"
    for corpus, published in (("BanglaSER", "85.20"), ("RAVDESS", "67.71")):
        for split in ("paper", "holdout"):
            entry = results(NAME)[f"three-stream/{corpus.lower()}/{split}"]
            cells = *map(_percent, entry["members"].values()), _vote(entry), published * (split == "paper")
            yield corpus, f"`{split}`", entry["clips"], *cells, _percent(entry["baseline"])


def big_table() -> Rows:
    yield "Recipe", "Bi-LSTM, `holdout`", "GRU, `holdout`", "BiG, `holdout`", "BiG, `paper` (speakers shared)"
    names = {name: f"`{name}`" for name in (*FIXED, "big-learnable")}
    for recipe, name in (names | {"big-learnable-frozen": "the same with `trainable: false`"}).items():
        holdout, paper = (results(NAME).get(f"{recipe}/banglaser/{split}") for split in ("holdout", "paper"))
        yield name, *map(_percent, holdout["members"].values()), _vote(holdout), _vote(paper) if paper else "not run"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="holds the folders banglaser and ravdess")
    parser.add_argument("measurements", nargs="*", help=f"any of {', '.join(MEASUREMENTS)}")
    parser.add_argument("--runs", type=Path, help="keeps the run folders; one that is already there is not retrained")
    options = parser.parse_args()
    if unknown := set(options.measurements) - set(MEASUREMENTS):
        parser.error(f"unknown measurements: {', '.join(sorted(unknown))}")
    path = RESULTS / f"{NAME}.json"
    done = json.loads(path.read_text()) if path.exists() else {}
    with tempfile.TemporaryDirectory() as scratch:
        runs = options.runs or Path(scratch)
        runs.mkdir(parents=True, exist_ok=True)
        for name in options.measurements or [name for name in MEASUREMENTS if name not in done]:
            entry = training_matrix(options.data) if name == MATRIX else scores(trained(name, options.data, runs))
            record(NAME, {name: entry})
            print(name, entry.get("scores", entry), flush=True)


if __name__ == "__main__":
    main()
