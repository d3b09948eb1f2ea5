"""Training on CREMA-D's votes, beside training on their majority: python -m benchmarks.speech.votes DATA_FOLDER

Both have the same folds, and are scored against the votes on the clips of unheard speakers.
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

import mejaj
from benchmarks.recording import record
from benchmarks.speech.corpora import dataset
from benchmarks.tables import Rows, results
from mejaj.core.schema import DataOptions
from mejaj.datamodules import load_corpus
from mejaj.datamodules.listening.corpora import listen
from mejaj.evaluation.reports.pages import show
from mejaj.evaluation.scores.bootstrap import bootstrap, interval
from mejaj.evaluation.scores.metrics import sums_by
from mejaj.evaluation.scores.votes import against_votes, cross_entropies

NAME = "votes"
WEIGHTS = ("balanced", "none")


def measure(data: str, weights: str, folder: Path) -> None:
    options = DataOptions(label=["perceived"], skip_unreadable=True)
    corpus = listen(load_corpus(data, options), options)
    majority = dataset(corpus.dataset.to_pandas()[["id", "audio", "speaker", "label"]])
    entry, losses, folds = {}, [], []
    for way, (source, label) in {"majority": (majority, "label"), "votes": (data, "perceived")}.items():
        keys = {"label": label, "class_weights": weights, "skip_unreadable": True, "refit": False}
        run = mejaj.train("speech-fast", source, folder / way, **keys)
        held_out = pd.read_csv(run.path / "predictions.csv", index_col="id").loc[corpus.ids]
        scores = held_out[[f"p_{label}" for label in corpus.task.labels]].to_numpy()
        entry[way] = run.scores | against_votes(corpus.votes, scores)
        losses.append(cross_entropies(corpus.votes, scores))
        folds.append(held_out["fold"])
    assert folds[0].equals(folds[1])
    gains = sums_by(corpus.names("speaker"), np.column_stack([losses[0] - losses[1], np.ones(len(corpus))]))[1]
    totals = np.concatenate([*bootstrap(gains, np.random.default_rng(0))])
    raters = {name: value for name, value in run.metrics["agreement"].items() if name != "per_label"}
    entry |= {"gain_interval": interval(totals[:, 0] / totals[:, 1]), "raters": raters, "clips": len(corpus)}
    record(NAME, {weights: entry})
    print(weights, entry, flush=True)


def table() -> Rows:
    names = ("cross_entropy", "same_label", "uar", "accuracy")
    yield "Trained on", "`class_weights`", "Cross-entropy", "Same label as a rater", "UAR", "Accuracy"
    for weights, entry in results(NAME).items():
        for way in ("majority", "votes"):
            cells = [show(entry[way][name], name) for name in names]
            gain = " (lower by {:.3f} to {:.3f})".format(*entry["gain_interval"]) * (way == "votes")
            yield f"The {way}", f"`{weights}`", cells[0] + gain, *cells[1:]
    for title, scores in {"Trivial baseline": entry["votes"]["baseline"], "One rater": entry["raters"]}.items():
        yield title, "", *(show(scores.get(name), name) for name in names)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="holds the folder crema-d, with AudioWAV and processedResults")
    parser.add_argument("weights", nargs="*", default=WEIGHTS)
    options = parser.parse_args()
    for weights in options.weights:
        with tempfile.TemporaryDirectory() as folder:
            measure(f"crema-d:{options.data / 'crema-d'}", weights, Path(folder))


if __name__ == "__main__":
    main()
