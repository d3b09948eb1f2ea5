"""The one reader of tables as people save them: CSV, TSV, workbooks and JSON Lines."""

import csv
import json
import re
import zipfile
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pandas as pd
import python_calamine as calamine

from mejaj.core.errors import DataError, some
from mejaj.core.files import read_text
from mejaj.core.task import canonical
from mejaj.datamodules.files.limits import check_cells, check_table_file, too_many_cells
from mejaj.datamodules.files.tables.cells import cell, numbers
from mejaj.datamodules.files.tables.delimited import delimited_rows

_WORKBOOKS = (".xlsx", ".xlsm", ".xls", ".ods")
_RECORDS = (".jsonl", ".ndjson")
TABLE_SUFFIXES = (".csv", ".tsv", ".txt", *_WORKBOOKS, *_RECORDS)

UNNAMED = "(first column)"
"""The name of a first column that has none but holds more than row numbers."""

_TOTAL = re.compile(r"((grand )?totals?|sum|mean|average):?")
_Rows = Sequence[Sequence[Any]]


def _workbook(path: Path) -> dict[str, _Rows]:
    """The sheets that hold a table, without the hidden ones if any other does."""
    sheets: dict[str, _Rows] = {}
    with path.open("rb") as file, calamine.load_workbook(file) as book:
        shown = {about.name for about in book.sheets_metadata if about.visible == calamine.SheetVisibleEnum.Visible}
        for name in book.sheet_names:
            sheet = book.get_sheet_by_name(name, load_merged_cells=False)
            if sheet.end and sheet.width > 1 and sheet.height > 1:
                check_cells(sheet.end[0] + 1, (sheet.end[0] + 1) * (sheet.end[1] + 1), path)
                rows = sheet.to_python(skip_empty_area=False, preserve_errors=True)
                sheets[name] = [[v.value if isinstance(v, calamine.CellError) else v for v in row] for row in rows]
    return {name: rows for name, rows in sheets.items() if name in shown} or sheets


def _records(path: Path) -> pd.DataFrame:
    records = {}
    for number, line in enumerate(read_text(path).split("\n"), 1):
        if line.strip():
            try:
                records[number] = {**json.loads(line)}
                if "\\ud" in line.lower():
                    json.dumps(records[number], ensure_ascii=False).encode()  # Half a surrogate pair raises.
            except (ValueError, TypeError, RecursionError):
                raise DataError(f"{path}, line {number} is not one JSON object. Write one object a line.") from None
    check_cells(len(records), len(records) * len({key for record in records.values() for key in record}), path)
    return tidy(pd.DataFrame(list(records.values()), index=list(records), dtype=object), path)


def _check_names(names: Sequence[str], rows: int, name: object) -> None:
    if not (names and rows):
        raise DataError(f"{name} has no rows. It needs a header and one row for each clip.")
    if twice := [column for column, count in Counter(map(canonical, names)).items() if count > 1]:
        raise DataError(f"{name} has more than one column named '{twice[0]}'. Rename one.")


