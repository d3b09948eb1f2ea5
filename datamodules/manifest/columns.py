"""From a source's own columns to the standard ones: id, audio, text, speaker, group, start, end, channel and split."""

import os
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd

from mejaj.core.errors import DataError, some
from mejaj.core.schema import DataOptions
from mejaj.core.task import TRAITS, canonical
from mejaj.datamodules.files.paths import as_written, find_audio
from mejaj.datamodules.files.tables.arrow import audio_path, embedded_folder
from mejaj.datamodules.files.tables.cells import cell, refuse_rows
from mejaj.datamodules.manifest.annotations import Labelled
from mejaj.datamodules.manifest.layout import FOLDER_RULES, check_class_folders, folder_names, pattern_names
from mejaj.datamodules.manifest.names import ALIASES, DIMENSIONS, find_column, find_columns, is_nobody, side_of
from mejaj.datamodules.manifest.parts import channels, part_times, refuse_repeats
from mejaj.datamodules.manifest.sources import EXPORTS, Source
from mejaj.datamodules.manifest.times import time_columns
from mejaj.datamodules.ratings.raters import are_unnamed_raters, clip_numbers, find_rater, varies, vote_rows

_PART = ("start", "end", "channel")
_FOR_SPLITS = ("fold", "song")
_USUAL_LABELS = [{name: ALIASES.get(name, (name,)) for name in names} for names in (("label",), TRAITS, DIMENSIONS)]


@dataclass(frozen=True)
class Reading:
    """A source's rows under the standard column names, and how they were read."""

    table: Labelled
    rows: pd.DataFrame
    origins: dict[str, str]
    """Where each standard column came from, in words."""
    unused: list[str]
    rated: bool
    """Whether `rows` are several raters' labels, which are yet to be pooled."""

    def lines(self) -> list[str]:
        """What a run prints before it starts."""
        origins = [f"{role}: {origin}" for role, origin in self.origins.items()]
        unused = [f"  columns not used: {some(self.unused, 12)}"] if self.unused else []
        return [f"Read {len(self.table.rows)} rows of {self.table.name}", *(f"  {line}" for line in origins), *unused]


def _named(source: Source, name: str, key: str) -> str:
    if column := find_column(source.rows, [name]):
        return column
    if file := source.rows.attrs.get("lacks", {}).get(canonical(name)):
        raise DataError(f"{key}={name} needs the corpus's {file}. Put it into {source.folder}.")
    raise _lacks(source, f"column '{name}'", key)


def _lacks(source: Source, what: str, key: str) -> DataError:
    return DataError(
        f"{source.name} has no {what}. Its columns are {some(list(source.rows), 30)}. Name one with {key}=COLUMN."
    )


def _input_column(source: Source, options: DataOptions, prefer_text: bool) -> tuple[str, str]:
    """Whether the model reads `audio` or `text`, and from which column."""
    if options.audio:
        return "audio", _named(source, options.audio, "audio")
    audio = find_column(source.rows, ALIASES["audio"])
    text = _named(source, options.text, "text") if options.text else find_column(source.rows, ALIASES["text"])
    if text and (prefer_text or not audio):
        return "text", text
    if audio:
        return "audio", audio
    raise _lacks(source, f"column of {'text or ' * prefer_text}audio paths", "text" if prefer_text else "audio")


def _paths(source: Source, cells: pd.Series, root: str | None) -> pd.Series:
    refuse_rows(source.name, cells.isna(), "audio is empty. Fill it in, or delete the row.")
    written = cells.map(audio_path)
    refuse_rows(source.name, ~written.map(lambda path: isinstance(path, str)), "audio is neither a path nor audio.")
    names, folder = written.tolist(), Path(root) if root else None
    found = find_audio(names, source.folder, folder)
    for row, name, files in zip(cells.index, names, found, strict=True):
        if len(files) > 1:
            raise DataError(
                f"{source.name}, row {row}: '{name}' may be any of {some(files, 3)}. Write it with its folder and its "
                "ending, or give the folder of the right ones with audio_root=."
            )
    base = folder or source.folder
    paths = [files[0] if files else as_written(base, name) for name, files in zip(names, found, strict=True)]
    return pd.Series(paths, cells.index, dtype=object, name="audio")


