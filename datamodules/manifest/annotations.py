"""Tables that a program wrote in a form of its own, turned into a row for each clip with plain labels."""

import ast
import json
from collections import Counter
from dataclasses import dataclass, replace
from typing import Any

import pandas as pd

from mejaj.core.errors import DataError
from mejaj.core.schema import DataOptions
from mejaj.datamodules.files.tables.cells import cell, refuse_rows
from mejaj.datamodules.manifest.names import ALIASES, find_column
from mejaj.datamodules.manifest.times import time_columns

_LONGEST_LITERAL = 100_000


@dataclass(frozen=True)
class Labelled:
    """A source's rows, and for each label column the name of its target. A `Counter` in a cell is raters' votes."""

    name: str
    rows: pd.DataFrame
    labels: dict[str, str]
    chosen: bool
    """Whether the user or a model named the labels, as opposed to their being found by a usual name."""
    scaled: bool = False
    """Whether the labels are known to be scores, even where they are whole numbers."""
    notes: tuple[str, ...] = ()


def _literal(value: Any) -> Any:
    """A list or record that a CSV file holds as JSON, or as pandas writes it. Other cells stay as they are."""
    if isinstance(value, str) and value.startswith(("[", "{")):
        for parse in (json.loads, ast.literal_eval)[: 1 + (len(value) < _LONGEST_LITERAL)]:
            try:
                return found if isinstance(found := parse(value), list | dict) else value
            except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
                continue
    return value


def _holds_record(value: Any) -> bool:
    if isinstance(value, str):
        return value.startswith(("{", "[{"))
    if isinstance(value, list):
        return any(isinstance(item, dict) for item in value)
    return isinstance(value, dict) and not isinstance(value, Counter)


def _fields(record: Any, place: str) -> dict[str, Any]:
    """A record's `label`, and its times under their own names."""
    if not isinstance(record, dict) and not _holds_record(record):
        return {"label": cell(record)}
    if isinstance(record, dict):
        record = record["value"] if isinstance(record.get("value"), dict) else record
        fields = {str(key): cell(value) for key, value in record.items()}
        key = find_column(fields, (*ALIASES["label"], "choices", "choice", "rating", "value"))
        if key and not _holds_record(label := fields.pop(key)):
            own = {name: value for name, value in fields.items() if name != "label" and isinstance(value, str)}
            return own | {"label": cell(label[0]) if isinstance(label, list) and len(label) == 1 else label}
    raise DataError(f"{place}: no label can be read from the record {str(record)[:80]}. Give one label in each cell.")


def annotated_rows(table: Labelled, options: DataOptions) -> Labelled:
    """A labelling tool's export, such as Label Studio's: each record in a label cell becomes a row, with its times."""
    if len(table.labels) != 1:
        return table
    (column,) = table.labels
    cells = list(map(_literal, table.rows[column].tolist()))
    if not any(map(_holds_record, cells)):
        return replace(table, rows=table.rows.assign(**{column: pd.Series(cells, table.rows.index, dtype=object)}))
    places, names, records = [], [], []
    for place, (row, value) in enumerate(zip(table.rows.index, cells, strict=True)):
        several = value if isinstance(value, list) and _holds_record(value) else [value or None]
        for number, record in enumerate(several, 1):
            places.append(place)
            names.append(f"{row} (record {number})" if len(several) > 1 else row)
            records.append(_fields(record, f"{table.name}, row {row}"))
    found, rows = pd.DataFrame(records, names, dtype=object), table.rows.iloc[places].set_axis(names)
    if times := list(time_columns(found, table.name).values()):
        if time_columns(rows, table.name):
            refuse_rows(table.name, found[times[0]].notna(), "both the row and its label have times. Keep one kind.")
        rows[times] = found[times]
    if len(rows) > len(table.rows) and (own_id := find_column(rows, ["id"])):
        del rows[own_id]
    return replace(table, rows=rows.assign(**{column: found["label"]}))
