"""Tables as people save them: CSV, TSV, xlsx and JSON Lines."""

import csv
import io
import itertools
import json
import re
import zipfile
from collections import Counter
from contextlib import closing
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from mejaj.core.errors import DataError, some
from mejaj.core.files import read_text
from mejaj.core.task import canonical
from mejaj.datamodules.files.limits import check_cells, check_table_file

TABLE_SUFFIXES = (".csv", ".tsv", ".txt", ".xlsx", ".jsonl", ".ndjson")

UNNAMED = "(first column)"
"""The name of a first column that has none but holds more than row numbers."""

_Lines = list[tuple[int, list[Any]]]


def cell(value: Any) -> Any:
    """A cell as text without outer spaces, or None if it is empty. Lists and records stay as they are."""
    if not isinstance(value, str):
        if isinstance(value, list | np.ndarray):
            return list(value)
        if isinstance(value, dict):
            return value
        if pd.isna(value):
            return None
        value = str(int(value) if isinstance(value, float) and value.is_integer() else value)
    return str(value).strip().strip("\u200b\ufeff") or None


def numbers(column: pd.Series) -> pd.Series:
    """A column of cells as floats, with NaN for what is not a finite number.

    A comma is a decimal mark. Beside numbers with a decimal point, `1,234` could be either, and is not a number.
    """
    text = column.astype("string").str.normalize("NFKC").str.replace("\u2212", "-")
    if text.str.contains(".", regex=False).any():
        text = text.mask(text.str.fullmatch(r"-?[1-9]\d{0,2},\d{3}").fillna(False))
    text = text.str.replace(",", ".")
    return pd.to_numeric(text, errors="coerce").astype(float).replace([np.inf, -np.inf], np.nan)


def refuse_rows(name: str, bad: pd.Series, problem: str) -> None:
    """Raise if any row is marked, naming the rows."""
    if bad.any():
        raise DataError(f"{name}, row {some(list(bad.index[bad]))}: {problem}")


def _delimited(path: Path) -> _Lines:
    text = read_text(path)
    if declared := re.match(r"sep=(.)\n", text):
        text, delimiter = "\n" + text[declared.end() :], declared[1]
    else:
        # The true delimiter splits most lines, the header among them, into the same number of cells.
        def agreement(delimiter: str) -> tuple[int, int]:
            rows = itertools.islice(csv.reader(io.StringIO(text), delimiter=delimiter), 200)
            widths = Counter(len(row) for row in rows if len(row) > 1)
            return max(((count, width) for width, count in widths.items()), default=(0, 0))

        delimiter = max("\t;|,", key=agreement)
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
    return [(reader.line_num, row) for row in reader]


def _workbook(path: Path) -> dict[str, _Lines]:
    import openpyxl

    sheets = {}
    with closing(openpyxl.load_workbook(path, read_only=True, data_only=True, keep_links=False)) as book:
        for sheet in book.worksheets:
            sheet.reset_dimensions()  # The size that a file states is often wrong.
            lines, width = [], 0
            for number, row in enumerate(sheet.values, 1):
                if used := next((place for place in range(len(row), 0, -1) if row[place - 1] is not None), 0):
                    lines.append((number, list(row[:used])))
                    width = max(width, used)
                check_cells(number, used and number * width, path)
            if width > 1 and len(lines) > 1:
                sheets[sheet.title] = lines
    return sheets


def _records(path: Path) -> pd.DataFrame:
    records = {}
    for number, line in enumerate(read_text(path).split("\n"), 1):
        if line.strip():
            try:
                records[number] = dict(json.loads(line))
            except (ValueError, TypeError):
                raise DataError(f"{path}, line {number} is not one JSON object. Write one object a line.") from None
    check_cells(len(records), len(records) * len({key for record in records.values() for key in record}), path)
    return pd.DataFrame(list(records.values()), index=list(records), dtype=object)


def _below_header(lines: _Lines, path: Path) -> pd.DataFrame:
    """The rows below the first line that is as full as a typical one, so that titles above the header are passed."""
    filled = [(number, cells) for number, row in lines if any(cells := [cell(value) for value in row])]
    if not filled:
        return pd.DataFrame()
    counts = [sum(value is not None for value in cells) for _, cells in filled]
    indented = all(cells[0] is None for _, cells in filled[len(filled) // 2 :])
    typical = sorted(counts)[len(counts) // 2]
    # pandas and R leave the first name out, above the row numbers.
    first = next(
        place for place, (_, cells) in enumerate(filled) if counts[place] + (cells[0] is None) >= typical + indented
    )
    header = filled[first][1]
    rows = {number: cells for number, cells in filled[first + 1 :] if cells != header}
    for number, cells in rows.items():
        if any(cells[len(header) :]):
            raise DataError(
                f"{path}, row {number} has more cells than the header. Quote cells that hold the delimiter."
            )
    if header[0] is None and not all(str(cells[0] or 0).isdecimal() for cells in rows.values()):
        header = [UNNAMED, *header[1:]]
    named = [place for place, name in enumerate(header) if name]
    check_cells(len(rows), len(rows) * len(named), path)
    body = [[cells[place] if place < len(cells) else None for place in named] for cells in rows.values()]
    table = pd.DataFrame(body, index=list(rows), columns=[header[place] for place in named], dtype=object)
    table.attrs["header_row"] = filled[first][0]
    return table


def tidy(table: pd.DataFrame, name: object) -> pd.DataFrame:
    """A table whose cells went through `cell`, with distinct column names."""
    if table.empty:
        raise DataError(f"{name} has no rows. It needs a header and one row for each clip.")
    names = [str(column).strip() for column in table.columns]
    if twice := [column for column, count in Counter(map(canonical, names)).items() if count > 1]:
        raise DataError(f"{name} has more than one column named '{twice[0]}'. Rename one.")
    cells = {new: [cell(value) for value in table[old].tolist()] for new, old in zip(names, table.columns, strict=True)}
    tidied = pd.DataFrame(cells, index=table.index, dtype=object)
    tidied.attrs = table.attrs
    return tidied


def read_tables(path: Path) -> dict[str, pd.DataFrame]:
    """Like `read_table`, for each sheet of a workbook by name. Any other file has one table, named ""."""
    suffix = path.suffix.lower()
    try:
        if path.is_file():
            check_table_file(path)
        if suffix in (".jsonl", ".ndjson"):
            tables = {"": _records(path)}
        else:
            sheets = _workbook(path) if suffix == ".xlsx" else {"": _delimited(path)}
            tables = {name: _below_header(lines, path) for name, lines in (sheets or {"": []}).items()}
    except DataError:
        raise
    except (ValueError, KeyError, OSError, csv.Error, zipfile.BadZipFile) as error:
        raise DataError(f"{path} cannot be read as a {suffix} table ({error}). Save it again.") from None
    return {name: tidy(table, path) for name, table in tables.items()}


def read_table(path: Path) -> pd.DataFrame:
    """A table of text cells, indexed by the row numbers that the user sees."""
    tables = read_tables(path)
    if len(tables) > 1:
        raise DataError(f"{path} has tables on several sheets ({', '.join(tables)}). Save the one to use on its own.")
    return next(iter(tables.values()))
