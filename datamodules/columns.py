"""From a source's own columns to the standard ones: id, audio, text, speaker, group, start, end, channel and split."""

import os
import re
import unicodedata
from collections.abc import Iterable
from pathlib import Path

import pandas as pd

from mejaj.core.errors import DataError, some
from mejaj.core.schema import DataOptions
from mejaj.core.task import TRAITS, canonical
from mejaj.datamodules.hub import audio_path, embedded_folder
from mejaj.datamodules.sources import Source
from mejaj.datamodules.tables import numbers

_ALIASES = {
    "audio": (
        "audio",
        "path",
        "file",
        "filename",
        "filepath",
        "audiopath",
        "audiofile",
        "audiofilepath",
        "wav",
        "clip",
    ),
    "text": ("text", "transcript", "transcription", "sentence"),
    "label": ("label", "labels", "emotion", "class"),
    "speaker": ("speaker", "speakerid", "speakername", "spk", "spkid", "actor", "actorid", "clientid"),
    **{name: (name,) for name in ("id", "group", "language", "start", "end", "channel", "split", *TRAITS)},
}


def _find(source: Source, names: Iterable[str]) -> str | None:
    """The column with the first of these names, whatever its case, spaces and underscores."""
    columns = {re.sub(r"[ _-]", "", canonical(column)): column for column in source.rows}
    plain = (re.sub(r"[ _-]", "", canonical(name)) for name in names)
    return next((columns[name] for name in plain if name in columns), None)


def _require(source: Source, names: Iterable[str], what: str, key: str) -> str:
    if column := _find(source, names):
        return column
    raise DataError(
        f"{source.name} has no {what}. Its columns are {some(list(source.rows), 30)}. Name one with {key}=COLUMN."
    )


def refuse_rows(name: str, bad: pd.Series, problem: str) -> None:
    """Raise if any row is marked, naming the rows."""
    if bad.any():
        raise DataError(f"{name}, row {some(list(bad.index[bad]))}: {problem}")


def _label_columns(source: Source, options: DataOptions, targets: Iterable[str]) -> dict[str, str]:
    """The source's label columns and their standard names."""
    if options.label:
        found = [_require(source, [name], f"column '{name}'", "label") for name in options.label]
        return dict(zip(found, options.label, strict=True))
    if known := {column: name for name in targets if (column := _find(source, [name]))}:
        return known
    traits = {column: trait for trait in TRAITS if (column := _find(source, [trait]))}
    if traits and not _find(source, _ALIASES["label"]):
        return traits
    return {_require(source, _ALIASES["label"], "label column", "label"): "label"}


def _locate(folder: Path, written: str) -> str:
    """A table's path, which may come from Windows, or from macOS, which decomposes accented letters."""
    path = written.replace("\\", "/")
    forms = (path, *(unicodedata.normalize(form, path) for form in ("NFC", "NFD")))
    places = [base / Path(form).expanduser() for base in (folder, Path.cwd()) for form in forms]
    return os.fspath(next((place for place in places if os.path.exists(place)), places[0]))  # noqa: PTH110


def _speakers(source: Source, rule: str, paths: pd.Series) -> pd.Series:
    if column := _find(source, [rule]):
        return source.rows[column]
    if rule == "folder":
        return paths.map(lambda path: Path(path).parent.name)
    if "(" not in rule:
        raise DataError(
            f"{source.name} has no column '{rule}'. Give speaker= one of its columns ({some(list(source.rows), 30)}), "
            r"'folder', or a pattern with a group, such as 'speaker=^(\w+?)_'."
        )
    try:
        pattern = re.compile(rule)
    except re.error as error:
        raise DataError(f"speaker={rule} is not a valid pattern: {error}.") from None
    names = [Path(path).name for path in paths]
    if unmatched := [name for name in names if not pattern.search(name)]:
        raise DataError(f"speaker={rule} does not match {some(unmatched, 5)}. Change the pattern or the names.")
    matches = [pattern.search(name) for name in names]
    return pd.Series([match[min(pattern.groups, 1)] for match in matches if match], paths.index, dtype=object)


