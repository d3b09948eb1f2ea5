"""Readers for corpora that only the benchmarks use. Each gives the columns `audio`, `label` and `speaker`."""

import csv
import json
from pathlib import Path

import datasets
import pandas as pd

from mejaj.datamodules.files.walking import audio_files


def dataset(rows: pd.DataFrame) -> datasets.Dataset:
    return datasets.Dataset.from_pandas(rows.reset_index(drop=True))


def read_ased(folder: Path) -> pd.DataFrame:
    """`05Angry/a5-03-01-02-50`: emotion, sentence, repetition, gender, speaker (Retta et al., 2022)."""
    emotions = {"n": "neutral", "f": "fear", "h": "happy", "s": "sad", "a": "angry"}
    rows = [(str(path), emotions[path.stem[0].lower()], path.stem.split("-")[-1][:2]) for path in audio_files(folder)]
    return pd.DataFrame(rows, columns=["audio", "label", "speaker"])


def read_spanish(folder: Path) -> pd.DataFrame:
    """`data/7/Tristeza_12` of github.com/rcebrian/speech-emotion-recognition: a folder for each speaker."""
    emotions = {"Alegria": "happy", "Asco": "disgust", "Ira": "angry", "Miedo": "fear", "Neutro": "neutral"}
    emotions |= {"Sorpresa": "surprise", "Tristeza": "sad"}
    rows = [(str(path), emotions[path.stem.split("_")[0]], path.parent.name) for path in audio_files(folder)]
    return pd.DataFrame(rows, columns=["audio", "label", "speaker"])


def read_common_voice(folder: Path) -> pd.DataFrame:
    """`LOCALE/clips` and `LOCALE/validated.tsv`. Read sentences have no emotion labels, and count as neutral."""
    rows = []
    for table in sorted(folder.glob("*/validated.tsv")):
        for row in pd.read_csv(table, sep="\t", quoting=csv.QUOTE_NONE).itertuples():
            if (path := table.parent / "clips" / row.path).is_file():
                rows.append((str(path), "neutral", row.client_id[:16], table.parent.name))
    return pd.DataFrame(rows, columns=["audio", "label", "speaker", "locale"])


def read_harper_valley(folder: Path) -> pd.DataFrame:
    """The turns of routine bank calls that have words, by the human transcripts. They count as neutral."""
    rows = []
    for call, transcript in enumerate(sorted(folder.glob("transcript/*.json"))):
        for turn in json.loads(transcript.read_bytes()):
            if any(word[0] not in "[<" for word in turn["human_transcript"].split()):
                side, start = turn["speaker_role"], turn["start_ms"] / 1000
                path = next(folder.glob(f"audio/{side}/{transcript.stem}.*"))
                rows.append((str(path), "neutral", f"{call}{side}", start, start + turn["duration_ms"] / 1000, call))
    return pd.DataFrame(rows, columns=["audio", "label", "speaker", "start", "end", "call"])
