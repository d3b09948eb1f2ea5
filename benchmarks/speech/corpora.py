"""Readers for corpora that only the benchmarks use. Each gives the columns `audio`, `label` and `speaker`."""

import argparse
import json
from pathlib import Path

import datasets
import pandas as pd

from mejaj.datamodules.corpora.emotion import read_ravdess
from mejaj.datamodules.files.walking import audio_files


def dataset(rows: pd.DataFrame) -> datasets.Dataset:
    return datasets.Dataset.from_pandas(rows.reset_index(drop=True))


def add_more(parser: argparse.ArgumentParser) -> None:
    """The option `--more NAME=FOLDER...`, for corpora that are not in DATA."""

    def pair(word: str) -> tuple[str, Path]:
        name, _, folder = word.partition("=")
        return name, Path(folder).absolute()

    parser.add_argument("--more", nargs="+", type=pair, default=[], metavar="NAME=FOLDER")


def common_voice(folder: Path, scratch: Path, *, test: bool) -> Path:
    """Links to the locales that the built-in models learn from, or to every third one, which they never hear."""
    (links := scratch / ("test" if test else "training")).mkdir()
    for place, table in enumerate(sorted(folder.glob("*/validated.tsv"), key=lambda path: path.parent.name)):
        if (place % 3 == 2) == test:
            (links / table.parent.name).symlink_to(table.parent)
    return links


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


READERS = {"ravdess": read_ravdess, "ased": read_ased, "spanish": read_spanish}
"""Of the corpora that the built-in models are tested on."""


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
