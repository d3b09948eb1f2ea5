"""The one table that every corpus becomes."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

import datasets
import numpy as np
import pandas as pd

from mejaj.core.errors import DataError, some
from mejaj.core.schema import DataOptions
from mejaj.core.task import TRAITS, Task, TaskKind, canonical
from mejaj.datamodules.files.spreadsheets import cell, numbers, refuse_rows
from mejaj.datamodules.manifest.columns import standardize
from mejaj.datamodules.manifest.names import unify
from mejaj.datamodules.manifest.sources import Data, Source, read_sources

_MOST_NUMBERED_CLASSES = 20
_FLAGS = {"0": 0.0, "1": 1.0, "false": 0.0, "true": 1.0, "no": 0.0, "yes": 1.0}
_NOT_LABELS = {"na", "n/a", "#n/a", "nan", "null"}


@dataclass(frozen=True)
class Table:
    """Rows with standard columns, and what their labels mean.

    Classes are text in the column `label`. Each target of the other tasks is a numeric column of its own name.
    """

    dataset: datasets.Dataset
    task: Task
    sources: list[Source]
    notes: tuple[str, ...] = field(default=(), kw_only=True)
    """What a reader of the scores should know, such as that clips were left out."""


def _flags(column: pd.Series) -> pd.Series:
    return column.map(lambda value: _FLAGS.get(str(cell(value)).lower(), np.nan))


def _kind(labels: pd.DataFrame) -> TaskKind:
    if len(labels.columns) > 1:
        return "multilabel" if labels.apply(_flags).notna().all(axis=None) else "regression"
    column = labels.iloc[:, 0]
    if any(isinstance(value, list) for value in column):
        return "multilabel"
    values = numbers(column)
    # A stray word among numbers is a mistake to be named, not a reason to make a class of every number.
    numeric = values.notna().mean() > 0.5
    continuous = (values.dropna() % 1 != 0).any() or values.nunique() > _MOST_NUMBERED_CLASSES or column.name in TRAITS
    return "regression" if numeric and continuous else "classes"


def _label(rows: pd.DataFrame, columns: list[str], kind: TaskKind, name: str) -> Task:
    """Convert the label columns in place."""
    first = rows[columns[0]]
    if kind == "classes":
        if len(columns) > 1 or any(isinstance(value, list) for value in first):
            raise DataError("task=classes takes one label for each clip. Name one column with label=COLUMN.")
        rows["label"] = unify(first.map(cell))
        absent = rows["label"].map(canonical).isin(_NOT_LABELS)
        refuse_rows(name, absent, "the label stands for a missing value. Fill it in, or delete the row.")
        return Task(kind=kind, labels=tuple(sorted(set(rows["label"]), key=canonical)))
    if kind == "multilabel" and len(columns) == 1 and _flags(first).isna().any():
        lists = [value if isinstance(value, list) else value.replace(";", ",").split(",") for value in first]
        named = unify(pd.Series(lists).explode().map(cell))
        columns = sorted(set(named.dropna()), key=canonical)
        if taken := sorted(
            {"id", "audio", "text", "speaker", "group", "start", "end", "channel", "split"} & set(columns)
        ):
            raise DataError(f"The label '{taken[0]}' is also the name of a standard column. Rename the label.")
        for column in columns:
            rows[column] = (named == column).groupby(level=0).any().to_numpy(float)
        return Task(kind=kind, labels=tuple(columns))
    for column in columns:
        rows[column] = _flags(rows[column]) if kind == "multilabel" else numbers(rows[column])
        wanted = "0 or 1" if kind == "multilabel" else "a number"
        refuse_rows(name, rows[column].isna(), f"{column} must be {wanted}, since the task is {kind}. Correct it.")
    return Task(kind=kind, labels=tuple(columns))


def _merge(sources: list[Source], parts: list[pd.DataFrame]) -> pd.DataFrame:
    """One table. Speakers of the same name in users' own sources count as one person, which can never leak."""
    if len(parts) == 1:
        return parts[0]
    if len({"audio" in rows for rows in parts}) > 1:
        raise DataError("Some of the data is audio and some is text alone. Give data of one kind.")
    unnamed = [source.name for source, rows in zip(sources, parts, strict=True) if "speaker" not in rows]
    if 0 < len(unnamed) < len(parts):
        raise DataError(f"{some(unnamed)} names no speakers, but the other data does. Name them with speaker=.")
    for source, rows in zip(sources, parts, strict=True):
        rows["corpus"] = source.name
        for column in {"id", *(("speaker", "group") if source.corpus else ())} & set(rows):
            rows[column] = source.name + "/" + rows[column]
        rows.index = [f"{row} of {source.name}" for row in rows.index]
    return pd.concat(parts)


def _distinct_ids(ids: Sequence[str]) -> list[str]:
    """Several parts of one file share its path, so they are numbered: `call.wav#1`."""
    counts, seen = Counter(ids), Counter[str]()
    distinct = []
    for name in ids:
        seen[name] += 1
        distinct.append(f"{name}#{seen[name]}" if counts[name] > 1 else name)
    return distinct


def read_data(
    data: Data | Sequence[Data],
    options: DataOptions | None = None,
    targets: Sequence[str] = (),
    prefer_text: bool = False,
) -> Table:
    """Read one or several sources and merge them by label name. No audio is decoded.

    `targets` are columns to take as labels if the data has any of them and `options` names none. With
    `prefer_text`, a table that has both text and audio gives only its text.
    """
    options = options or DataOptions()
    sources = read_sources(data if isinstance(data, list | tuple) else [data])
    parts, labels = zip(*(standardize(source, options, targets, prefer_text) for source in sources), strict=True)
    if any(set(columns) != set(labels[0]) for columns in labels):
        found = [f"{source.name} has {some(columns)}" for source, columns in zip(sources, labels, strict=True)]
        raise DataError(f"The data's label columns differ: {'; '.join(found)}. Choose shared ones with label=.")
    rows = _merge(sources, list(parts))
    task = _label(rows, labels[0], options.task or _kind(rows[labels[0]]), some([source.name for source in sources]))
    for column in {"speaker", "group"} & set(rows):
        rows[column] = unify(rows[column].map(cell))
    rows["id"] = _distinct_ids(list(rows["id"]))
    numeric = {"start", "end", "channel", *(task.labels if task.kind != "classes" else ())}
    columns = {
        column: [None if pd.isna(value) else value for value in rows[column]]
        if column in numeric
        else [value if isinstance(value := cell(given), str) else None for given in rows[column]]
        for column in rows
        if column != "audio"
    }
    dataset = datasets.Dataset.from_dict(columns | ({"audio": list(rows["audio"])} if "audio" in rows else {}))
    unrated = sum(len(source.rows) for source in sources) - len(rows)
    notes = (f"{unrated} clip(s) were left out, since no rater scored one of their traits.",) if unrated else ()
    return Table(dataset, task, sources, notes=notes)
