"""Rows from folders of audio files."""

import os
import re
from pathlib import Path

import pandas as pd

from mejaj.core.errors import DataError, some
from mejaj.datamodules.files.walking import audio_files

SPLIT_NAMES = {"train": "train", "training": "train", "test": "test", "testing": "test"} | dict.fromkeys(
    ("validation", "valid", "val", "dev"), "validation"
)


def file_rows(folder: Path) -> pd.DataFrame:
    """The `id` and `audio` of every audio file below a folder."""
    files = audio_files(folder)
    if not files:
        raise DataError(f"{folder} holds no audio files. Give the folder that holds the recordings.")
    ids = [file.relative_to(folder).as_posix() for file in files]
    if garbled := [name for name in ids if re.search("[\ud800-\udfff]", name)]:
        raise DataError(f"In {folder}, these names are not UTF-8: {some(garbled, 5)}. Rename the files.")
    return pd.DataFrame({"id": ids, "audio": [os.fspath(file.absolute()) for file in files]})


def read_class_folders(folder: Path) -> pd.DataFrame:
    """Rows from `folder/CLASS/.../file`, or from `folder/train/CLASS/...` beside `folder/test/CLASS/...`."""
    rows = file_rows(folder)
    parts = [name.split("/") for name in rows["id"]]
    if all(path[0].lower() in SPLIT_NAMES for path in parts):
        rows["split"] = [path.pop(0) for path in parts]
    if loose := [name for name, path in zip(rows["id"], parts, strict=True) if len(path) < 2]:
        raise DataError(
            f"In {folder}, these files are in no class folder: {some(loose, 5)}. Move each into a folder named after "
            "its class, give a table of paths and labels, or name a known corpus, as in emodb:PATH."
        )
    rows["label"] = [path[0] for path in parts]
    if all(re.fullmatch(r"actor[ _]\d+", label, re.IGNORECASE) for label in rows["label"]):
        raise DataError(
            f"The folders in {folder} are actors, not classes. RAVDESS and BanglaSER both look like this, with "
            f"different codes: write ravdess:{folder} or banglaser:{folder}."
        )
    if rows["label"].nunique() == 1 and min(map(len, parts)) > 2:
        raise DataError(f"{folder} has only one class folder. Did you mean {folder / parts[0][0]}?")
    return rows
