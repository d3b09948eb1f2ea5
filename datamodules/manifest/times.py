"""Which columns of a table hold the start and the end of a part, and their seconds."""

import re
from collections.abc import Mapping

import pandas as pd

from mejaj.core.errors import DataError
from mejaj.core.task import canonical
from mejaj.core.times import UNITS
from mejaj.datamodules.files.tables.cells import refuse_rows, seconds

_NAME = re.compile(
    r"((segment|seg|clip|utterance|utt|time|[tx]) ?)?"
    r"((?P<start>start|begin|onset|(?<=[tx])min)|(?P<end>end|stop|finish|(?<=[tx])max)"
    r"|(?P<duration>duration|dur|length)|(?P<offset>offset))( ?time(stamp)?)?"
)
_CLOCK_FORMAT = re.compile(r" (h+ )?(mm )?ss( m\w+)?$")  # ELAN's `ss.msec` and `hh:mm:ss.ms`
_COUNTS = ("sample", "samples", "frame", "frames")
_DATE = re.compile(r"\d{1,4}([-/.])\d{1,2}\1\d{2,4}")


def _parsed(column: str) -> tuple[str, str | None]:
    """A column's name in words, and the unit that it ends with."""
    words = " ".join(re.findall(r"[^\W_]+", canonical(re.sub(r"(?<=[a-z])(?=[A-Z])", " ", column))))
    rest, _, last = _CLOCK_FORMAT.sub(" s", words).rpartition(" ")
    if not rest and (glued := re.fullmatch(r"(\w{3,}?)(ms|secs?|seconds)", last)):
        rest, last = glued.groups()
    return (rest.removesuffix(" in"), last) if rest and (last in UNITS or last in _COUNTS) else (words, None)


def _role(column: str) -> str | None:
    match = _NAME.fullmatch(_parsed(column)[0])
    return next(role for role, found in match.groupdict().items() if found) if match else None


def _holds_times(cells: pd.Series) -> bool:
    """Not dates, such as when a form was filled in, and not words."""
    sample = [str(text) for text in cells.dropna().iloc[:100]]
    return 2 * sum(bool(re.search(r"\d", text)) and not _DATE.match(text) for text in sample) > len(sample)


def time_columns(table: pd.DataFrame, name: str, chosen: Mapping[str, str] | None = None) -> dict[str, str]:
    """The columns of `start`, and of `end` or `duration`, as far as a table has them. `chosen` ones come first."""
    found = dict(chosen or {})
    # A name that is exactly the role's comes first, and a count of samples last.
    for column in sorted(table, key=lambda column: (_parsed(column)[1] in _COUNTS, _role(column) != column.lower())):
        role = _role(column)
        if (
            role
            and column not in found.values()
            and (column.lower() in ("start", "end") or _holds_times(table[column]))
        ):
            found.setdefault(role, column)
    if offset := found.pop("offset", None):
        if "start" not in found and len(found):
            found["start"] = offset
        elif list(found) == ["start"]:
            found["end"] = offset
        elif not found and seconds(table[offset]).any():
            raise DataError(
                f"{name}: the column '{offset}' may be where each part starts or where it ends. Rename it start or end."
            )
    if "duration" in (chosen or ()) and "end" not in (chosen or ()):
        found.pop("end", None)
    elif "end" in found or "start" not in found:
        found.pop("duration", None)  # Alone, it is the length of the file.
    return {role: found[role] for role in ("start", "end", "duration") if role in found}


def read_times(table: pd.DataFrame, name: str, columns: Mapping[str, str]) -> pd.DataFrame:
    """`start` and `end` in seconds from `time_columns`, with NaN where a cell is empty or holds no time."""
    units = {column: _parsed(column)[1] for column in columns.values()}
    if counted := [column for column, unit in units.items() if unit in _COUNTS]:
        raise DataError(f"{name}: '{counted[0]}' counts {units[counted[0]]}, not time. Convert it to seconds.")
    scales = {column: UNITS[unit or "s"] for column, unit in units.items()}
    if len(set(scales.values())) > 1 and None in units.values():
        raise DataError(f"{name}: only one of {' and '.join(units)} names its unit. Name both, as in start_ms.")
    times = pd.DataFrame(
        {role: seconds(table[column], scales[column]) for role, column in columns.items()}, table.index
    )
    if "duration" in times:
        times["end"] = (times.pop("duration") + (times["start"].fillna(0) if "start" in times else 0)).round(9)
    return times


def checked_times(table: pd.DataFrame, name: str, columns: Mapping[str, str]) -> pd.DataFrame:
    """`read_times` for parts of audio files, where an empty cell stands for the file's own start or end."""
    times = read_times(table, name, columns)
    for role, column in columns.items():
        wrong = table[column].notna() & times["start" if role == "start" else "end"].isna()
        if wrong.any():
            example = table[column][wrong].iloc[0]
            refuse_rows(name, wrong, f"{column} must be a time such as 61.5 or 1:01.5, not '{example}'. Correct it.")
    if "end" in times:
        early = times["end"] <= (times["start"].fillna(0) if "start" in times else 0)
        refuse_rows(name, early, "end must be after start.")
    return times
