"""Tables with several raters' labels in one row: a column for each class, a column for each rater, or a list."""

import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import replace

import numpy as np
import pandas as pd

from mejaj.core.errors import DataError, some
from mejaj.core.schema import DataOptions
from mejaj.core.task import canonical
from mejaj.datamodules.files.tables.cells import cell, numbers, refuse_rows
from mejaj.datamodules.manifest.annotations import Labelled
from mejaj.datamodules.manifest.layout import are_emotions_or_traits
from mejaj.datamodules.manifest.names import ALIASES, LISTENERS
from mejaj.datamodules.manifest.targets import missing_marks

_ONE_RATER = re.compile(rf"({'|'.join((*LISTENERS, *ALIASES['label'], 'vote', 'rating', 'r'))})([\W_]*\d+|[\W_]+[a-z])")
_COUNT_OF = re.compile(r"^(n[\W_]*)?(votes?|count|n|p)[\W_]+(for[\W_]+)?|[\W_]+(votes?|count)\W*$", re.IGNORECASE)
# Shares that were rounded to whole percents may miss their total by this much.
_ROUNDING = 0.03


def answered(cells: pd.DataFrame) -> pd.DataFrame:
    """Where a rater gave a label, and did not skip the clip."""
    return cells.notna() & ~cells.map(str).isin(missing_marks(cells.to_numpy().ravel()))


def _tallies(lists: Iterable[Iterable[object]]) -> list[Counter]:
    texts = [[str(text) for text in map(cell, own) if text is not None] for own in lists]
    marks = missing_marks(text for own in texts for text in own)
    return [Counter(text for text in own if text not in marks) for own in texts]


def _are_raters(columns: Iterable[str]) -> bool:
    return all(_ONE_RATER.fullmatch(canonical(column)) for column in columns)


def _class_of(column: str) -> str:
    return _COUNT_OF.sub("", column) or column


def _counts(table: Labelled, columns: list[str]) -> np.ndarray:
    """The votes `[rows, classes]`. Percentages become fractions, since they do not tell how many raters there were."""
    cells = table.rows[columns]
    values = cells.apply(numbers)
    for column in columns:
        wrong = cells[column].notna() & (cells[column] != "-") & ~(values[column] >= 0)
        refuse_rows(table.name, wrong, f"{column} must be a number of votes, or a share of them. Correct it.")
    counts = values.fillna(0).to_numpy()
    return counts / 100 if np.allclose(counts.sum(1), 100, rtol=_ROUNDING) else counts


def _class_columns(table: Labelled) -> list[str]:
    """The columns that are named after emotions, if they are votes beyond doubt."""
    names = {column: canonical(_class_of(column)) for column in table.rows}
    counted = [column for column, name in names.items() if name != canonical(column)]
    found = [
        column
        for column, name in names.items()
        if name.isalpha() and (name == "other" or are_emotions_or_traits({name}))
    ]
    if len(found) < 2:
        return []
    if set(found) <= set(counted):
        return [column for column in counted if not re.match(r"total|all|sum|n(um(ber)?)?\b", names[column])]
    totals = _counts(table, found).sum(1)
    if not (odd := table.rows.index[(abs(totals - np.median(totals)) > _ROUNDING) & (totals > 0)]).size:
        return found
    raise DataError(
        f"{table.name} has no label column, but has one for each emotion, with another sum in row {some(list(odd), 3)} "
        f"than in most. Add 'label={','.join(found)}', with task=classes if they count raters' votes, task=multilabel "
        "if they mark emotions, or task=regression if they are scores."
    )


def _as_votes(table: Labelled, columns: list[str], votes: list[Counter]) -> Labelled:
    cells = pd.Series(votes, table.rows.index, dtype=object)
    refuse_rows(table.name, ~cells.map(bool), "no rater gave a label. Fill it in, or delete the row.")
    name = "', '".join(columns)
    rows = table.rows.drop(columns=columns).assign(**{name: cells})
    return replace(table, rows=rows, labels={name: "label"}, chosen=False)


def _by_class(table: Labelled, columns: list[str]) -> Labelled:
    classes, counts = list(map(_class_of, columns)), _counts(table, columns).tolist()
    return _as_votes(table, columns, [+Counter(dict(zip(classes, own, strict=True))) for own in counts])


def _by_rater(table: Labelled, columns: list[str]) -> Labelled:
    return _as_votes(table, columns, _tallies(table.rows[columns].to_numpy()))


def _hold_words(rows: pd.DataFrame) -> bool:
    """Whether most of the cells are neither numbers nor yes and no."""
    cells = pd.Series(rows.to_numpy()[answered(rows).to_numpy()], dtype=object).map(str)
    return bool((numbers(cells).isna() & ~cells.str.fullmatch("(?i)yes|no|true|false")).mean() > 0.5)


def voted_rows(table: Labelled, options: DataOptions) -> Labelled:
    """With a `Counter` of each row's labels, if the rows hold several raters'. Any other table stays as it is."""
    columns = list(table.labels)
    if not columns:
        if len(raters := [column for column in table.rows if _are_raters([column])]) > 1:
            return _by_rater(table, raters)
        return (
            _by_class(table, found) if options.task in (None, "classes") and (found := _class_columns(table)) else table
        )
    if options.task not in (None, "classes"):
        return table
    if len(columns) == 1:
        # A list of several labels that apply would not name one of them twice.
        lists = [value if isinstance(value, list) else [value] for value in table.rows[columns[0]].tolist()]
        repeats = np.mean([len(own) > 1 and len(set(map(str, own))) < len(own) for own in lists])
        return _as_votes(table, columns, _tallies(lists)) if repeats > (0 if options.task else 0.5) else table
    if not table.chosen:
        return table
    if _hold_words(table.rows[columns]) or (options.task and _are_raters(columns)):
        return _by_rater(table, columns)
    return _by_class(table, columns) if options.task else table
