"""A table whose audio has been checked."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from mejaj.core.console import say
from mejaj.core.errors import AudioError, DataError, some
from mejaj.core.listening import Listening
from mejaj.core.schema import DataOptions
from mejaj.core.task import Task
from mejaj.datamodules.files.audio.decoding import Clip
from mejaj.datamodules.files.tables.cells import cell, numbers
from mejaj.datamodules.listening.speech import Span, stretches
from mejaj.datamodules.manifest.names import ALIASES
from mejaj.datamodules.manifest.scanning import BYTES_KEPT, Scan, scan, scan_text
from mejaj.datamodules.manifest.sources import Data
from mejaj.datamodules.manifest.table import Table, read_data
from mejaj.datamodules.ratings.labels import rating_columns
from mejaj.datamodules.ratings.raters import VOTES


def _column(table: Table, name: str) -> list:
    if name not in table.dataset.column_names:
        return [None] * len(table.dataset)
    return table.dataset.with_format("arrow")[:][name].to_pylist()


def _clips(table: Table) -> list[Clip]:
    rows = zip(*(_column(table, name) for name in ("audio", "start", "end", "channel")), strict=True)
    return [Clip(path, start, end, None if channel is None else int(channel)) for path, start, end, channel in rows]


@dataclass(frozen=True)
class Stretches:
    """A corpus's stretches in order: the `rows` that they are of, and their `spans` and lengths in `seconds`."""

    rows: np.ndarray
    spans: list[Span]
    seconds: np.ndarray

    @classmethod
    def of(cls, found: Sequence[Sequence[Span]]) -> "Stretches":
        """From each row's spans."""
        spans = [span for own in found for span in own]
        rows = np.repeat(np.arange(len(found)), [len(own) for own in found])
        return cls(rows, spans, np.array([end - start for start, end in spans]))

    def of_rows(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The number of each row's first stretch, and how many it has."""
        firsts = np.searchsorted(self.rows, rows)
        return firsts, np.searchsorted(self.rows, rows, "right") - firsts


@dataclass(frozen=True)
class Corpus(Table):
    """A `Table` with a `Scan` for each row. Until it has a `listening`, its clips are heard whole."""

    scans: list[Scan]
    listening: Listening | None = None

    def __len__(self) -> int:
        return len(self.scans)

    def column(self, name: str) -> np.ndarray | None:
        """A text column, or None unless every row has a value in it."""
        values = _column(self, name)
        return None if None in values else np.array(values, dtype=object)

    @cached_property
    def ids(self) -> list[str]:
        return _column(self, "id")

    @property
    def spoken(self) -> bool:
        """Whether the rows are audio; otherwise they are text."""
        return "audio" in self.dataset.column_names

    @cached_property
    def texts(self) -> list[str]:
        return [text or "" for text in _column(self, "text")]

    @cached_property
    def clips(self) -> list[Clip]:
        return _clips(self)

    @cached_property
    def stretches(self) -> Stretches:
        """What a model scores of each row. A clip in which nothing is found is heard whole."""
        return Stretches.of([own or [(0.0, scan.seconds)] for own, scan in zip(self.found, self.scans, strict=True)])

    @cached_property
    def found(self) -> list[list[Span]]:
        """The stretches that the corpus's `listening` finds in each row."""
        listening = None if self.listening is None or self.listening.sound == "music" else self.listening
        return [
            stretches(scan.activity, listening) if scan.activity and listening else [(0.0, scan.seconds)]
            for scan in self.scans
        ]

    @cached_property
    def targets(self) -> np.ndarray:
        """Class numbers `[rows]`, with -1 for a class that the task leaves out; or values `[rows, targets]`."""
        if self.task.kind == "classes":
            places = {label: place for place, label in enumerate(self.task.labels)}
            return np.array([places.get(label, -1) for label in _column(self, "label")], dtype=np.int64)
        return np.array([_column(self, label) for label in self.task.labels], dtype=np.float64).T

    @cached_property
    def votes(self) -> np.ndarray | None:
        """The raters' votes `[rows, classes]`, as counts or as shares; None if each clip has just a label."""
        if self.task.kind != "classes" or VOTES not in self.dataset.column_names:
            return None
        tallies = map(json.loads, _column(self, VOTES))
        return np.array([[own.get(label, 0) for label in self.task.labels] for own in tallies], dtype=np.float64)

    def numbers(self, name: str) -> np.ndarray | None:
        """A column as floats, with NaN for what is missing, or None if there is no such column."""
        if name not in self.dataset.column_names:
            return None
        return numbers(pd.Series(_column(self, name), dtype=object)).to_numpy()

    @cached_property
    def other_columns(self) -> dict[str, np.ndarray]:
        """The `numbers` in each column that is not a standard one."""
        names = [name for name in self.dataset.column_names if name not in (*ALIASES, VOTES)]
        return {name: np.array(self.numbers(name), np.float32) for name in names}

    def metadata(self) -> dict[str, list[str | None]]:
        """The text columns that describe the clips: not their input, speaker, targets or ratings."""
        names = self.dataset.column_names
        standard = {*ALIASES, *self.task.labels, *rating_columns(names), VOTES, "fold"} - {
            "group",
            "language",
            "channel",
        }
        standard |= {f"{label}_ratings" for label in self.task.labels}
        if self.task.kind != "classes":
            standard -= {"label"} - set(self.task.labels)
        kept = [name for name in names if name not in standard]
        return {name: list(map(cell, _column(self, name))) for name in kept}

    def select(self, rows: Sequence[int], labels: Sequence[str] | None = None) -> "Corpus":
        """Some of the rows, and of the labels if given."""
        task = Task(kind=self.task.kind, labels=tuple(labels)) if labels else self.task
        return replace(self, dataset=self.dataset.select(rows), scans=[self.scans[row] for row in rows], task=task)

    def reduced(self, rows: Sequence[int], note: str) -> "Corpus":
        """Some of the rows, without the classes that none of them has, and with a note that says why."""
        classes = self.task.kind == "classes"
        labels = [self.task.labels[label] for label in np.unique(self.targets[list(rows)])] if classes else None
        return replace(self.select(rows, labels), notes=(*self.notes, note))


def check_audio(table: Table, room: int = 0) -> tuple[Corpus, list[AudioError]]:
    """The rows whose audio can be used, and what is wrong with the others. `room` is that of `scan`."""
    if "audio" not in table.dataset.column_names:
        scans = list(map(scan_text, _column(table, "text"), _column(table, "id")))
        return Corpus(table.dataset, table.task, table.sources, scans, notes=table.notes), []
    results = scan(_clips(table), room)
    good = [row for row, result in enumerate(results) if isinstance(result, Scan)]
    dataset = table.dataset if len(good) == len(results) else table.dataset.select(good)
    scans = [result for result in results if isinstance(result, Scan)]
    corpus = Corpus(dataset, table.task, table.sources, scans, notes=table.notes)
    return corpus, [result for result in results if isinstance(result, AudioError)]


def load_corpus(
    data: Data | Sequence[Data],
    options: DataOptions | None = None,
    targets: Sequence[str] = (),
    prefer_text: bool = False,
) -> Corpus:
    """Read DATA and decode every clip once. Unusable files are an error unless `skip_unreadable` is set.

    Args:
        data: Class folders, a table, `hf:ORG/NAME`, a known corpus, a `datasets.Dataset`, or a list of these.
        options: A recipe's keys for data.
        targets: Columns to take as labels, if the data has them and `options` names none.
        prefer_text: Whether a table that has both text and audio gives only its text.

    Returns:
        The table with its `task`, and each clip's length and digest.

    Raises:
        DataError: The data cannot be read, or a file cannot be used.
    """
    corpus, faults = check_audio(read_data(data, options, targets, prefer_text), BYTES_KEPT)
    if faults:
        listed = f"{len(faults)} of {len(faults) + len(corpus)} clips cannot be used:\n{some(faults, 20, chr(10))}\n"
        if not (options and options.skip_unreadable and len(corpus)):
            raise DataError(listed + "Mend them, or add skip_unreadable=true to go on without them.")
        say(listed + "They are left out.")
        return corpus.reduced(range(len(corpus)), f"{len(faults)} unreadable or silent clip(s) were left out.")
    return corpus
