"""The cells of a table: their text, their numbers and times, and the marks that stand for no value."""

import math
import re
import unicodedata
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from mejaj.core.errors import DataError, some
from mejaj.core.task import canonical
from mejaj.core.times import parse_seconds

_MISSING = re.compile(
    r"[-\u2013\u2014.?]*|n[./]?a|nan|null|<na>|\\n|missing|#(n/a|(value|ref|div/0|num|null|spill|calc)!|name\?)"
)
_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?")
_THOUSANDS = re.compile(r"-?[1-9]\d{0,2},\d{3}")


def cell(value: Any) -> Any:
    """A cell as text without outer spaces or zero bytes, or None if it is empty. Lists and records stay."""
    if not isinstance(value, str):
        if isinstance(value, list | tuple | np.ndarray):
            return list(value)
        if isinstance(value, dict):
            return value
        if value is None or pd.isna(value):
            return None
        value = str(int(value) if isinstance(value, float) and value.is_integer() else value)
    return value.replace("\0", "").strip().strip("\u200b\ufeff ") or None


def is_missing(text: str) -> bool:
    """Whether a cell is a mark for no value, such as `-`, `N/A` or a spreadsheet's `#VALUE!`."""
    return bool(_MISSING.fullmatch(canonical(text)))


def parse_number(text: str) -> float | None:
    """A finite number, whose decimal mark may be a comma; or None."""
    text = unicodedata.normalize("NFKC", text).strip().replace("\u2212", "-").replace(",", ".")
    return number if len(text) < 400 and _NUMBER.fullmatch(text) and math.isfinite(number := float(text)) else None


def _parsed(column: pd.Series, parse: Callable[[str], float | None], whole: bool = False) -> pd.Series:
    """Each distinct cell is parsed once. Among decimal points or `whole` numbers, `1,234` is ambiguous and NaN."""
    texts = [str(value) for value in column.tolist()]
    distinct = set(texts)
    doubtful = whole or any("." in text for text in distinct)
    values = {text: None if doubtful and _THOUSANDS.fullmatch(text) else parse(text) for text in distinct}
    return pd.Series([values[text] for text in texts], column.index, dtype=float, name=column.name)


def numbers(column: pd.Series) -> pd.Series:
    """A column of cells as floats, with NaN for what is not a finite number."""
    return _parsed(column, parse_number)


def seconds(column: pd.Series, unit: float = 1.0) -> pd.Series:
    """A column of times as seconds, with NaN for what is no time. Bare numbers are in units of `unit` seconds."""
    return _parsed(column, lambda text: parse_seconds(text, unit), whole=unit < 1)


def refuse_rows(name: str, bad: pd.Series, problem: str) -> None:
    """Raise if any row is marked, naming the rows."""
    if bad.any():
        raise DataError(f"{name}, row {some(list(bad.index[bad]))}: {problem}")
