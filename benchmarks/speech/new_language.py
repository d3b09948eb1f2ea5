"""Fine-tuning `emotion` on a few clips of a new corpus, beside the `speech` recipe trained on the same clips.

python -m benchmarks.speech.new_language DATA --more spanish=FOLDER

It also draws docs/results/finetuning.png.
"""

import argparse
import itertools
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

import mejaj
from benchmarks.recording import record
from benchmarks.speech.corpora import READERS, add_more, dataset
from benchmarks.tables import Rows, results
from mejaj.core.components.corpora import CORPORA
from mejaj.evaluation.reports.pages import show

NAME = "new_language"
SIZES = (1, 5, 20)
DRAWS = 5
TITLES = {"ravdess": "RAVDESS, 8 emotions", "spanish": "The Spanish set, 7 emotions"}
WAYS = {"untuned": "`emotion`, untuned", "scratch": "`speech`, from nothing", "tuned": "`emotion`, fine-tuned"}


def _tested(corpus: str, rows: pd.DataFrame, draw: int) -> list[str]:
    """The speakers of one of EmoBox's folds, or every fifth speaker."""
    if corpus == "ravdess":
        return CORPORA[corpus].emobox[draw].split()
    return sorted(set(rows["speaker"]))[draw::DRAWS]


def _draw(corpus: str, rows: pd.DataFrame, size: int, draw: int) -> dict[str, float]:
    test = rows["speaker"].isin(_tested(corpus, rows, draw))
    train = rows[~test].groupby("label").sample(size, random_state=draw)
    data = dataset(pd.concat([train.assign(split="train"), rows[test].assign(split="test")]))
    with tempfile.TemporaryDirectory() as out:
        after = mejaj.finetune("emotion", data, Path(out, "tuned"), split="given")
        scratch = mejaj.train("speech", data, Path(out, "scratch"), split="given")
    # The untuned model gets no clip of a class that it lacks right.
    found = after.metrics["finetuning"]
    before = found["before"]["uar"] * len(found["labels"]) / len(after.metrics["labels"])
    return {"untuned": before, "scratch": scratch.scores["uar"], "tuned": after.scores["uar"]}


def plot() -> None:
    from matplotlib.figure import Figure

    figure, found = Figure((8, 3.2), layout="constrained"), results(NAME)
    for axes, (corpus, title) in zip(figure.subplots(1, 2, sharey=True), TITLES.items(), strict=True):
        for (way, name), colour in zip(WAYS.items(), ("#7b8594", "#d9730d", "#2563a8"), strict=True):
            draws = 100 * np.array([found[f"{corpus}/{size}"][way] for size in SIZES])
            axes.plot(
                SIZES, draws.mean(1), "--" if way == "untuned" else "o-", color=colour, label=name.replace("`", "")
            )
        axes.set(title=title, xscale="log", xlabel="Clips for each class")
        axes.set_xticks(SIZES, map(str, SIZES))
        axes.minorticks_off()
        axes.grid(alpha=0.3)
    figure.axes[0].set_ylabel("UAR on unheard speakers (%)")
    figure.axes[0].legend(frameon=False, loc="lower right")
    figure.savefig(Path(__file__).parents[2] / "docs/results/finetuning.png", dpi=100, metadata={"Software": None})


def table() -> Rows:
    yield "Corpus", "Model", *(f"{size} a class" for size in SIZES)
    for (corpus, title), (way, name) in itertools.product(TITLES.items(), WAYS.items()):
        yield title, name, *(show(np.mean(results(NAME)[f"{corpus}/{size}"][way]), "uar") for size in SIZES)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="holds the folder ravdess")
    add_more(parser)
    options = parser.parse_args()
    folders = {"ravdess": options.data / "ravdess"} | dict(options.more)
    for size, corpus in itertools.product(SIZES, TITLES):
        rows = READERS[corpus](folders[corpus])[["audio", "label", "speaker"]].astype(str)
        draws = [_draw(corpus, rows, size, draw) for draw in range(DRAWS)]
        record(NAME, {f"{corpus}/{size}": (entry := {way: [draw[way] for draw in draws] for way in WAYS})})
        print(corpus, size, {way: np.mean(values).round(3) for way, values in entry.items()}, flush=True)
    plot()


if __name__ == "__main__":
    main()
