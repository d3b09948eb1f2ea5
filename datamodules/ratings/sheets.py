"""Rating sheets, wide or long, from one rater or many."""

import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from mejaj.core.errors import DataError, some
from mejaj.datamodules.files.tables.cells import numbers
from mejaj.datamodules.files.tables.spreadsheets import TABLE_SUFFIXES, read_tables
from mejaj.datamodules.manifest.names import ALIASES, LISTENERS, VOICES, find_column, find_columns, is_remarks, unify
from mejaj.datamodules.manifest.times import checked_times, time_columns
from mejaj.datamodules.ratings.item_names import match_items
from mejaj.datamodules.ratings.likert import answer_values
from mejaj.datamodules.ratings.questionnaire import Questionnaire

CLIP = ("clip", "clipid", "clipname", "stimulus", "recording", "sample", *ALIASES["audio"], "target", "id")
_ITEM = ("item", "itemid", "itemnumber", "question", "questionid", "variable")
_ANSWER = ("answer", "response", "rating", "value", "score")
# Other columns may describe the rater, as a survey tool's e-mail and IP addresses do, and are never passed on.
_ABOUT_CLIP = {
    "speaker": VOICES,
    **{name: (name,) for name in ("group", "language", "split", "channel")},
    "text": ALIASES["text"],
    "label": ("label", "emotion", "class"),
    "audio": tuple(name for name in ALIASES["audio"] if name != "clip"),
}


@dataclass(frozen=True)
class Answers:
    """What the sheets hold."""

    values: pd.DataFrame
    """One row for each clip and rater, one column for each item, and NaN for a missing answer."""
    clips: pd.DataFrame
    """For each clip, what the sheets say about it, the `place` that first names it, and that sheet's `folder`."""


@dataclass(frozen=True)
class Sheet:
    """One table, with the name of the file or of the workbook's sheet."""

    name: str
    stem: str
    folder: Path
    table: pd.DataFrame

    def place(self, row: object, column: str) -> str:
        return f"{self.name}, row {row}, column '{column}'"

    def header(self, column: str) -> str:
        return self.place(self.table.attrs.get("header_row", 1), column)

    def filled(self, column: str) -> pd.Series:
        """A column that must have no empty cell."""
        if (empty := self.table[column].isna()).any():
            raise DataError(f"{self.place(empty.idxmax(), column)} is empty. Fill it in, or delete the row.")
        return self.table[column].map(str)


def _on_scale(cells: pd.Series, key: Questionnaire) -> pd.Series:
    texts = cells.dropna().map(str)
    return texts.isin([text for text, value in answer_values(texts.unique(), key).items() if pd.notna(value)])


def _answers_only(table: pd.DataFrame, key: Questionnaire) -> pd.DataFrame:
    """A sheet without the questions' wording below its header, and without its columns of remarks."""
    items, strange = match_items(table, key)
    first = table[list(items)].iloc[0].map(str, na_action="ignore")
    if len(items) > 2 and len(table) > 1 and first.nunique() == len(items) and not answer_values(first, key):
        table = table.iloc[1:]
    # Survey tools number the question for remarks like the others.
    remarks = [name for name in table if name not in items and (name in strange or is_remarks(name))]
    return table.drop(columns=[name for name in remarks if _is_prose(table[name], key) or name not in strange])


def _is_prose(cells: pd.Series, key: Questionnaire) -> bool:
    return not (_on_scale(cells, key) | numbers(cells.dropna()).notna()).mean() > 0.5


def _sheets(paths: Sequence[Path], key: Questionnaire) -> Iterator[Sheet]:
    stems = [path.stem for path in paths]
    for path in paths:
        if path.suffix.lower() not in TABLE_SUFFIXES:
            raise DataError(f"{path} is not a rating sheet. Give files that end in {', '.join(TABLE_SUFFIXES)}.")
        tables, stem = read_tables(path), path.stem if stems.count(path.stem) == 1 else str(path)
        # A workbook may also hold instructions or notes.
        rated = [name for name, table in tables.items() if find_column(table, _ITEM) or match_items(table, key)[0]]
        for name in rated or list(tables)[:1]:
            names = (f"{path}, sheet '{name}'", f"{stem}/{name}") if len(rated) > 1 else (str(path), stem)
            yield Sheet(*names, path.parent, _answers_only(tables[name], key))


