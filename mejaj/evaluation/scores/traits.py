"""What personality adds to a run's scores: High and Low, the questionnaire's items, and the raters' own agreement."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from mejaj.datamodules.manifest.corpus import Corpus
from mejaj.datamodules.manifest.names import find_column
from mejaj.datamodules.ratings.labels import rated_traits
from mejaj.datamodules.ratings.questionnaire import is_item_label, item_label
from mejaj.datamodules.splits import Fold
from mejaj.evaluation.scores.metrics import per_label, statistics, trait_statistics
from mejaj.evaluation.scores.reliability import one_way_icc
from mejaj.evaluation.scores.votes import vote_agreement


@dataclass(frozen=True)
class Levels:
    """For regression on traits: each entry's true High labels, and the training means above which a score is High."""

    high: np.ndarray
    thresholds: np.ndarray
    ranges: np.ndarray
    """The width of each trait's scale."""

    def terms(self, truth: np.ndarray, scores: np.ndarray, all_low: bool = False) -> np.ndarray:
        return trait_statistics(self.high, (scores > self.thresholds) & (not all_low), (scores - truth) / self.ranges)


@dataclass(frozen=True)
class Items:
    """For each item, `[clips, 5]`: its label, its commonest in training, the decision, High frames and all frames."""

    columns: dict[str, np.ndarray]

    def accuracies(self) -> dict[str, Any]:
        """The means over the items, and each item's own."""
        items = {}
        for item, table in self.columns.items():
            truth, commonest, decision, high, frames = table[~np.isnan(table[:, 0])].T
            if len(truth):
                items[item] = {
                    "frame_accuracy": float(np.where(truth, high, frames - high).sum() / frames.sum()),
                    "item_accuracy": float((decision == truth).mean()),
                    "item_baseline": float((commonest == truth).mean()),
                }
        return pd.DataFrame(items).mean(axis=1).to_dict() | {"per_item": items}


def _rated(corpus: Corpus) -> list[str]:
    """Each label's name among the table's rated traits; none unless all have one."""
    rated = rated_traits(corpus.dataset.column_names)
    names = [name for label in corpus.task.labels if (name := find_column(rated, [label]))]
    return names if len(names) == len(corpus.task.labels) and corpus.task.kind != "classes" else []


def _beside(corpus: Corpus, suffix: str, otherwise: np.ndarray) -> np.ndarray:
    """`[rows, labels]` from the column that ends so beside each trait, where that has a value."""
    columns = [corpus.numbers(name + suffix) for name in _rated(corpus)]
    if not columns or any(column is None for column in columns):
        return np.broadcast_to(otherwise, corpus.targets.shape)
    found = np.array(columns).T
    return np.where(np.isnan(found), otherwise, found)


def _ranges(corpus: Corpus) -> np.ndarray:
    """The scales' widths: the questionnaire's, 1 for values from 0 to 1, or else what the data spans."""
    targets = corpus.targets
    spans = np.ptp(targets, axis=0) if targets.min() < 0 or targets.max() > 1 else np.ones(targets.shape[1])
    return _beside(corpus, "_range", spans).max(0).clip(min=1e-12)


def levels_of(corpus: Corpus, folds: Sequence[Fold], rows: np.ndarray, places: np.ndarray) -> Levels | None:
    """For entries with these rows and these places among the folds, if the task is regression on traits."""
    if corpus.task.kind != "regression" or not (corpus.task.personality or _rated(corpus)):
        return None
    means = np.stack([corpus.targets[fold.train].mean(0) for fold in folds])
    high = _beside(corpus, "_above_mean", corpus.targets > corpus.targets.mean(0))
    return Levels(high[rows].astype(float), means[places], _ranges(corpus))


def items_of(corpus: Corpus, folds: Sequence[Fold], scored: Sequence[Mapping[str, Any]]) -> Items | None:
    """From each fold's `score_items`, if the data has labels for the same items."""
    labelled = {name for name in corpus.other_columns if is_item_label(name)}
    if not scored or not labelled or {item_label(item) for item in scored[0]} != labelled:
        return None
    trained, tested = (np.concatenate([getattr(fold, side) for fold in folds]) for side in ("train", "test"))
    columns = {}
    for item in scored[0]:
        truth = corpus.other_columns[item_label(item)]
        commonest = np.full(len(tested), np.nansum(truth[trained] - 0.5) > 0)
        found = np.concatenate([np.asarray(fold[item]) for fold in scored])
        columns[item] = np.column_stack([truth[tested], commonest, found])
    return Items(columns)


def _one_against_the_rest(ratings: pd.Series, width: float) -> dict[str, float]:
    """A rater's scores as a predictor of the mean of the clip's other raters."""
    clips = ratings.groupby(level=0)
    others = ((clips.transform("sum") - ratings) / (clips.transform("size") - 1)).dropna()
    truth, guess = others.to_numpy()[:, None], ratings[clips.transform("size") > 1].to_numpy()[:, None]
    levels = Levels((truth > truth.mean()).astype(float), truth.mean(), np.array(width))
    terms = np.concatenate([statistics("regression", truth, guess), levels.terms(truth, guess)], axis=1)
    return {name: float(values[0]) for name, values in per_label("regression", terms.sum(0)).items()}


def agreement_of(corpus: Corpus, rows: np.ndarray) -> dict[str, Any] | None:
    """The means over the labels and each label's own figures, if some of the rows have several raters."""
    if corpus.task.kind == "classes":
        return None if corpus.votes is None else vote_agreement(corpus.votes[rows], corpus.task.labels)
    traits = {}
    for label, width in zip(corpus.task.labels, _ranges(corpus), strict=True):
        if not (column := find_column(corpus.dataset.column_names, [f"{label}_ratings"])):
            return None
        lists = pd.Series(list(corpus.dataset[column]), dtype="string").iloc[rows]
        ratings = pd.to_numeric(lists.str.strip("[]").str.split(",").explode(), errors="coerce").dropna().astype(float)
        if not ratings.index.has_duplicates:
            return None
        rest = _one_against_the_rest(ratings, width) if corpus.task.kind == "regression" else {}
        traits[label] = rest | one_way_icc(ratings)
    means = pd.DataFrame(traits, dtype=float).mean(axis=1)
    return {name: None if np.isnan(mean) else mean for name, mean in means.items()} | {"per_label": traits}