def _header_place(filled: list[list[Any]]) -> int:
    """The first row that is as full as a typical one, so that titles above the header are passed."""
    counts = [len(cells) - cells.count(None) for cells in filled]
    indented = all(cells[0] is None for cells in filled[len(filled) // 2 :])
    typical = sorted(counts)[len(counts) // 2]
    # pandas and R leave the first name out, above the row numbers.
    full = (place for place, cells in enumerate(filled) if counts[place] + (cells[0] is None) >= typical + indented)
    return next(full, 0)


def _qualtrics_rows(below: list[list[Any]]) -> int:
    """How many rows Qualtrics has put below the header: one of the questions' wording, and one of import ids."""
    ids = [any(str(text).startswith('{"ImportId"') for text in cells) for cells in below[:2]]
    worded = any(re.fullmatch(r"Response ?ID|Start ?Date", str(text)) for cells in below[:1] for text in cells)
    return ids.index(True) + 1 if any(ids) else int(worded)


def _is_total(rows: list[list[Any]]) -> bool:
    """Whether the last row is named like a total, and holds the sum or the mean of a column."""
    *above, last = rows
    if not above or not _TOTAL.fullmatch(canonical(next(filter(None, last)))):
        return False
    for place, total in enumerate(numbers(pd.Series(last, dtype=object))):
        values = numbers(pd.Series([row[place] for row in above if place < len(row)], dtype=object))
        if values.any() and min(abs(values.sum() - total), abs(values.mean() - total)) < 0.051:
            return True
    return False


def _below_header(lines: _Rows, path: Path) -> pd.DataFrame:
    filled = {number: cells for number, row in enumerate(lines, 1) if any(cells := list(map(cell, row)))}
    places, body = list(filled), list(filled.values())
    first = _header_place(body) if body else 0
    header, extra = body[first] if body else [None], _qualtrics_rows(body[first + 1 : first + 3])
    rows = {number: filled[number] for number in places[first + 1 + extra :] if filled[number] != header}
    if rows and ("".join(filter(None, body[-1])) == "```" or _is_total(list(rows.values()))):
        rows.popitem()
    for number, cells in rows.items():
        if len(cells) > len(header) and any(cells[len(header) :]):
            raise DataError(
                f"{path}, row {number} has more cells than the header. Quote cells that hold the delimiter."
            )
    if header[0] is None and not all(str(cells[0] or 0).isdecimal() for cells in rows.values()):
        header = [UNNAMED, *header[1:]]
    named = {place: name for place, name in enumerate(header) if name}
    check_cells(len(rows), len(rows) * len(named), path)
    _check_names(list(named.values()), len(rows), path)
    columns = {
        name: [row[place] if place < len(row) else None for row in rows.values()] for place, name in named.items()
    }
    table = pd.DataFrame(columns, index=list(rows), dtype=object)
    table.attrs["header_row"] = places[first]
    if extra:
        table.attrs["wording"] = {name: text for name, text in zip(header, body[first + 1], strict=False) if text}
    return table


def tidy(table: pd.DataFrame, name: object) -> pd.DataFrame:
    """A table whose cells went through `cell`, with distinct column names."""
    names = [str(cell(column)) for column in table.columns]
    _check_names(names, len(table), name)
    cells = {new: list(map(cell, table[old].tolist())) for new, old in zip(names, table.columns, strict=True)}
    return pd.DataFrame(cells, index=table.index, dtype=object)


def read_tables(path: Path) -> dict[str, pd.DataFrame]:
    """Like `read_table`, for each sheet of a workbook by name. Any other file has one table, named ""."""
    suffix = path.suffix.lower()
    try:
        if path.is_file():
            check_table_file(path, suffix in _WORKBOOKS)
        if suffix in _RECORDS:
            return {"": _records(path)}
        sheets = _workbook(path) if suffix in _WORKBOOKS else {"": delimited_rows(read_text(path), path)}
    except DataError:
        raise
    except (ValueError, OSError, csv.Error, zipfile.BadZipFile, calamine.CalamineError) as error:
        if "limit exceeded" in str(error):
            raise too_many_cells(path) from None
        raise DataError(f"{path} cannot be read as a {suffix} table ({error}). Save it again.") from None
    return {name: _below_header(lines, path) for name, lines in (sheets or {"": []}).items()}


def read_table(path: Path) -> pd.DataFrame:
    """A table of text cells, indexed by the row numbers that the user sees.

    Its `attrs` hold the `header_row`, and each column's `wording` if a survey tool wrote it in a second header.
    """
    tables = read_tables(path)
    if len(tables) > 1:
        raise DataError(f"{path} has tables on several sheets ({', '.join(tables)}). Save the one to use on its own.")
    return next(iter(tables.values()))


def read_columns(path: Path, columns: Sequence[str]) -> pd.DataFrame:
    """Some columns of a table that came with a corpus, whatever their case."""
    names = {canonical(column): column for column in columns}
    table = read_table(path).rename(columns=lambda column: names.get(canonical(column), column))
    if missing := [column for column in columns if column not in table]:
        raise DataError(f"{path} lacks the columns {some(missing)}. Restore it from the corpus.")
    return table[list(columns)]
