"""Choosing rows by their metadata, and renaming and choosing labels."""

from collections import Counter
from collections.abc import Iterable, Mapping

import numpy as np
import pandas as pd

from mejaj.core.errors import DataError, some
from mejaj.core.schema import DataOptions
from mejaj.core.subsets import Condition
from mejaj.core.task import Task, canonical
from mejaj.datamodules.files.tables.cells import cell, numbers, parse_number
from mejaj.datamodules.manifest.names import ALIASES, find_column


def column_named(columns: Iterable[str], name: str) -> str | None:
    """A column by the name that it has now, or by the one that it had in its source, such as `Subject`."""
    standard = [own for own, aliases in ALIASES.items() if find_column([name], aliases)]
    return find_column(columns, [name, *standard])


def _texts(cells: pd.Series) -> pd.Series:
    return cells.map(cell).map(str, na_action="ignore")


def _spellings(name: str, known: Iterable[str], key: str, what: str) -> list[str]:
    """The known names that a user means by one. `3` means `03`, unless there is a `3`."""
    known, number = sorted(set(known)), parse_number(name)
    found = [own for own in known if canonical(own) == canonical(name)]
    if not (found := found or [own for own in known if number is not None and parse_number(own) == number]):
        raise DataError(f"{key}: the data has no {what} '{name}'. It has {some(known, 30)}.")
    return found


def _meets(cells: pd.Series, condition: Condition, column: str) -> np.ndarray:
    def among(names: list[str]) -> np.ndarray:
        known = set(cells.dropna())
        return cells.isin([own for name in names for own in _spellings(name, known, "where", column)]).to_numpy()

    met = among(condition.include) if condition.include else np.ones(len(cells), bool)
    met = met & ~among(condition.exclude or [])
    if condition.low is None and condition.high is None:
        return met
    if (values := numbers(cells)).isna().all():
        raise DataError(f"where: low and high need numbers, and {column} holds {some(sorted(set(cells.dropna())))}.")
    low, high = (
        -np.inf if condition.low is None else condition.low,
        np.inf if condition.high is None else condition.high,
    )
    return met & values.between(low, high).to_numpy()


def choose_rows(rows: pd.DataFrame, where: Mapping[str, Condition]) -> tuple[pd.DataFrame, list[str]]:
    """The rows that meet every condition, and a note. It names no value, since speakers' names must stay off cards."""
    kept = np.ones(len(rows), bool)
    for name, condition in where.items():
        if not (column := column_named(rows, name)):
            raise DataError(f"where: the data has no column '{name}'. Its columns are {some(list(rows), 30)}.")
        kept &= _meets(_texts(rows[column]), condition, column)
        if not kept.any():
            raise DataError(f"where: no row is left after the condition on {name}. Loosen it.")
    if kept.all():
        return rows, []
    chosen, total = rows["id"][kept].nunique(), rows["id"].nunique()
    return rows[kept].copy(), [f"{chosen} of {total} clips were chosen by {some(list(where))}."]


def _new_names(labels: Iterable[str], options: DataOptions) -> dict[str, str]:
    """The name of each label that is kept. All are renamed at once, so two can swap, and then `classes` chooses."""
    names = {label: label for label in labels}
    for old, new in (options.rename or {}).items():
        names |= dict.fromkeys(_spellings(old, names, "rename", "label"), new.strip())
    if options.classes is None:
        return names
    kept = {own for name in options.classes for own in _spellings(name, names.values(), "classes", "label")}
    return {old: new for old, new in names.items() if new in kept}


def _notes(names: dict[str, str], left_out: list[str]) -> list[str]:
    renamed = [f"{old} to {new}" for old, new in sorted(names.items()) if old != new]
    found = {"Renamed": renamed, "Left out on request": sorted(left_out)}
    return [f"{what}: {some(items, 50)}." for what, items in found.items() if items]


def choose_classes(rows: pd.DataFrame, column: str, options: DataOptions) -> tuple[pd.DataFrame, list[str]]:
    """The rows of the chosen classes, under their new names, and notes."""
    if not (options.rename or options.classes):
        return rows, []
    cells = _texts(rows[column])
    names = _new_names(set(cells.dropna()), options)
    kept = (cells.isin(list(names)) | (cells.isna() & (options.classes is None))).to_numpy()
    counts = Counter(cells[~kept].fillna("no label"))
    notes = _notes(names, [f"{label} ({count} clips)" for label, count in counts.items()])
    return rows.assign(**{column: cells.map(names)})[kept].copy(), notes


def choose_targets(rows: pd.DataFrame, task: Task, options: DataOptions) -> tuple[Task, list[str]]:
    """Rename and choose the labels that have a column each, in place. A merged label is there if any part is."""
    names, parts = _new_names(task.labels, options), dict[str, list[str]]()
    spelling = {canonical(new): new for new in names.values()}
    for old, new in names.items():
        parts.setdefault(spelling[canonical(new)], []).append(old)
    for new, olds in parts.items():
        if len(olds) > 1 and task.kind == "regression":
            raise DataError(f"rename: {some(olds)} cannot be one target. Give each a name of its own.")
        if new in rows and new not in task.labels:
            raise DataError(f"rename: the data has another column called '{new}'. Choose a different name.")
    merged = {new: rows[olds].max(axis=1) for new, olds in parts.items() if olds != [new]}
    for old in set(task.labels) - set(parts):
        del rows[old]
    for new, values in merged.items():
        rows[new] = values
    return Task(kind=task.kind, labels=tuple(parts)), _notes(names, [old for old in task.labels if old not in names])