def _folder_rule(source: Source, options: DataOptions) -> str | None:
    """`folder` or `top_folder`, if `label=` says so and no column has that name."""
    rule = options.label[0] if options.label else ""
    return rule if rule in FOLDER_RULES and not find_column(source.rows, [rule]) else None


def _labelled(source: Source, options: DataOptions, targets: Iterable[str]) -> Labelled:
    """The source's rows, with a plain label in each cell of its label columns."""
    rows = source.rows
    if rule := _folder_rule(source, options):
        paths = _paths(source, rows[_input_column(source, options, False)[1]], options.audio_root)
        names = folder_names(rule, paths, source.folder)
        return Labelled(source.name, rows.assign(label=names), {"label": "label"}, chosen=True)
    named = {_named(source, name, "label"): name for name in options.label or ()} or {
        column: name for name, column in find_columns(rows, {name: [name] for name in targets}).items()
    }
    if not named and rows.attrs.get("class_folders"):
        check_class_folders(rows, source.folder)
    found = next(filter(None, (find_columns(rows, names) for names in _USUAL_LABELS)), {})
    table = Labelled(source.name, rows, named or {column: name for name, column in found.items()}, bool(named))
    if rows.attrs.get("partly_labelled") and 0 < len(kept := rows.dropna(subset=list(table.labels))) < len(rows):
        note = f"{len(rows) - len(kept)} clip(s) are left out, since {source.name} gives them no such label."
        table = replace(table, rows=kept, notes=(note,))
    for convert in EXPORTS:
        table = convert(table, options)
    if not table.labels:
        lacking = _lacks(source, "label column", "label")
        raise DataError(f"{lacking} If the folders that hold the files are the classes, add label=folder.")
    return table


def _standard_columns(table: Labelled, taken: Iterable[str]) -> dict[str, str]:
    """The column of each standard name. One that has another job is not also, say, the speaker's."""
    free = [column for column in table.rows if column not in taken or column in ALIASES]
    found = find_columns(free, {name: aliases for name, aliases in ALIASES.items() if name not in ("start", "end")})
    if found.get("split", "split").lower() != "split" and not any(map(side_of, table.rows[found["split"]].map(str))):
        del found["split"]
    return found


def _speakers(source: Source, rule: str, paths: pd.Series) -> tuple[pd.Series, str]:
    """The speakers by a rule that names no column, and the rule in words."""
    if rule in FOLDER_RULES:
        return folder_names(rule, paths, source.folder), FOLDER_RULES[rule]
    if "(" not in rule:
        raise DataError(
            f"{source.name} has no column '{rule}'. Give speaker= one of its columns ({some(list(source.rows), 30)}), "
            r"'folder', 'top_folder', or a pattern with a group, such as 'speaker=^(\w+?)_'."
        )
    return pattern_names(rule, paths), f"{rule} in the file names"


def _known(name: str, speakers: pd.Series) -> pd.Series:
    """Speakers, with None for `Unknown` and its like."""
    names = speakers.map(cell)
    refuse_rows(name, names.map(lambda value: isinstance(value, list | dict)), "speaker must be one name.")
    return names.astype(object).where(names.isin([own for own in set(names.dropna()) if not is_nobody(own)]), None)


def _add_parts(rows: pd.DataFrame, source: Source, table: Labelled, options: DataOptions) -> dict[str, str]:
    """Put each row's `start`, `end` and `channel` in place, and give the columns that they came from."""
    keys = {key: value for key in ("start", "end", "duration") if (value := getattr(options, key))}
    columns = {}
    if "none" not in keys.values():
        chosen = {key: _named(source, value, key) for key, value in keys.items()}
        columns = time_columns(table.rows.drop(columns=list(table.labels)), source.name, chosen)
    if (times := part_times(table.rows, source.name, columns, rows["audio"])) is None:
        columns = {}
    elif columns:
        for own in set(columns.values()) & set(rows):
            del rows[own]
        rows[list(times)] = times
    column = find_column(table.rows, ["channel"])
    if column and (values := channels(table.rows[column], source.name, rows["audio"])) is not None:
        rows["channel"], columns["channel"] = values, column
    return columns


def _relative(paths: Iterable[str], folder: Path) -> list[str]:
    embedded, own = (os.path.join(place, "") for place in (embedded_folder(), folder))  # noqa: PTH118
    names = (Path(path).name if path.startswith(embedded) else path.removeprefix(own) for path in paths)
    return [name.replace(os.sep, "/") for name in names]


