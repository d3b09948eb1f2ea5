"""The rows of CSV and TSV text, none of which is lost to a stray quote."""

import csv
import string
from collections import Counter
from collections.abc import Iterable, Sequence

from mejaj.core.errors import DataError

_SAMPLE_LINES, _SAMPLE_LETTERS = 200, 100_000
_MARKS = frozenset(string.punctuation + " ") - {'"'}


def _alone(line: str, delimiter: str) -> list[str]:
    """The cells of one line, in which an open quote ends with the line."""
    return next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])


def _agreement(rows: Iterable[list[str]]) -> tuple[int, int]:
    """How many rows have the commonest number of cells above one, and that number."""
    widths = Counter(len(row) for row in rows if len(row) > 1)
    return max(((count, width) for width, count in widths.items()), default=(0, 0))


def _dialect(text: str) -> tuple[str, int]:
    """The delimiter that splits most lines, the header among them, into the same number of cells; and that number."""
    lines = text[:_SAMPLE_LETTERS].split("\n")[:_SAMPLE_LINES]
    scores = {
        delimiter: max(
            _agreement(csv.reader(lines, delimiter=delimiter, skipinitialspace=True)),
            _agreement(_alone(line, delimiter) for line in lines),
        )
        for delimiter in "\t;|,"
    }
    delimiter = max(scores, key=scores.__getitem__)
    return delimiter, scores[delimiter][1]


def _swallowed(
    rows: list[list[str]], spanning: dict[int, list[str]], delimiter: str, width: int, spaced: bool
) -> int | None:
    """The first row whose quoted cell holds whole rows, as it does between two stray quotes.

    A line is taken for a row if it has a row's delimiters, and if its cell at the far end from the quote is
    punctuated like others of that column. A delimiter that a space follows is prose, unless the file is `spaced`.
    """
    whole = [row for place, row in enumerate(rows) if len(row) >= width and place not in spanning][1:]
    marks = {end: {_MARKS.intersection(row[end]) for row in whole} for end in (0, -1)}
    for place, lines in spanning.items():
        end, alike = -1 if "\n" in rows[place][0] else 0, 0
        for line in lines:
            cells = line.rstrip("\n").split(delimiter)
            count = len(cells) - (0 if spaced else line.count(f"{delimiter} "))
            alike += count >= width and (not whole or _MARKS.intersection(cells[end].strip()) in marks[end])
        if alike > 1:
            return place
    return None


def _line_by_line(lines: Sequence[str], delimiter: str, width: int, name: object, stray: int) -> list[list[str]]:
    """A row for each line. From the `stray` quote's on, a line that then lacks cells shows that this is not so."""
    rows = []
    for number, line in enumerate((line.rstrip("\n") for line in lines), 1):
        row = _alone(line, delimiter)
        if len(row) != width and '"' in line and len(literal := line.split(delimiter)) == width:
            row = literal
        if len(row) < width and (number > stray or '"' in line) and "".join(row).strip():
            raise DataError(
                f'{name}, row {stray}: a quote (") opens a cell and is not closed where the cell ends. Delete it, or '
                "save the table as .xlsx."
            )
        rows.append(row)
    return rows


def delimited_rows(text: str, name: object) -> list[list[str]]:
    """The cells of each row, empty rows included."""
    delimiter, width = _dialect(text)
    lines = [line + "\n" for line in text.split("\n")]
    if lines[0].startswith("sep=") and len(lines[0]) == len("sep=,\n") and lines[0][4] in "\t;|,:":
        delimiter, lines[0] = lines[0][4], "\n"
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True)
    rows: list[list[str]] = []
    spanning, done = {}, 0
    try:
        for row in reader:
            if reader.line_num > done + 1:
                spanning[len(rows)] = lines[done : reader.line_num]
            rows.append(row)
            done = reader.line_num
    except csv.Error:
        stray: int | None = len(rows)
    else:
        header = next((line for line in lines if line.count(delimiter) >= width - 1), "")
        spaced = delimiter == "\t" or f"{delimiter} " in header
        stray = _swallowed(rows, spanning, delimiter, width, spaced) if spanning else None
    return rows if stray is None else _line_by_line(lines, delimiter, width, name, stray + 1)
