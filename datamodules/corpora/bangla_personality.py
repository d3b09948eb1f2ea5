"""Sk. and Alam's Bangla personality recordings: one speaker, and a folder for each class."""

import re
from pathlib import Path, PurePosixPath

import pandas as pd

from mejaj.core.errors import DataError, some
from mejaj.datamodules.files.folders import file_rows

_BEGINNINGS = {
    "openness": "open",
    "conscientiousness": "conscien",
    "extraversion": "extr[ao]ver",
    "agreeableness": "agree",
    "neuroticism": "neu?rotic",
}
_LEVEL = r"(high|low)[\W_]*"
# The takes that the paper kept of each sentence, and the number that it asked the speaker for.
_TAKES_OF_TRAITS, _TAKES_OF_LEVELS, _MOST_TAKES = 5, 4, 7
_USE_A_TABLE = "Give a table with the columns audio, label and group, where group names the sentence."


def trait_of(name: str) -> str | None:
    """The trait with which a folder's or file's name begins, after any High or Low: `LowExtrover` is extraversion."""
    for trait, beginning in _BEGINNINGS.items():
        if re.match(f"(?:{_LEVEL})?{beginning}", name.strip(), re.IGNORECASE):
            return trait
    return None


def _label(path: PurePosixPath) -> str | None:
    """The class of the innermost folder that names a trait. Its level may be a folder of its own: `Openness/High`."""
    folders = path.parent.parts
    traits = [trait for name in folders if (trait := trait_of(name))]
    levels = [
        match[1].lower()
        for name in folders
        if (match := re.match(_LEVEL, name, re.IGNORECASE)) and (match[0] == name or trait_of(name))
    ]
    return "_".join([*levels[-1:], traits[-1]]) if traits else None


def _sentences(names: pd.Series, takes: int) -> pd.Series:
    """The sentence of each file of one class, from the first number in its name."""
    found = names.map(lambda name: PurePosixPath(name).stem).str.extract(r"(\d+)", expand=False)
    if found.isna().any():
        raise DataError(
            f"These names have no number for the sentence: {some(list(names[found.isna()]), 5)}. {_USE_A_TABLE}"
        )
    numbers = found.map(int)
    counts = numbers.value_counts()
    if counts.max() > _MOST_TAKES:
        crowded = list(names[numbers == counts.idxmax()])
        raise DataError(
            f"Too many names share their first number to be one sentence: {some(crowded, 5)}. {_USE_A_TABLE}"
        )
    return numbers if counts.max() > 1 else (numbers - min(numbers.min(), 1)) // takes + 1


def read_bangla_personality(folder: Path) -> pd.DataFrame:
    """`Extroversion/12_3` for the five traits, or `HighExtrover/12_3` for their ten high and low classes.

    The paper does not say how its files are named. The first number in a name is taken for the sentence. Where no
    two files of a class share that number, it is a running count, and every five in a row (four, with ten classes)
    are one sentence. Equal sentence numbers form one group across the classes, in case they share their texts.
    """
    rows = file_rows(folder)
    rows["label"] = [_label(PurePosixPath(name)) for name in rows["id"]]
    if strangers := list(rows["id"][rows["label"].isna()]):
        raise DataError(
            f"In {folder}, these files are in no folder named after a trait, such as Openness or HighOpen: "
            f"{some(strangers, 5)}. Give the folder that holds the class folders, and move other audio out of it."
        )
    levelled = ~rows["label"].isin(_BEGINNINGS)
    if levelled.nunique() > 1:
        raise DataError(
            f"{folder} holds both the five traits ({rows['id'][~levelled].iloc[0]}) and their high and low classes "
            f"({rows['id'][levelled].iloc[0]}). Give the folder of one of the two sets."
        )
    takes = _TAKES_OF_LEVELS if levelled.all() else _TAKES_OF_TRAITS
    sentences = pd.concat([_sentences(names, takes) for _, names in rows.groupby("label")["id"]])
    return rows.assign(group=sentences.astype(str), speaker="1", language="bn")
