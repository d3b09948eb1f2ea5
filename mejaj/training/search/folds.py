"""The folds within a fold's training rows, which score its trials."""

import numpy as np

from mejaj.core.errors import DataError
from mejaj.datamodules.leaving_out import Sides, by_value, column_values, learnable
from mejaj.datamodules.splits import Fold, assign
from mejaj.training.plan import Plan


def _ways_to_divide(plan: Plan, fold: Fold) -> list[list[Sides]]:
    """Inner folds of each kind that may be possible, with those that are most like the outer split first."""
    corpus, split, count = plan.corpus, plan.split, plan.recipe.inner_folds

    def divide(rows: np.ndarray, parts: int) -> np.ndarray:
        return assign(corpus, rows, split.units, [1 / parts] * parts, plan.recipe.seed)

    ways = [] if fold.validation is None else [[(np.setdiff1d(fold.train, fold.validation), fold.validation)]]
    if split.column:
        values = column_values(corpus, split.column)[1]
        rows, groups = fold.train[values[fold.train] != ""], np.zeros(len(corpus), int)
        groups[rows] = np.unique(values[rows], return_inverse=True)[1] % count
        ways.append(list(by_value(groups, split.units, rows, count, divide)))
    # What the outer folds may not test, such as speakers that a fine-tuned model has heard, should not choose either.
    for rows in (np.intersect1d(fold.train, np.concatenate([own.test for own in split.folds])), fold.train):
        if len(set(split.units[rows])) > 1:
            parts = divide(rows, count)
            tests = (rows[parts == part] for part in np.unique(parts))
            ways.append([(fold.train[~np.isin(split.units[fold.train], split.units[own])], own) for own in tests])
    return ways


def inner_folds(plan: Plan, fold: Fold) -> list[Fold]:
    """Folds within a fold's training rows, which keep together what the outer ones do."""
    for way in _ways_to_divide(plan, fold):
        if folds := [Fold(train, kept) for train, test in way if len(kept := learnable(plan.corpus, train, test))]:
            return folds
    raise DataError("A search needs two speakers with the same classes in each training fold. Add speakers.")