def _unknown(place: str, name: str, key: Questionnaire) -> DataError:
    return DataError(
        f"{place}: '{name}' is not an item of {key.name}, whose items are {some(key.items, 50)}. "
        "Correct or remove it, or choose another questionnaire."
    )


def _cells(sheet: Sheet, key: Questionnaire) -> pd.DataFrame:
    """The `row`, `column`, `item` and `text` of each cell that holds an answer; and its `rater`, if its column's."""
    table = sheet.table
    items, strange = match_items(table, key)
    listed = None if len(items) == len(key.items) else find_column(table, _ITEM)
    if listed:
        written = sheet.filled(listed)
        items = {name: item for name in written.unique() for item in match_items([name], key)[0].values()}
        if (unknown := ~written.isin(items)).any():
            raise _unknown(sheet.place(unknown.idxmax(), listed), written[unknown.idxmax()], key)
        described = {find_column(table, names) for names in (CLIP, _ITEM, LISTENERS, *_ABOUT_CLIP.values())}
        described |= set(time_columns(table, sheet.name).values())
        answer = find_column(table, _ANSWER)
        columns = [answer] if answer else [column for column in table if column not in described]
    elif strange:
        raise _unknown(sheet.header(strange[0]), strange[0], key)
    elif (twice := pd.Series(items, dtype=object).duplicated()).any():
        raise DataError(f"{sheet.header(twice.idxmax())}: item {items[twice.idxmax()]} has two columns. Keep one.")
    elif absent := [item for item in key.items if item not in items.values()]:
        others = [column for column in table if column not in items]
        raise DataError(
            f"{sheet.name} has no column for item {some(absent)} of {key.name}. Its other columns are "
            f"{some([repr(column) for column in others], 12) or 'none'} (row {table.attrs.get('header_row', 1)}). "
            f"Give each item a column such as Q{absent[0]}, or use the columns clip, rater, item and answer."
        )
    else:
        columns = list(items)
    if not columns:
        raise DataError(f"{sheet.name} has a column of items but none of answers. Name it answer.")
    parts = []
    for column in columns:
        part = pd.DataFrame({"column": column, "text": table[column].map(str, na_action="ignore")})
        part["item"] = written.map(items) if listed else items[column]
        parts.append(part.assign(rater=column) if listed and not answer and not find_column(table, LISTENERS) else part)
    return pd.concat(parts).rename_axis("row").reset_index()


def _clip_column(sheet: Sheet, cells: pd.DataFrame) -> str | None:
    """The column named like one of clips; or else the first, if it holds names that differ as the clips would."""
    if column := find_column(sheet.table, CLIP):
        return column
    first = sheet.table.columns[0]
    taken = {
        *cells["column"],
        *(find_column(sheet.table, names) for names in (LISTENERS, _ITEM, ["timestamp", "startdate"])),
    }
    return None if first in taken or sheet.table[first].duplicated().any() else first


