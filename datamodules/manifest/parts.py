"""Which part of its file each row of a table of clips is: its start, its end and its channel."""

from collections.abc import Callable, Iterable
from contextlib import suppress

import pandas as pd

from mejaj.core.errors import AudioError, DataError, some
from mejaj.datamodules.files.audio.decoding import Clip, channel_count, pieces
from mejaj.datamodules.files.tables.cells import numbers, refuse_rows
from mejaj.datamodules.manifest.times import checked_times

_FILES_TO_TRY = 8


def _mostly(test: Callable[..., bool], rows: pd.DataFrame) -> bool:
    """Whether most of a few rows from all over a table pass. Unreadable files are left for the scan to name."""
    verdicts = []
    for row in rows.iloc[:: len(rows) // _FILES_TO_TRY + 1].itertuples(index=False):
        with suppress(AudioError):
            verdicts.append(test(*row))
    return 2 * sum(verdicts) > len(verdicts)


def _is_the_part(path: str, start: float, end: float) -> bool:
    """Whether a file is as long as its part, and too short to hold it."""
    heard, slack = 0.0, 0.1 + 0.05 * (end - start)
    for samples, rate in pieces(Clip(path), 10):
        if (heard := heard + len(samples) / rate) > end - start + slack:
            return False
    return end - start - slack <= heard < end - slack


def part_times(table: pd.DataFrame, name: str, columns: dict[str, str], paths: pd.Series) -> pd.DataFrame | None:
    """The rows' `start` and `end`; or None if the files are cut already, and these say where they were cut from."""
    times = checked_times(table, name, columns)
    if len(times.columns) == 2 and paths.is_unique:
        later = pd.concat([paths, times], axis=1).dropna().query("start > 0")
        if _mostly(_is_the_part, later):
            return None
    return times


def channels(cells: pd.Series, name: str, paths: pd.Series) -> pd.Series | None:
    """Each row's channel; or None if the column counts each file's channels, as in EmoBox's tables."""
    values = numbers(cells)
    wrong = cells.notna() & ~((values >= 0) & (values % 1 == 0))
    refuse_rows(name, wrong, "channel must be a channel's number, from 0.")
    stated = pd.concat([paths, values], axis=1).dropna()
    alike = values.min() > 0 and not stated.drop_duplicates().iloc[:, 0].duplicated().any()
    return None if alike and _mostly(lambda path, count: channel_count(path) == count, stated) else values


def refuse_repeats(rows: pd.DataFrame, name: str, labels: Iterable[str], unused: list[str], rater: str | None) -> None:
    """Raise if most rows share their audio with a row of another label, as they do when times were not found."""
    clip = [column for column in ("audio", "start", "end", "channel", rater) if column in rows]
    if 2 * rows.duplicated(clip, keep=False).sum() <= len(rows):
        return
    versions = rows[[*clip, *labels]].map(str).drop_duplicates()
    disputed = versions["audio"][versions.duplicated(clip, keep=False)]
    if 2 * rows["audio"].isin(disputed).sum() > len(rows):
        first = disputed.iloc[0]
        raise DataError(
            f"In {name}, most rows are the same audio as another row, under a different label: rows "
            f"{some(list(rows.index[rows['audio'] == first]), 4)} are all {first}. Columns of times may have been "
            f"missed{f' among {some(unused)}' if unused else ''}: name them with start= and end=. If the rows are "
            "several raters' labels for whole files, name the raters' column with raters=, or add start=none."
        )
