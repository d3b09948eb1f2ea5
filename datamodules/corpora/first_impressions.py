"""The transcripts of ChaLearn's First Impressions, as one CSV file for each part."""

from pathlib import Path

import pandas as pd

from mejaj.core.errors import DataError, some
from mejaj.core.task import TRAITS
from mejaj.datamodules.files.tables.cells import numbers
from mejaj.datamodules.files.tables.spreadsheets import read_columns

_PARTS = ("training", "validation", "test")
_COLUMNS = ("clip", "transcript", *TRAITS)


def _part(folder: Path, name: str) -> pd.DataFrame:
    path = next(folder.rglob(f"{name}.csv"), None)
    if path is None:
        raise DataError(f"{folder} has no {name}.csv. Give a folder with a CSV file for each of {some(_PARTS)}.")
    return read_columns(path, _COLUMNS).assign(split=name).rename(index=lambda row: f"{row} of {path.name}")


def read_first_impressions(folder: Path) -> pd.DataFrame:
    """Each clip's transcript and traits from 0 to 1. Its group is the video that it was cut from."""
    rows = pd.concat(_part(folder, name) for name in _PARTS).rename(columns={"clip": "id", "transcript": "text"})
    # The corpus's column of this name holds emotional stability.
    rows["neuroticism"] = 1 - numbers(rows["neuroticism"])
    return rows.assign(group=rows["id"].str.partition(".")[0], language="en")