def _segments(name: str, rows: pd.DataFrame) -> None:
    for column in {"start", "end", "channel"} & set(rows):
        values = numbers(rows[column])
        unit = "a channel's number, from 0" if column == "channel" else "a number of seconds"
        fraction = (values % 1 != 0) & (column == "channel")
        refuse_rows(name, rows[column].notna() & (~(values >= 0) | fraction), f"{column} must be {unit}.")
        rows[column] = values
    if "end" in rows:
        refuse_rows(
            name, rows["end"] <= (rows["start"].fillna(0) if "start" in rows else 0), "end must be after start."
        )


def _input_column(source: Source, options: DataOptions, prefer_text: bool) -> dict[str, str]:
    """The column that the model reads, and whether that is `audio` or `text`."""
    if options.audio:
        return {_require(source, [options.audio], f"column '{options.audio}'", "audio"): "audio"}
    text = (
        _require(source, [options.text], f"column '{options.text}'", "text")
        if options.text
        else _find(source, _ALIASES["text"])
    )
    if text and (prefer_text or not _find(source, _ALIASES["audio"])):
        return {text: "text"}
    missing, key = ("text or audio paths", "text") if prefer_text else ("audio paths", "audio")
    return {_require(source, _ALIASES["audio"], f"column of {missing}", key): "audio"}


def _paths(source: Source, cells: pd.Series) -> list[str]:
    refuse_rows(source.name, cells.isna(), "audio is empty. Fill it in, or delete the row.")
    written = cells.map(audio_path)
    refuse_rows(source.name, ~written.map(lambda path: isinstance(path, str)), "audio is neither a path nor audio.")
    return [_locate(source.folder, path) for path in written]


def standardize(
    source: Source, options: DataOptions, targets: Iterable[str], prefer_text: bool
) -> tuple[pd.DataFrame, list[str]]:
    """The source's rows under the standard column names, and the names of its label columns."""
    names = {column: name for name, aliases in _ALIASES.items() if (column := _find(source, aliases))}
    chosen = _input_column(source, options, prefer_text)
    labels = _label_columns(source, options, targets)
    rows = source.rows.rename(columns=names)
    for column, name in (chosen | labels).items():
        rows[name] = source.rows[column]
    for name in labels.values():
        refuse_rows(source.name, rows[name].isna(), f"{name} is empty. Fill it in, or delete the row.")

    if "audio" in chosen.values():
        rows["audio"] = _paths(source, rows["audio"])
        own_names = [_relative(path, source.folder) for path in rows["audio"]]
    else:
        own_names = [f"row {row}" for row in rows.index]
        if "audio" in rows and all(isinstance(name, str) for name in rows["audio"]):
            own_names = list(rows["audio"])
        rows = rows.drop(columns=["audio", "start", "end", "channel"], errors="ignore")
    if options.speaker and (source.corpus is None or _find(source, [options.speaker])):
        rows["speaker"] = _speakers(source, options.speaker, rows.get("audio", pd.Series(own_names, rows.index)))
    for name in {"speaker", "group"} & set(rows):
        if rows[name].isna().all():
            del rows[name]
    if "speaker" in rows:
        refuse_rows(source.name, rows["speaker"].isna(), "speaker is empty. Fill it in, or delete the row.")
    _segments(source.name, rows)

    if "id" in rows:
        refuse_rows(source.name, rows["id"].isna(), "id is empty. Fill it in, or remove the column.")
        twice = rows.duplicated(["id", "split"] if "split" in rows else "id", keep=False)
        refuse_rows(source.name, twice, "the id is not unique. If it names speakers, rename the column to speaker.")
    else:
        rows["id"] = own_names
    return rows, list(labels.values())


def _relative(path: str, folder: Path) -> str:
    if Path(path).is_relative_to(embedded_folder()):
        return Path(path).name
    return (Path(path).relative_to(folder) if Path(path).is_relative_to(folder) else Path(path)).as_posix()
