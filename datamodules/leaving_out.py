"""Leaving out one corpus, language or other value of a column at a time, with no speaker on both sides."""

import math
from collections.abc import Callable, Iterator

import numpy as np
import pandas as pd

from mejaj.core.errors import DataError, some
from mejaj.core.schema import SPLITS
from mejaj.datamodules.manifest.corpus import Corpus
from mejaj.datamodules.manifest.names import find_column, unify

_MOST_VALUES = 100

Sides = tuple[np.ndarray, np.ndarray]
"""A fold's training rows and test rows."""


def column_values(corpus: Corpus, name: str) -> tuple[str, np.ndarray]:
    """The metadata column that `split=` names, and each row's value in it, or "" where it has none."""
    columns = corpus.metadata()
    if not (column := find_column(columns, [name])):
        advice = (
            "Give --data once for each corpus" if name == "corpus" else f"Choose from: {some([*SPLITS, *columns], 40)}"
        )
        raise DataError(f"split={name} is neither a split nor a column of the data's metadata. {advice}.")
    values = unify(pd.Series(columns[column], dtype=object).map(str, na_action="ignore")).astype(object)
    if not 2 <= values.nunique() <= _MOST_VALUES:
        raise DataError(
            f"split={name} leaves out one value at a time, and takes 2 to {_MOST_VALUES} of them. "
            f"The data has {values.nunique()}: {some(sorted(set(values.dropna())), 5)}."
        )
    return column, values.fillna("").to_numpy(dtype=object)


def by_value(
    values: np.ndarray, units: np.ndarray, rows: np.ndarray, most: int, divide: Callable[[np.ndarray, int], np.ndarray]
) -> Iterator[Sides]:
    """For each value among `rows`, the folds that test it. None trains on that value, or on a unit that it tests.

    Where many of a value's speakers have other values too, little would be left to train on. So `divide` puts the
    value's rows into up to `most` parts, enough that each gives up about 1 / `most` of the training rows.
    """
    for value in np.unique(values[rows]):
        own, others = rows[values[rows] == value], rows[values[rows] != value]
        count = math.ceil(np.isin(units[others], units[own]).sum() * most / max(len(others), 1))
        parts = divide(own, count) if count > 1 else np.zeros(len(own))
        for test in (own[parts == part] for part in np.unique(parts)):
            yield others[~np.isin(units[others], units[test])], test


def learnable(corpus: Corpus, train: np.ndarray, test: np.ndarray) -> np.ndarray:
    """The test rows whose class can be learned from the training rows, which takes a second class."""
    if corpus.task.kind != "classes":
        return test if len(train) else test[:0]
    known = np.unique(corpus.targets[train])
    return test[np.isin(corpus.targets[test], known) & (len(known) > 1)]


def class_notes(corpus: Corpus, column: str, values: np.ndarray, folds: list[Sides]) -> Iterator[str]:
    """Which classes are not scored, and which values lack some."""
    labels = np.array(corpus.task.labels)
    lost = np.concatenate([np.setdiff1d(test, learnable(corpus, train, test)) for train, test in folds])
    if len(lost):
        named = f" of {some(labels[np.unique(corpus.targets[lost])])}" if corpus.task.kind == "classes" else ""
        yield f"{len(lost)} clip(s){named} are not scored, since no other {column} and speaker can teach their label."
    if corpus.task.kind != "classes":
        return
    sets = [set(corpus.targets[values == value]) for value in set(values) - {""}]
    if len(shared := sorted(set.intersection(*sets))) < len(labels):
        advice = f" To make them alike, add classes={','.join(labels[shared])}." * (len(shared) > 1)
        yield (
            f"Not every {column} has every class. Each is scored on its own classes, and an answer that it lacks is "
            f"an error, so their scores do not compare.{advice}"
        )
