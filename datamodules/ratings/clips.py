"""Finding the recordings and the metadata of the clips that rating sheets name."""

import os
from pathlib import Path

import pandas as pd

from mejaj.core.errors import DataError, some
from mejaj.datamodules.files.paths import find_audio, path_parts
from mejaj.datamodules.files.tables.cells import refuse_rows
from mejaj.datamodules.files.tables.spreadsheets import read_table
from mejaj.datamodules.manifest.names import ALIASES, find_column, find_columns
from mejaj.datamodules.manifest.times import checked_times, time_columns
from mejaj.datamodules.ratings.sheets import CLIP


def _refuse(clips: pd.DataFrame, bad: pd.Series, problem: str, step: str) -> None:
    if bad.any():
        places = [f"{place}: '{clip}'" for clip, place in clips["place"][bad].items()]
        raise DataError(f"{len(places)} clip(s) {problem}:\n{some(places, 10, chr(10))}\n{step}")


def _recordings(clips: pd.DataFrame, root: Path | None) -> pd.Series | None:
    """Each clip's file. Without a folder to search, sheets in which no name leads to a file are only scored."""
    names = clips["audio"].fillna("").map(str) if "audio" in clips else clips.index.to_series()
    groups = names.groupby(clips["folder"], sort=False)
    files = pd.concat(pd.Series(find_audio(list(own), folder, root), own.index) for folder, own in groups)[clips.index]
    if root is None and not files.map(len).any():
        return None
    counts = files.map(len)
    _refuse(clips, counts == 0, "have no audio", "Correct the names, or give the recordings' folder with --audio.")
    _refuse(clips, counts > 1, "match several files", "Write each with its folder and its ending.")
    return files.map(lambda found: os.path.realpath(found[0]))


def _with_metadata(clips: pd.DataFrame, path: Path) -> pd.DataFrame:
    table = read_table(path)
    if (column := find_column(table, CLIP)) is None:
        raise DataError(f"{path} does not say which clip each row is about. Name that column clip.")
    keys = table[column].map(lambda name: "/".join(path_parts(str(name))))
    refuse_rows(str(path), keys.duplicated(), f"column '{column}' names a clip again. Keep one row for each.")
    wanted = clips.index.to_series().map(lambda name: "/".join(path_parts(name)))
    _refuse(clips, ~wanted.isin(keys), f"have no row in {path}", "Add them to it.")
    timed = time_columns(table, str(path))
    table = table.drop(columns=[column, *timed.values()]).join(checked_times(table, str(path), timed))
    table = table.set_axis(keys).loc[wanted].set_axis(clips.index)
    standard = {found: name for name, found in find_columns(table, ALIASES).items()}
    table = table.rename(columns=standard).drop(columns=["id", "place", "folder"], errors="ignore")
    if "audio" in table:
        table["folder"] = path.parent
    return clips.drop(columns=table.columns, errors="ignore").join(table)


def describe_clips(clips: pd.DataFrame, folder: Path | None, metadata: Path | None) -> pd.DataFrame:
    """`Answers.clips` with a table's metadata, and with `audio` if the recordings are there."""
    if metadata is not None:
        clips = _with_metadata(clips, metadata)
    recordings = _recordings(clips, folder)
    clips = clips.drop(columns=["place", "folder", "audio"], errors="ignore")
    return clips if recordings is None else pd.concat([recordings.rename("audio"), clips], axis=1)
