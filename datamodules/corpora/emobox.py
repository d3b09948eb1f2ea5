"""Any corpus of EmoBox (Ma et al., Interspeech 2024), from its folder below `data` in a clone of their repository."""

import json
import re
from collections.abc import Callable
from pathlib import Path

import pandas as pd

from mejaj.core.errors import DataError, some
from mejaj.core.files import read_text
from mejaj.datamodules.corpora.conversations import iemocap_speaker, meld_speaker
from mejaj.datamodules.files.tables.spreadsheets import read_table

_FOLD_FILE = re.compile(r".+_(train|valid|test)_fold_(\d+)\.jsonl")
_COLUMNS = {"key": "id", "wav": "audio", "emo": "label", "start_time": "start", "end_time": "end"}

_KNOWN: dict[str, tuple[str, Callable[[str, str], str | None]]] = {
    "cremad": ("crema-d", lambda key, speaker: speaker),
    "emodb": ("emodb", lambda key, speaker: speaker[-2:]),
    # EmoBox gives both sides of a dialogue to the actor whom the dialogue is named after.
    "iemocap": ("iemocap", lambda key, speaker: iemocap_speaker(key)),
    "meld": ("meld", lambda key, speaker: meld_speaker(speaker)),
    "msppodcast": ("msp-podcast", lambda key, speaker: speaker),
    "ravdess": ("ravdess", lambda key, speaker: speaker),
    "subesco": ("subesco", lambda key, speaker: speaker[0] + speaker[-2:]),
}
"""The corpora that have a reader too, with its name for the corpus and for a speaker. A model knows what it has heard
by those."""


def _fold_rows(path: Path) -> pd.DataFrame:
    table = read_table(path)
    if missing := [column for column in ("key", "wav", "emo") if column not in table or table[column].isna().any()]:
        raise DataError(f"{path} lacks {some(missing)} in some lines. Restore it from EmoBox.")
    return table.filter(items=_COLUMNS).rename(columns=_COLUMNS).rename(index=lambda row: f"{row} of {path.name}")


def _rows(folder: Path) -> pd.DataFrame:
    """One fold's sides as a `split` column, or each fold's test clips as a `fold` column."""
    found = ((_FOLD_FILE.fullmatch(path.name), path) for path in sorted(folder.glob("fold_*/[!.]*.jsonl")))
    files = {(match[1], match[2]): path for match, path in found if match}
    if not (folds := sorted({fold for _, fold in files})):
        raise DataError(
            f"{folder} has no fold_1/*_fold_1.jsonl. Give one corpus's folder, as in emobox:EmoBox/data/emodb."
        )
    if missing := [
        f"{side} of fold {fold}" for fold in folds for side in ("train", "test") if (side, fold) not in files
    ]:
        raise DataError(f"{folder} lacks the files for {some(missing)}. Restore them from EmoBox.")
    if len(folds) == 1:
        return pd.concat(_fold_rows(path).assign(split=side) for (side, _), path in files.items())
    rows = pd.concat(_fold_rows(files["test", fold]).assign(fold=fold) for fold in folds)
    for fold in folds:
        if set(_fold_rows(files["train", fold])["id"]) != set(rows["id"][rows["fold"] != fold]):
            raise DataError(f"{files['train', fold]} is not the test clips of the other folds. Restore the folds.")
    return rows


def _labels(folder: Path, codes: pd.Series) -> pd.Series:
    path = next(folder.glob("label_*.json"), None)
    try:
        names = dict(json.loads(read_text(path))) if path else {}
    except (ValueError, TypeError):
        raise DataError(f"{path} is not a mapping of labels. Restore it from EmoBox.") from None
    return codes.map(lambda code: str(names.get(code, code)).lower()).replace({"boredom": "bored"})


def _speakers(folder: Path, name: str, keys: pd.Series) -> list[str | None]:
    """From the corpus's STM file. Where that gives every clip a speaker of its own, they are not known."""
    path = folder / "data.seg.wrd.stm"
    listed = dict(re.findall(r"<id=(.*?),lang=\w+,spk=(.+),emotion=", read_text(path))) if path.is_file() else {}
    if len(set(listed.values())) == len(listed):
        return [None] * len(keys)
    spell = _KNOWN[name][1] if name in _KNOWN else lambda key, speaker: f"{name}/{speaker.rpartition('/')[2]}"
    return [spell(key, listed[key]) if key in listed else None for key in keys]


def read_emobox(folder: Path) -> pd.DataFrame:
    """The clips of its fold files, whose paths start from the clone. `attrs` say which corpus they are."""
    rows = _rows(folder)
    name = rows["id"].iloc[0].partition("-")[0]
    rows = rows.assign(
        audio=[str(folder.parent.parent / path) for path in rows["audio"]],
        label=_labels(folder, rows["label"]),
        speaker=_speakers(folder, name, rows["id"]),
    )
    corpus = _KNOWN[name][0] if name in _KNOWN else None
    rows.attrs = {"name": corpus or name, "corpus": corpus, "emobox": True}
    return rows
