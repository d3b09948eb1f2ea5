"""Rows from folders of audio files."""

import os
import re
from pathlib import Path

import pandas as pd

from mejaj.core.console import say
from mejaj.core.errors import DataError, some
from mejaj.datamodules.files.paths import as_written, find_audio
from mejaj.datamodules.files.tables.arrow import read_parquet
from mejaj.datamodules.files.tables.cells import refuse_rows
from mejaj.datamodules.files.tables.spreadsheets import read_table
from mejaj.datamodules.files.walking import audio_files, files_below
from mejaj.datamodules.manifest.names import ALIASES, find_column, side_of

_METADATA = ("metadata.csv", "metadata.jsonl", "metadata.parquet")


def file_rows(folder: Path) -> pd.DataFrame:
    """The `id` and `audio` of every audio file below a folder."""
    files = audio_files(folder)
    if not files:
        raise DataError(f"{folder} holds no audio files. Give the folder that holds the recordings.")
    ids = [file.relative_to(folder).as_posix() for file in files]
    if garbled := [name for name in ids if re.search("[\ud800-\udfff]", name)]:
        raise DataError(f"In {folder}, these names are not UTF-8: {some(garbled, 5)}. Rename the files.")
    return pd.DataFrame({"id": ids, "audio": [os.fspath(file.absolute()) for file in files]})


def _listed(path: Path, folder: Path) -> pd.DataFrame | None:
    """The rows of one table of metadata, with whole paths; None if it is not about audio files."""
    rows = read_parquet(path) if path.suffix == ".parquet" else read_table(path)
    if not (column := find_column(rows, ("file_name", "audio_file_name", *ALIASES["audio"]))):
        return None
    refuse_rows(str(path), ~rows[column].map(lambda name: isinstance(name, str)), f"{column} is no path. Fill it in.")
    found = zip(rows[column], find_audio(list(rows[column]), path.parent, path.parent), strict=True)
    rows["audio"] = [files[0] if len(files) == 1 else as_written(path.parent, name) for name, files in found]
    place = path.relative_to(folder)
    if (split := next(filter(side_of, place.parent.parts), None)) and not find_column(rows, ["split"]):
        rows["split"] = split
    return rows.drop(columns={column} - {"audio"}).rename(index=lambda row: f"{row} of {place.as_posix()}")


def read_metadata(folder: Path) -> pd.DataFrame | None:
    """The rows of Hugging Face's audio folder, whose tables named `metadata` list its files; None for other folders."""
    tables = (_listed(path, folder) for path in files_below(folder, lambda name: name.lower() in _METADATA))
    if not (listed := [rows for rows in tables if rows is not None]):
        return None
    rows = pd.concat(listed).astype(object)
    named = set(map(os.path.normpath, rows["audio"]))
    if unlisted := [file for file in audio_files(folder) if os.path.normpath(file.absolute()) not in named]:
        names = [file.relative_to(folder) for file in unlisted]
        say(f"{len(names)} audio file(s) are not in the folder's metadata, and are left out: {some(names, 3)}.")
    return rows.where(rows.notna(), None)


def read_class_folders(folder: Path) -> pd.DataFrame:
    """Rows from `folder/CLASS/.../file`, or from `folder/train/CLASS/...` beside `folder/test/CLASS/...`."""
    rows = file_rows(folder)
    parts = [name.split("/") for name in rows["id"]]
    if all(map(side_of, {path[0] for path in parts})):
        rows["split"] = [path.pop(0) for path in parts]
    if loose := [name for name, path in zip(rows["id"], parts, strict=True) if len(path) < 2]:
        raise DataError(
            f"In {folder}, these files are in no class folder: {some(loose, 5)}. Move each into a folder named after "
            "its class, give a table of paths and labels, or name a known corpus, as in emodb:PATH."
        )
    rows["label"] = [path[0] for path in parts]
    if rows["label"].nunique() == 1 and min(map(len, parts)) > 2:
        raise DataError(f"{folder} has only one class folder. Did you mean {folder / parts[0][0]}?")
    rows.attrs["class_folders"] = True
    return rows


def read_folder(folder: Path) -> pd.DataFrame:
    """The rows of a folder's metadata if it has any, and else of its class folders."""
    rows = read_metadata(folder)
    return read_class_folders(folder) if rows is None else rows
