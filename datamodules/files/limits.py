"""The sample rates, tables and archives that are read. Each check needs little memory, whatever it is given."""

import zipfile
from collections import Counter
from pathlib import Path

from mejaj.core.errors import AudioError, DataError

RATES = range(1000, 768_001)
MOST_TABLE_BYTES = 1 << 30
MOST_ROWS = 5_000_000
MOST_CELLS = 50_000_000
MOST_ARCHIVE_BYTES = 20 << 30
MOST_ARCHIVE_FILES = 1_000_000

_SMALLER = "Delete the rows and columns that you do not need, and any stray cell far from the rest."


def check_rate(rate: int, name: object) -> None:
    """Raise if no recording has this sample rate."""
    if rate not in RATES:
        raise AudioError(f"{name} has a sample rate of {rate} Hz. Rates from {RATES[0]} to {RATES[-1]} Hz are read.")


def too_many_cells(name: object) -> DataError:
    """The error for a table that is too large."""
    return DataError(f"{name} is past the limit of {MOST_ROWS:,} rows and {MOST_CELLS:,} cells. {_SMALLER}")


def check_cells(rows: int, cells: int, name: object) -> None:
    """Raise if a table is too large. The empty cells within it count."""
    if rows > MOST_ROWS or cells > MOST_CELLS:
        raise too_many_cells(name)


def check_table_file(path: Path, workbook: bool) -> None:
    """Raise if a workbook or a text table is too large, before it is parsed."""
    size = path.stat().st_size
    if workbook and size <= MOST_TABLE_BYTES and zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as packed:
            size = sum(entry.file_size for entry in packed.infolist())
    if size > MOST_TABLE_BYTES:
        raise DataError(f"{path} is past the limit of {MOST_TABLE_BYTES >> 30} GiB for a table, unpacked. {_SMALLER}")
    if not workbook and size > MOST_ROWS:
        marks = Counter[int]()
        with path.open("rb") as file:
            while block := file.read(1 << 22):
                marks.update({mark: block.count(mark) for mark in b"\n\r\t;|,"})
                check_cells(max(marks[mark] for mark in b"\n\r"), max(marks.values()), path)


def check_archive(size: int, files: int, name: object) -> None:
    """Raise if a download, or what it unpacks to, is too large."""
    if size > MOST_ARCHIVE_BYTES or files > MOST_ARCHIVE_FILES:
        raise DataError(
            f"{name} is past the limit of {MOST_ARCHIVE_BYTES >> 30} GiB and {MOST_ARCHIVE_FILES:,} files for an "
            "archive. If you trust it, unpack it yourself and give it as NAME:PATH."
        )
