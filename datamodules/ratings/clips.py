"""Finding the recordings and the metadata of the clips that rating sheets name."""

import os
import unicodedata
from collections import defaultdict
from pathlib import Path

import pandas as pd

from mejaj.core.errors import DataError, some
from mejaj.datamodules.files.spreadsheets import read_table, refuse_rows
from mejaj.datamodules.files.walking import audio_files, is_audio_name
from mejaj.datamodules.manifest.names import ALIASES, find_column, locate
from mejaj.datamodules.ratings.sheets import CLIP


def _parts(name: str) -> tuple[str, ...]:
    """A path's parts without the audio's ending, in the form in which they are compared."""
    text = unicodedata.normalize("NFC", name).replace("\\", "/")
    return tuple((text.rpartition(".")[0] if is_audio_name(text) else text).split("/"))


def _refuse(clips: pd.DataFrame, bad: pd.Series, problem: str, step: str) -> None:
    if bad.any():
        places = [f"{place}: '{clip}'" for clip, place in clips["place"][bad].items()]
        raise DataError(f"{len(places)} clip(s) {problem}:\n{some(places, 10, chr(10))}\n{step}")


def _search(names: pd.Series, folder: Path) -> pd.Series:
    """For each name, the files below a folder whose paths end most like it."""
    if not folder.is_dir():
        raise DataError(f"{folder} is not a folder. Give --audio the folder that holds the recordings.")
    endings = defaultdict(list)
    for file in audio_files(folder):
        parts = _parts(file.relative_to(folder).as_posix())
        for start in range(len(parts)):
            endings[parts[start:]].append(file)

    def matches(name: str) -> list[Path]:
        parts = _parts(name)
        # Only the file's name is shared with a path from another computer; `b/1.wav` is never `a/1.wav`.
        starts = range(len(parts) if not parts[0] or ":" in parts[0] else 1)
        files = next((endings[parts[start:]] for start in starts if parts[start:] in endings), [])
        return [file for file in files if name.endswith(file.suffix)] or files

    return names.map(matches)


def _recordings(clips: pd.DataFrame, folder: Path | None) -> pd.Series | None:
    """Each clip's file. Without a folder, sheets in which no name leads to a file are only scored."""
    names = clips["audio"].fillna("").map(str) if "audio" in clips else clips.index.to_series()
    direct = [Path(locate(folder or own, name)) for own, name in zip(clips["folder"], names, strict=True)]
    files = pd.Series([[path] if os.path.isfile(path) else [] for path in direct], clips.index)  # noqa: PTH113
    lacking = files.map(len) == 0
    if folder is None and lacking.all():
        return None
    if folder is not None and lacking.any():
        files = files.mask(lacking, _search(names[lacking], folder))
    counts = files.map(len)
    _refuse(clips, counts == 0, "have no audio", "Correct the names, or give the recordings' folder with --audio.")
    _refuse(clips, counts > 1, "match several files", "Write each with its folder and its ending.")
    return files.map(lambda found: os.fspath(found[0].resolve()))


def _with_metadata(clips: pd.DataFrame, path: Path) -> pd.DataFrame:
    table = read_table(path)
    if (column := find_column(table, CLIP)) is None:
        raise DataError(f"{path} does not say which clip each row is about. Name that column clip.")
    keys = table[column].map(lambda name: "/".join(_parts(str(name))))
    refuse_rows(str(path), keys.duplicated(), f"column '{column}' names a clip again. Keep one row for each.")
    wanted = clips.index.to_series().map(lambda name: "/".join(_parts(name)))
    _refuse(clips, ~wanted.isin(keys), f"have no row in {path}", "Add them to it.")
    table = table.drop(columns=column).set_axis(keys).loc[wanted].set_axis(clips.index)
    standard = {found: name for name, aliases in ALIASES.items() if (found := find_column(table, aliases))}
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
