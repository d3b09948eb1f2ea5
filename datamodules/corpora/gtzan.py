"""The GTZAN genre collection, which the music paper calls MARSYAS."""

from pathlib import Path

import pandas as pd

from mejaj.core.errors import DataError, some
from mejaj.datamodules.files.folders import file_rows


def read_gtzan(folder: Path) -> pd.DataFrame:
    """`genres/blues/blues.00000`: the genre and the excerpt's number. One that is there in two formats counts once."""
    rows = file_rows(folder)
    stems = rows["audio"].map(lambda path: Path(path).stem.lower())
    genres = stems.str.extract(r"^([a-z]+)\.\d{5}$")[0]
    if strangers := list(rows["id"][genres.isna()]):
        raise DataError(
            f"In {folder}, these files are not named as in GTZAN (blues.00000): {some(strangers, 5)}. "
            "Move other audio out of its folder, or give class folders without gtzan: in front."
        )
    return rows.assign(label=genres, genre=genres, song=stems).drop_duplicates("song")
