"""Emotion corpora of conversations, whose labels stand in files beside the audio: IEMOCAP, MSP-Podcast and MELD."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path

import pandas as pd

from mejaj.core.errors import DataError
from mejaj.core.files import read_text
from mejaj.datamodules.files.tables.cells import refuse_rows
from mejaj.datamodules.files.tables.spreadsheets import read_columns, read_table
from mejaj.datamodules.files.walking import audio_files, files_below

_IEMOCAP_CODES = {"ang": "angry", "dis": "disgust", "exc": "excited", "fea": "fear", "fru": "frustrated"}
_IEMOCAP_CODES |= {"hap": "happy", "neu": "neutral", "oth": "other", "sad": "sad", "sur": "surprise"}
_IEMOCAP_USUAL = {"ang": "angry", "exc": "happy", "hap": "happy", "neu": "neutral", "sad": "sad"}
_TURN = r"Ses0(?P<session>\d)[FM]_(?P<style>impro|script)\w+_(?P<sex>[FM])\d+"
_SUMMARY = re.compile(
    rf"\[[\d.]+ - [\d.]+\]\s+(?P<id>{_TURN})\s+(?P<code>\w+)\s+"
    r"\[(?P<valence>[\d.]+), *(?P<arousal>[\d.]+), *(?P<dominance>[\d.]+)\]"
)

_MSP_CODES = {"A": "angry", "C": "contempt", "D": "disgust", "F": "fear", "H": "happy", "N": "neutral", "S": "sad"}
_MSP_CODES |= {"U": "surprise"}
_MSP_COLUMNS = {"FileName": "id", "EmoClass": "label", "EmoAct": "arousal", "EmoVal": "valence", "EmoDom": "dominance"}
_MSP_COLUMNS |= {"SpkrID": "speaker", "Gender": "gender", "Split_Set": "split"}

_MELD_NAMES = {"anger": "angry", "joy": "happy", "sadness": "sad"}
_MELD_FOLDERS = {"train": "train_splits", "dev": "dev_splits_complete", "test": "output_repeated_splits_test"}
# In the published archive, the first cannot be decoded and the second is missing.
_MELD_BROKEN = ("train/dia125_utt3", "dev/dia110_utt7")


def _file(folder: Path, name: str) -> Path | None:
    return next(iter(files_below(folder, lambda own: own.lower() == name)), None)


def _needed(folder: Path, name: str) -> Path:
    if (path := _file(folder, name)) is None:
        raise DataError(f"{folder} has no {name}. Give the folder that holds the corpus's labels and its audio.")
    return path


def _recordings(folder: Path, names: Iterable[str]) -> list[str]:
    """Each clip's file, in any format and subfolder. A missing one is left for the check of the audio to name."""
    files = {path.stem: path for path in audio_files(folder)}
    return [str(files.get(Path(name).stem, folder / name)) for name in names]


def iemocap_speaker(turn: str) -> str | None:
    """`Ses01F_impro01_M000` is by `Ses01M`. The first F says only who wore the markers."""
    return f"Ses0{match['session']}{match['sex']}" if (match := re.search(_TURN, turn)) else None


def _turns(path: Path) -> Iterator[dict]:
    """A dialogue's turns. `C-E2` is an evaluator's line; `C-F1` and `C-M1` are the actors' own, and are not counted."""
    script = path.parents[1] / "transcriptions" / path.name
    words = dict(re.findall(r"^(\w+) \[.*?\]: *(.*)", read_text(script), re.MULTILINE)) if script.is_file() else {}
    for block in re.split(r"^(?=\[)", read_text(path), flags=re.MULTILINE)[1:]:
        if not (turn := _SUMMARY.match(block)):
            raise DataError(f"{path}: '{block.splitlines()[0][:80]}' is not a line of IEMOCAP. Restore the file.")
        answers = ";".join(re.findall(r"^C-E\d+:([^(\n]*)", block, re.MULTILINE))
        heard = (_IEMOCAP_CODES.get(answer[:3].lower(), "other") for answer in re.findall(r"\w[\w ]*", answers))
        yield {name: turn[name] for name in ("id", "session", "arousal", "valence", "dominance")} | {
            "label": _IEMOCAP_USUAL.get(turn["code"]),
            "category": _IEMOCAP_CODES.get(turn["code"]),
            "perceived": Counter(heard) or None,
            "speaker": iemocap_speaker(turn["id"]),
            "gender": "female" if turn["sex"] == "F" else "male",
            "style": "improvised" if turn["style"] == "impro" else "scripted",
            "text": words.get(turn["id"]),
        }