def _read_sheet(sheet: Sheet, key: Questionnaire, alone: bool) -> tuple[pd.DataFrame, pd.DataFrame]:
    """A sheet's cells with their `clip`, `rater` and `value`, and what each row says about its clip."""
    table, cells = sheet.table, _cells(sheet, key)
    clip, rater = _clip_column(sheet, cells), find_column(table, LISTENERS)
    if clip is None and rater and not table[rater].duplicated().any():
        rater = None  # People who each answer once, about themselves.
    if clip is None and (rater or not alone or len(cells) != len(table) * len(key.items)):
        raise DataError(f"{sheet.name} does not say which clip each row is about. Name that column clip.")
    names = sheet.filled(clip) if clip else pd.Series([f"row {row}" for row in table.index], table.index)
    cells["clip"], cells["sheet"] = cells["row"].map(names), sheet.name
    if "rater" not in cells:
        cells["rater"] = cells["row"].map(sheet.filled(rater)) if rater else sheet.stem
    values = answer_values(cells["text"].dropna().unique(), key)
    if len(wrong := cells[cells["text"].notna() & ~cells["text"].isin(values)].sort_values("row", kind="stable")):
        places = [f"{sheet.place(cell.row, cell.column)}: '{cell.text}'" for cell in wrong[:10].itertuples()]
        raise DataError(
            f"{len(wrong)} answer(s) are not on the scale of {key.name}, the whole numbers from {key.scale[0]} "
            f"(disagree) to {key.scale[1]} (agree):\n{some(places, 10, chr(10))}\n"
            "Correct them, and leave a missing answer empty. Other words can be listed under answers: in a key."
        )
    cells["value"] = cells["text"].map(values).astype(float)
    found = find_columns(table, _ABOUT_CLIP)
    about = pd.DataFrame({"clip": names, **{name: table[column] for name, column in found.items()}})
    about = about.join(checked_times(table, sheet.name, time_columns(table, sheet.name)))
    about["place"] = [sheet.place(row, found.get("audio") or clip or "clip") for row in table.index]
    return cells, about.assign(folder=sheet.folder, sheet=sheet.name)


def _refuse_repeats(cells: pd.DataFrame) -> None:
    keys = ["clip", "rater", "item"]
    if len(twice := cells[cells.duplicated(keys, keep=False)]):
        first, second = twice[(twice[keys] == twice[keys].iloc[0]).all(axis=1)][:2].itertuples()
        raise DataError(
            f"{second.sheet}, row {second.row}, column '{second.column}': '{second.rater}' has already answered item "
            f"{second.item} for '{second.clip}' ({first.sheet}, row {first.row}). Delete one of the two; if they are "
            "from different people, add a column named rater."
        )


def _one_row_each(about: pd.DataFrame) -> pd.DataFrame:
    clips = about.groupby("clip", sort=False).first()
    for column in about.columns.drop(["clip", "place", "folder"]):
        if (differs := about[column].notna() & (about[column] != about["clip"].map(clips[column]))).any():
            row = about[differs].iloc[0]
            raise DataError(
                f"{row['place']}: the {column} of this clip is '{row[column]}' here, but "
                f"'{clips.loc[row['clip'], column]}' in an earlier row. Make them agree."
            )
    return clips


def read_sheets(paths: Sequence[Path], key: Questionnaire) -> Answers:
    """Read rating sheets. A file, or a workbook's sheet, without a column of raters is one rater's."""
    sheets = list(_sheets(paths, key))
    parts = [_read_sheet(sheet, key, len(sheets) == 1) for sheet in sheets]
    cells, about = (pd.concat(tables, ignore_index=True) for tables in zip(*parts, strict=True))
    cells["rater"], files = unify(cells["rater"], cells["sheet"]), about.pop("sheet")
    # Clips are files, whose names may differ in case alone, so only their numbers get one spelling.
    numbered = about["clip"][numbers(about["clip"]).notna()]
    spellings = {name: unicodedata.normalize("NFC", name) for name in about["clip"]}
    spellings |= zip(numbered, unify(numbered, files[numbered.index]), strict=True)
    cells["clip"], about["clip"] = cells["clip"].map(spellings), about["clip"].map(spellings)
    for column in {"speaker", "group", "label"} & set(about):
        about[column] = unify(about[column].map(str, na_action="ignore"), files)
    cells = cells.dropna(subset="value")
    if cells.empty:
        raise DataError(f"{some([sheet.name for sheet in sheets])} holds no answers. Fill it in.")
    _refuse_repeats(cells)
    values = cells.pivot(index=["clip", "rater"], columns="item", values="value").reindex(columns=key.items)
    return Answers(values, _one_row_each(about))
