"""The one table that every corpus becomes."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

import datasets
import numpy as np
import pandas as pd
import pyarrow as pa

from mejaj.core.console import say
from mejaj.core.errors import DataError, some
from mejaj.core.schema import DataOptions
from mejaj.core.task import Task, canonical
from mejaj.datamodules.files.tables.cells import cell
from mejaj.datamodules.manifest.columns import Reading, standardize
from mejaj.datamodules.manifest.names import unify
from mejaj.datamodules.manifest.sources import Data, Source, read_sources
from mejaj.datamodules.manifest.subsets import choose_classes, choose_rows, choose_targets, column_named
from mejaj.datamodules.manifest.targets import task_kind, to_targets
from mejaj.datamodules.ratings.raters import pool_classes, pool_targets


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

    def names(self, column: str) -> np.ndarray | None:
        """A text column with "" where it is not known, such as a clip's speaker; or None if no row has a value."""
        if column not in self.dataset.column_names:
            return None
        values = self.dataset.with_format("arrow")[:][column].to_pylist()
        return np.array([value or "" for value in values], dtype=object) if any(values) else None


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
            rows[column] = rows[column].map(lambda name, own=source.name: f"{own}/{name}", na_action="ignore")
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


def _task(rows: pd.DataFrame, readings: list[Reading], options: DataOptions) -> tuple[pd.DataFrame, Task, list[str]]:
    """The merged rows that have the chosen labels, with those as targets; their task; and notes on the choice."""
    tables = [reading.table for reading in readings]
    labels, name = list(tables[0].labels.values()), some([table.name for table in tables])
    if any(set(table.labels.values()) != set(labels) for table in tables):
        found = [f"{table.name} has {some(list(table.labels.values()))}" for table in tables]
        raise DataError(f"The data's label columns differ: {'; '.join(found)}. Choose shared ones with label=.")
    kind = options.task or task_kind(rows[labels], next(iter(tables[0].labels)), name, tables[0].scaled)
    rated = any(reading.rated for reading in readings)
    if rated and (own := [key for key in options.where or () if column_named(labels, key)]):
        raise DataError(f"where.{own[0]} would choose among the raters' answers, not among the clips. Use classes=.")
    if kind != "classes":
        task, notes = choose_targets(rows, to_targets(rows, labels, kind, name), options)
        rows, on_raters = pool_targets(rows, task, name) if rated else (rows, [])
        return rows, task, notes + on_raters
    notes = []
    if rated:  # Votes are renamed before they are counted, and clips are then chosen by their majority.
        rows, notes = choose_classes(rows, labels[0], options.model_copy(update={"classes": None}))
        to_targets(rows, labels, kind, name)
        rows, on_raters = pool_classes(rows, name)
        labels, notes, options = ["label"], notes + on_raters, options.model_copy(update={"rename": None})
    rows, on_classes = choose_classes(rows, labels[0], options)
    return rows, to_targets(rows, labels, kind, name), notes + on_classes


def _dataset(rows: pd.DataFrame, task: Task) -> datasets.Dataset:
    numeric = {"start", "end", "channel", *(task.labels if task.kind != "classes" else ())}
    columns = {
        column: pa.array(rows[column], pa.float64(), from_pandas=True)
        if column in numeric
        else pa.array([text if isinstance(text := cell(own), str) else None for own in rows[column].tolist()], "string")
        for column in rows
        if column != "audio"
    }
    audio = {"audio": pa.array(rows["audio"].tolist(), "string")} if "audio" in rows else {}
    return datasets.Dataset(pa.table(columns | audio))


def read_data(
    data: Data | Sequence[Data],
    options: DataOptions | None = None,
    targets: Sequence[str] = (),
    prefer_text: bool = False,
) -> Table:
    """Read one or several sources, say how they were read, and merge them by label name. The audio is not checked.

    `targets` are columns to take as labels if the data has any of them and `options` names none. With
    `prefer_text`, a table that has both text and audio gives only its text.

    Args:
        data: Class folders, a table, `hf:ORG/NAME`, a known corpus, a `datasets.Dataset`, or a list of these.
        options: A recipe's keys for data.

    Returns:
        The rows as a `dataset` with standard columns, and their `task`.

    Raises:
        DataError: The data cannot be read, or its labels cannot be found.
    """
    options = options or DataOptions()
    sources = read_sources(data if isinstance(data, list | tuple) else [data])
    wanted = set(map(canonical, targets))
    targets = [*targets, *(old for old, new in (options.rename or {}).items() if canonical(new) in wanted)]
    readings = [standardize(source, options, targets, prefer_text) for source in sources]
    say(*(line for reading in readings for line in reading.lines()))
    rows = _merge(sources, [reading.rows for reading in readings])
    files = pd.Series(np.repeat(range(len(readings)), [len(reading.rows) for reading in readings]))
    for column in {"speaker", "group"} & set(rows):
        rows[column] = unify(rows[column].map(cell).map(str, na_action="ignore"), files)
    firsts = rows["id"].notna().to_numpy()  # The others are further raters' labels of the same clip.
    rows["id"] = np.array(_distinct_ids(rows["id"][firsts].tolist()), object)[firsts.cumsum() - 1]
    rows, on_rows = choose_rows(rows, options.where or {})
    rows, task, on_labels = _task(rows, readings, options)
    say(*on_rows, *on_labels, f"Task: {task.kind} ({some(task.labels)})")
    notes = [*(note for reading in readings for note in reading.table.notes), *on_rows, *on_labels]
    if "speaker" in rows and (unknown := rows["speaker"].isna().sum()):
        notes.append(f"{unknown} clip(s) have no known speaker, so folds by speaker neither train on nor test them.")
    return Table(_dataset(rows, task), task, sources, notes=tuple(notes))
