"""The metadata columns that scores are also given by."""

import numpy as np
import pandas as pd

from mejaj.datamodules.files.tables.cells import numbers
from mejaj.datamodules.manifest.corpus import Corpus
from mejaj.datamodules.manifest.names import unify

_MOST_GROUPS = 100
_MOST_NUMBERS = 12


def _quarters(values: pd.Series) -> pd.Series:
    parts = values.groupby(pd.qcut(values, 4, labels=False, duplicates="drop"))
    names = {part: f"Q{int(part) + 1}: {own.min():g} to {own.max():g}" for part, own in parts}
    return parts.ngroup().map(dict(enumerate(names.values())))


def groups_of(corpus: Corpus, rows: np.ndarray) -> dict[str, np.ndarray]:
    """The rows' values in each column that divides them into 2 to 100 groups of two clips or more on average.

    A column of many different numbers, such as ages, is cut at its quartiles.
    """
    groups = {}
    for name, cells in corpus.metadata().items():
        column = pd.Series(cells, dtype=object).iloc[rows].reset_index(drop=True)
        if (
            column.nunique() > _MOST_NUMBERS
            and name != "group"
            and (values := numbers(column)).count() == column.count()
        ):
            column = _quarters(values)
        if column.nunique() > 2 * _MOST_GROUPS:
            continue
        column = unify(column).astype(object).fillna("(not given)")
        if 1 < column.nunique() <= min(_MOST_GROUPS, len(set(rows)) / 2):
            groups[name] = column.to_numpy(dtype=object)
    return groups