def _raters(rows: pd.DataFrame, source: Source, table: Labelled, options: DataOptions) -> tuple[str | None, np.ndarray]:
    """The column of raters, if any, and each row's clip. Unless the rows are raters', each is a clip of its own."""
    if options.raters != "none" and not source.corpus:
        clips, others = clip_numbers(rows), table.rows.drop(columns=list(table.labels))
        if options.speaker and (speaker := find_column(others, [options.speaker])):
            del others[speaker]
        rater = _named(source, options.raters, "raters") if options.raters else find_rater(others, clips)
        if rater or are_unnamed_raters(rows, list(table.labels.values()), clips):
            return rater, clips
    return None, np.arange(len(rows))


def _add_ids(rows: pd.DataFrame, name: str, own_names: list[str], clips: np.ndarray) -> None:
    if "id" not in rows or varies(rows["id"], clips).any():  # Ids that differ within a clip are the answers'.
        rows["id"] = own_names
        return
    rows["id"] = rows["id"].map(cell).map(str, na_action="ignore")
    refuse_rows(name, rows["id"].isna(), "id is empty. Fill it in, or remove the column.")
    firsts = rows.iloc[np.unique(clips, return_index=True)[1]]
    twice = firsts[["id", "split"] if "split" in rows else ["id"]].map(str).duplicated(keep=False)
    refuse_rows(name, twice, "the id is not unique. If it names speakers, rename the column to speaker.")


def standardize(source: Source, options: DataOptions, targets: Iterable[str], prefer_text: bool) -> Reading:
    """Find the job of each of a source's columns."""
    kind, column = _input_column(source, options, prefer_text)
    table = _labelled(source, options, targets)
    standard = _standard_columns(table, [column, *table.labels])
    if speaker := options.speaker and find_column(table.rows, [options.speaker]):
        standard["speaker"] = speaker
    used = {kind: column, **{name: own for own, name in table.labels.items()}}
    renamed = {own: name for name, own in standard.items() if own != speaker and name not in table.rows}
    replaced = [column, *_PART, *(() if table.chosen else table.labels)]
    rows = table.rows.drop(columns=replaced, errors="ignore").rename(columns=renamed).copy()  # In one block.
    used |= {name: standard[name] for name in ("speaker", "group", "split", "id") if name in standard}
    for name, own in used.items():
        rows[name] = table.rows[own]

    if kind == "audio":
        rows["audio"] = _paths(source, rows["audio"], options.audio_root)
        own_names = _relative(rows["audio"], source.folder)
        used |= _add_parts(rows, source, table, options)
    else:
        files = [name for name in rows.pop("audio") if isinstance(name, str)] if "audio" in rows else []
        own_names = files if len(files) == len(rows) else [f"row {row}" for row in rows.index]
    rater, clips = _raters(rows, source, table, options)
    if rater:
        if used.get("speaker") == rater:
            del used["speaker"], rows["speaker"]
        used["rater"], rows[rater] = rater, table.rows[rater]
    origins = {name: f"column '{own}'" for name, own in used.items()}
    if source.corpus or source.rows.attrs.get("class_folders"):
        given = "given by the corpus" if source.corpus else "the folders' names"
        origins = {name: given for name in used if name not in (kind, "id")}
    if rule := _folder_rule(source, options):
        origins["label"] = FOLDER_RULES[rule]
    if options.speaker and not speaker and source.corpus is None:
        paths = rows.get("audio", pd.Series(own_names, rows.index))
        rows["speaker"], origins["speaker"] = _speakers(source, options.speaker, paths)
    if "speaker" in rows:
        rows["speaker"] = _known(source.name, rows["speaker"])
    for name in ("speaker", "group"):
        if name in rows and rows[name].isna().all():
            del rows[name], origins[name]
    origins.setdefault("speaker", "not named")

    unused = [] if source.corpus else [own for own in table.rows if own not in (*used.values(), *_FOR_SPLITS)]
    if kind == "audio" and "none" not in (options.start, options.end, options.raters):
        refuse_repeats(rows, source.name, table.labels.values(), unused, rater)
    _add_ids(rows, source.name, own_names, clips)
    votes = vote_rows(rows, list(table.labels.values()), clips)
    return Reading(table, votes, origins, unused, rated=votes is not rows)
