"""Acted emotion corpora, which carry their labels in the file names."""

import re
from collections import Counter
from collections.abc import Callable
from pathlib import Path

import pandas as pd

from mejaj.core.errors import DataError, some
from mejaj.datamodules.files.folders import file_rows
from mejaj.datamodules.files.tables.cells import numbers, refuse_rows
from mejaj.datamodules.files.tables.spreadsheets import read_columns

_Fields = dict[str, str]

# Two statements and two repetitions: BanglaSER has three of each, so it is refused instead of misread.
RAVDESS_NAME = r"0[1-3]-0[12]-0([1-8])-0[12]-(0[12])-0[12]-(\d\d)"
CREMAD_NAME = r"(1\d{3})_([A-Z]{3})_(ANG|DIS|FEA|HAP|NEU|SAD)_[A-Z]{1,2}"
_CREMAD_SILENT = "1076_MTI_SAD_XX"  # The published file holds only zeros.
SUBESCO_NAME = r"([FM])_(\d+)_.+_S_(\d+)_(ANGRY|DISGUST|FEAR|HAPPY|NEUTRAL|SAD|SURPRISE)_\d+\]?"


def _read(folder: Path, corpus: str, pattern: str, fields: Callable[[re.Match[str], Path], _Fields]) -> pd.DataFrame:
    """Rows for files whose stems match `pattern`. Mirrors hold some files twice, so a speaker's stem counts once."""
    rows: dict[tuple[str, str], _Fields] = {}
    strangers = []
    for row in file_rows(folder).to_dict("records"):
        path = Path(row["audio"])
        if match := re.fullmatch(pattern, path.stem.strip(), re.IGNORECASE):
            found = fields(match, path)
            rows.setdefault((found["speaker"], path.stem), row | found)
        else:
            strangers.append(row["id"])
    if strangers:
        raise DataError(
            f"In {folder}, these files are not named as in {corpus}: {some(strangers, 5)}. "
            "Check that this is the right corpus, and move other audio out of its folder."
        )
    return pd.DataFrame(list(rows.values()))


def _actor(number: str) -> _Fields:
    return {"speaker": number.zfill(2), "gender": "male" if int(number) % 2 else "female"}


def read_ravdess(folder: Path) -> pd.DataFrame:
    """`Actor_01/03-01-05-02-01-01-01`: modality, channel, emotion, intensity, statement, repetition, actor."""
    emotions = ("neutral", "calm", "happy", "sad", "angry", "fear", "disgust", "surprise")

    def fields(match: re.Match[str], path: Path) -> _Fields:
        return {"label": emotions[int(match[1]) - 1], "group": match[2], "language": "en", **_actor(match[3])}

    return _read(folder, "RAVDESS", RAVDESS_NAME, fields)


def read_banglaser(folder: Path) -> pd.DataFrame:
    """`Actor 01/03-01-03-02-01-01-01`: RAVDESS's seven fields, with other codes for the emotions."""
    emotions = ("happy", "sad", "angry", "surprise", "neutral")

    def fields(match: re.Match[str], path: Path) -> _Fields:
        # One official file names the wrong actor, so the folder is believed first.
        actor = re.fullmatch(r"actor[ _]*(\d+)", path.parent.name, re.IGNORECASE)
        speaker = _actor(actor[1] if actor else match[3])
        return {"label": emotions[int(match[1]) - 1], "group": match[2], "language": "bn", **speaker}

    return _read(folder, "BanglaSER", r"\d\d-\d\d-0([1-5])-\d\d-(\d\d)-\d\d-(\d\d)", fields)


def read_emodb(folder: Path) -> pd.DataFrame:
    """`wav/03a01Fa`: speaker, sentence, the emotion's German initial, take."""
    emotions = {"W": "angry", "L": "bored", "E": "disgust", "A": "fear", "F": "happy", "T": "sad", "N": "neutral"}

    def fields(match: re.Match[str], path: Path) -> _Fields:
        gender = "male" if match[1] in ("03", "10", "11", "12", "15") else "female"
        label = emotions[match[3].upper()]
        return {"label": label, "speaker": match[1], "group": match[2], "language": "de", "gender": gender}

    return _read(folder, "EMO-DB", r"(\d\d)([ab]\d\d)([WLEAFTN])[a-z]", fields)


def _cremad_votes(path: Path, emotions: dict[str, str]) -> dict[str, Counter]:
    """The votes of those who only heard the voice. They are the first of each clip's three rows, numbered 1xxxxx."""
    columns = {code[0]: emotion for code, emotion in emotions.items()}
    table = read_columns(path, ["fileName", *columns]).drop_duplicates("fileName")
    counts = table[list(columns)].apply(numbers).rename(columns=columns)
    refuse_rows(str(path), counts.isna().any(axis=1), "a count of votes is no number. Restore the file.")
    return {name: +Counter(own) for name, own in zip(table["fileName"], counts.to_dict("records"), strict=True)}


def read_cremad(folder: Path) -> pd.DataFrame:
    """`AudioWAV/1001_DFA_ANG_XX`: actor, sentence, intended emotion, level. `perceived` is the listeners' votes."""
    emotions = {"ANG": "angry", "DIS": "disgust", "FEA": "fear", "HAP": "happy", "NEU": "neutral", "SAD": "sad"}

    def fields(match: re.Match[str], path: Path) -> _Fields:
        return {"label": emotions[match[3].upper()], "speaker": match[1], "group": match[2].upper(), "language": "en"}

    # The makers' repository holds each clip as MP3 and video too.
    audio = folder / "AudioWAV" if (folder / "AudioWAV").is_dir() else folder
    rows = _read(audio, "CREMA-D", CREMAD_NAME, fields)
    rows = rows[~rows["id"].str.contains(_CREMAD_SILENT)].reset_index(drop=True)
    places = (
        place / own / "tabulatedVotes.csv" for place in (folder, audio.parent) for own in ("processedResults", "")
    )
    if not (path := next(filter(Path.is_file, places), None)):
        rows.attrs["lacks"] = {"perceived": "processedResults/tabulatedVotes.csv"}
        return rows
    rows.attrs["partly_labelled"] = True
    # In some copies one file's name ends in _X, where the table has _XX.
    votes = {name.rstrip("X"): own for name, own in _cremad_votes(path, emotions).items()}
    return rows.assign(perceived=[votes.get(Path(name).stem.strip().upper().rstrip("X")) for name in rows["id"]])


def read_subesco(folder: Path) -> pd.DataFrame:
    """`F_02_MONIKA_S_1_NEUTRAL_5`: gender, number, name, sentence, emotion, take. One name ends in a stray `]`."""

    def fields(match: re.Match[str], path: Path) -> _Fields:
        speaker = match[1].upper() + match[2].zfill(2)
        gender = "male" if speaker[0] == "M" else "female"
        return {"label": match[4].lower(), "speaker": speaker, "group": match[3], "language": "bn", "gender": gender}

    return _read(folder, "SUBESCO", SUBESCO_NAME, fields)
