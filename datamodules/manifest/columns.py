"""From a source's own columns to the standard ones: id, audio, text, speaker, group, start, end, channel and split."""

import re
from collections.abc import Iterable
from pathlib import Path

import pandas as pd

from mejaj.core.errors import DataError, some
from mejaj.core.schema import DataOptions
from mejaj.core.task import TRAITS
from mejaj.datamodules.files.hub import audio_path, embedded_folder
from mejaj.datamodules.files.spreadsheets import numbers, refuse_rows
from mejaj.datamodules.manifest.names import ALIASES, find_column, locate, rated_traits
from mejaj.datamodules.manifest.sources import Source


def _require(source: Source, names: Iterable[str], what: str, key: str) -> str:
    if column := find_column(source.rows, names):
        return column
    raise DataError(
        f"{source.name} has no {what}. Its columns are {some(list(source.rows), 30)}. Name one with {key}=COLUMN."
    )


def _label_columns(source: Source, options: DataOptions, targets: Iterable[str]) -> dict[str, str]:
    """The source's label columns and their standard names."""
    if options.label:
        found = [_require(source, [name], f"column '{name}'", "label") for name in options.label]
        return dict(zip(found, options.label, strict=True))
    if known := {column: name for name in targets if (column := find_column(source.rows, [name]))}:
        return known
    if rated := rated_traits(source.rows):
        return {trait: trait for trait in rated}
    traits = {column: trait for trait in TRAITS if (column := find_column(source.rows, [trait]))}
    if traits and not find_column(source.rows, ALIASES["label"]):
        return traits
    return {_require(source, ALIASES["label"], "label column", "label"): "label"}


def _speakers(source: Source, rule: str, paths: pd.Series) -> pd.Series:
    if column := find_column(source.rows, [rule]):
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
        else find_column(source.rows, ALIASES["text"])
    )
    if text and (prefer_text or not find_column(source.rows, ALIASES["audio"])):
        return {text: "text"}
    missing, key = ("text or audio paths", "text") if prefer_text else ("audio paths", "audio")
    return {_require(source, ALIASES["audio"], f"column of {missing}", key): "audio"}


def _paths(source: Source, cells: pd.Series) -> list[str]:
    refuse_rows(source.name, cells.isna(), "audio is empty. Fill it in, or delete the row.")
    written = cells.map(audio_path)
    refuse_rows(source.name, ~written.map(lambda path: isinstance(path, str)), "audio is neither a path nor audio.")
    return [locate(source.folder, path) for path in written]


def standardize(
    source: Source, options: DataOptions, targets: Iterable[str], prefer_text: bool
) -> tuple[pd.DataFrame, list[str]]:
    """The source's rows under the standard column names, and the names of its label columns."""
    names = {column: name for name, aliases in ALIASES.items() if (column := find_column(source.rows, aliases))}
    chosen = _input_column(source, options, prefer_text)
    labels = _label_columns(source, options, targets)
    rows = source.rows.rename(columns=names)
    for column, name in (chosen | labels).items():
        rows[name] = source.rows[column]
    if rated := [name for column, name in labels.items() if column in rated_traits(source.rows)]:
        # Raters may leave a trait unanswered. Such a clip has no target, and is no mistake in the table.
        rows = rows.dropna(subset=rated)
        if rows.empty:
            raise DataError(f"No clip of {source.name} has a score for every trait. Choose fewer with label=.")
        for column, name in labels.items():
            if options.task == "multilabel" and f"{column}_high" in rows:
                rows[name] = rows[f"{column}_high"]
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
    if options.speaker and (source.corpus is None or find_column(source.rows, [options.speaker])):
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
