"""The kind of task that label columns pose, and their cells as its targets."""

import re
from collections.abc import Iterable

import numpy as np
import pandas as pd

from mejaj.core.errors import DataError, some
from mejaj.core.task import TRAITS, Task, TaskKind, canonical
from mejaj.datamodules.files.tables.cells import cell, is_missing, numbers, parse_number, refuse_rows
from mejaj.datamodules.manifest.names import ALIASES, DIMENSIONS, find_column, unify

_MOST_NUMBERED_CLASSES = 20
_FLAGS = {"0": 0.0, "1": 1.0, "false": 0.0, "true": 1.0, "no": 0.0, "yes": 1.0}
_CLASS_NAME = re.compile(r"class|categor|\b(id|code|genre|speaker)\b")
_SCALE_NAME = re.compile(rf"{'|'.join((*DIMENSIONS, *TRAITS))}|intensity|severity|score|rating|\b(age|mean|mos)\b")
_RESERVED = {"id", "audio", "text", "speaker", "group", "start", "end", "channel", "split"}


def _flags(column: pd.Series) -> pd.Series:
    values = numbers(column)
    words = column.map(lambda value: _FLAGS.get(str(cell(value)).lower(), np.nan)).astype(float)
    return words.fillna(values.where(values.isin([0, 1])))


def _whole_numbers(values: pd.Series, column: str, name: str) -> TaskKind:
    """Whether whole numbers name classes or are points on a scale, which the column's name must say."""
    words, count = " ".join(re.findall("[a-z]+", re.sub("(?<=[a-z])(?=[A-Z])", " ", column).lower())), values.nunique()
    if _CLASS_NAME.search(words) or count <= 2:
        return "classes"
    if _SCALE_NAME.search(words):
        return "regression"
    counted = values.min() in (0, 1) and values.max() - values.min() + 1 == count
    if re.search(r"label|\bemo", words) and (count <= _MOST_NUMBERED_CLASSES or counted):
        return "classes"
    raise DataError(
        f"{name}: '{column}' holds {count} whole numbers from {values.min():g} to {values.max():g}, which may name "
        "classes or be points on a scale. Add task=classes or task=regression."
    )


def task_kind(labels: pd.DataFrame, column: str, name: str, scaled: bool) -> TaskKind:
    """The task of some label columns, the first of which its source calls `column`. `scaled` numbers are scores."""
    if len(labels.columns) > 1:
        return "multilabel" if labels.apply(_flags).notna().all(axis=None) else "regression"
    cells = labels.iloc[:, 0]
    if any(isinstance(value, list) for value in cells):
        return "multilabel"
    # A stray word among numbers is a mistake to be named, not a reason to make a class of every number.
    if (values := numbers(cells).dropna()).size <= len(cells) / 2:
        return "classes"
    if scaled or (values % 1 != 0).any() or any(find_column([column], ALIASES[trait]) for trait in TRAITS):
        return "regression"
    return _whole_numbers(values, column, name)


def missing_marks(labels: Iterable[object]) -> set[str]:
    """Those of some labels that stand for no label. Beside `+`, `-` is one."""
    texts = {value for value in labels if isinstance(value, str)}
    return {text for text in texts if is_missing(text) and not (text == "-" and "+" in texts)}


def _refuse_missing(cells: pd.Series, name: str) -> None:
    refuse_rows(name, cells.isna(), f"{cells.name} is empty. Fill it in, or delete the row.")
    marks = sorted(missing_marks(cells.tolist()))
    problem = f"no label, since {some([repr(mark) for mark in marks])} stands for a missing value."
    refuse_rows(name, cells.map(str).isin(marks), f"{problem} Fill it in, or delete the row.")


def _classes(cells: pd.Series) -> pd.Series:
    """One spelling for each class. Among labels, unlike among speakers, `01` is always `1`."""
    names = cells.map(cell)
    values = {text: parse_number(text) for text in set(names) if re.search(r"\d[eE]", text)}
    names = names.replace({text: cell(value) for text, value in values.items() if value in range(100)})
    return unify(names, files=names)


def to_targets(rows: pd.DataFrame, columns: list[str], kind: TaskKind, name: str) -> Task:
    """Convert the label columns in place."""
    first = rows[columns[0]]
    for column in columns:
        _refuse_missing(rows[column], name)
    if kind == "classes":
        if len(columns) > 1 or any(isinstance(value, list) for value in first):
            raise DataError("task=classes takes one label for each clip. Name one column with label=COLUMN.")
        rows["label"] = _classes(first)
        return Task(kind=kind, labels=tuple(sorted(set(rows["label"]), key=canonical)))
    if kind == "multilabel" and len(columns) == 1 and _flags(first).isna().any():
        lists = [value if isinstance(value, list) else str(value).replace(";", ",").split(",") for value in first]
        named = unify(pd.Series(lists).explode().map(cell).map(str, na_action="ignore"))
        if not (columns := sorted(set(named.dropna()), key=canonical)):
            raise DataError(f"{name}: every list of labels is empty. Fill them in.")
        if taken := sorted(_RESERVED & set(columns)):
            raise DataError(f"The label '{taken[0]}' is also the name of a standard column. Rename the label.")
        for column in columns:
            rows[column] = (named == column).groupby(level=0).any().to_numpy(float)
        return Task(kind=kind, labels=tuple(columns))
    for column in columns:
        rows[column] = _flags(rows[column]) if kind == "multilabel" else numbers(rows[column])
        wanted = "0 or 1" if kind == "multilabel" else "a number"
        refuse_rows(name, rows[column].isna(), f"{column} must be {wanted}, since the task is {kind}. Correct it.")
    return Task(kind=kind, labels=tuple(columns))