def read_iemocap(folder: Path) -> pd.DataFrame:
    """The turns in `Session1/dialog/EmoEvaluation/*.txt`. `label` is the usual four classes, with excited as happy."""
    files = files_below(folder, lambda name: name.startswith("Ses0") and name.endswith(".txt"))
    rows = pd.DataFrame([turn for path in files if path.parent.name == "EmoEvaluation" for turn in _turns(path)])
    if rows.empty:
        raise DataError(f"{folder} has no Session1/dialog/EmoEvaluation. Give the folder that holds the sessions.")
    rows.attrs["partly_labelled"] = True
    return rows.assign(audio=_recordings(folder, rows["id"] + ".wav"), language="en")


def _msp_votes(path: Path) -> dict[str, Counter]:
    """The workers' primary emotions: a column of its own in some versions, and in others a field of `EmoDetail`."""
    table = read_table(path)
    if "EmoDetail" in table:
        table["EmoClass_Major"] = table["EmoDetail"].str.split(";", n=2).str[1]
    if not {"FileName", "EmoClass_Major"} <= set(table):
        raise DataError(f"{path} lacks the columns FileName and EmoClass_Major. Restore it from the corpus.")
    votes, emotions = defaultdict[str, Counter](Counter), set(_MSP_CODES.values())
    for name, answer in zip(table["FileName"], table["EmoClass_Major"].str.strip().str.lower(), strict=True):
        if answer in emotions:
            votes[name][answer] += 1
    return dict(votes)


def read_msp_podcast(folder: Path) -> pd.DataFrame:
    """`Labels/labels_consensus.csv`. The classes X (no agreement) and O (other) are no `label`."""
    path = _needed(folder, "labels_consensus.csv")
    rows = read_columns(path, list(_MSP_COLUMNS)).rename(columns=_MSP_COLUMNS)
    refuse_rows(str(path), rows["id"].isna(), "FileName is empty. Restore the file.")
    rows = rows.assign(label=rows["label"].map(_MSP_CODES), gender=rows["gender"].str.lower(), language="en")
    rows["test_set"] = rows["split"].where(rows["split"].str.startswith("Test", na=False))
    rows.attrs["partly_labelled"] = True
    if (detailed := path.with_name("labels_detailed.csv")).is_file():
        rows["perceived"] = list(map(_msp_votes(detailed).get, rows["id"]))
    else:
        rows.attrs["lacks"] = {"perceived": "Labels/labels_detailed.csv"}
    return rows.assign(audio=_recordings(folder, rows["id"]))


def meld_speaker(name: str) -> str | None:
    """`Joey/Drake` is Joey in a role, and `Ross and Joey` is no one person."""
    return None if re.search(r"^(All|Both)$|\band\b", name) else name.partition("/")[0]


def read_meld(folder: Path) -> pd.DataFrame:
    """`train_sent_emo.csv` with `train_splits/dia0_utt0.mp4`, and the like for dev and test, whose names recur."""
    files = {}
    for path in sorted(audio_files(folder), key=lambda path: path.suffix != ".mp4"):  # Extracted audio is read faster.
        if parts := re.findall("|".join(_MELD_FOLDERS), path.parent.relative_to(folder).as_posix().lower()):
            files[f"{parts[-1]}/{path.stem}"] = path
    columns, rows = ["Utterance", "Speaker", "Emotion", "Sentiment", "Dialogue_ID", "Utterance_ID"], []
    for part, videos in _MELD_FOLDERS.items():
        table = read_columns(path := _needed(folder, f"{part}_sent_emo.csv"), columns)
        refuse_rows(str(path), table[columns[1:]].isna().any(axis=1), "a cell is empty. Restore the file.")
        for text, speaker, emotion, sentiment, dialogue, utterance in table.itertuples(index=False):
            if (key := f"{part}/{(stem := f'dia{dialogue}_utt{utterance}')}") not in _MELD_BROKEN:
                labels = {"label": _MELD_NAMES.get(emotion, emotion), "sentiment": sentiment}
                audio = str(files.get(key, folder / videos / f"{stem}.mp4"))
                rows.append(
                    {"id": key, "audio": audio, "text": text, "speaker": meld_speaker(speaker), "split": part} | labels
                )
    return pd.DataFrame(rows).assign(language="en")
