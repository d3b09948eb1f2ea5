"""The SSPNet Speaker Personality Corpus."""

from pathlib import Path

import pandas as pd

from mejaj.core.errors import DataError, some
from mejaj.core.task import TRAITS
from mejaj.datamodules.files.folders import file_rows
from mejaj.datamodules.files.tables.cells import numbers
from mejaj.datamodules.files.tables.spreadsheets import read_columns
from mejaj.datamodules.ratings.questionnaire import load_questionnaire
from mejaj.datamodules.ratings.scoring import clip_table
from mejaj.datamodules.ratings.sheets import read_sheets


def _sheets(folder: Path, pattern: str, columns: tuple[str, ...]) -> pd.DataFrame:
    """The given columns of every matching sheet, indexed by clip."""
    sheets = [read_columns(path, ["clip_id", *columns]).set_index("clip_id") for path in sorted(folder.rglob(pattern))]
    if not sheets:
        raise DataError(f"{folder} has no {pattern}. Give the folder that holds Audio_clips, Metadata and the scores.")
    return pd.concat(sheets)


def _scores(folder: Path) -> pd.DataFrame:
    """All that `mejaj ratings` gives; or only the mean scores, from a copy that lacks the listeners' answers."""
    if sheets := sorted(folder.rglob("item_res_*.csv")):
        key = load_questionnaire("bfi10")
        return clip_table(key, read_sheets(sheets, key).values)
    return _sheets(folder, "Score_*.csv", TRAITS).apply(numbers).groupby("clip_id").mean()


def read_sspnet(folder: Path) -> pd.DataFrame:
    """Each clip with the mean of its listeners' BFI-10 scores, from -4 to 4."""
    rows = file_rows(folder)
    stems = [Path(name).stem for name in rows["id"]]
    scores = _scores(folder)
    metadata = _sheets(folder, "Metadata.csv", ("speaker_id", "gender")).groupby("clip_id").first()
    if unmatched := sorted(set(stems) ^ set(scores.index) | set(stems) - set(metadata.index)):
        raise DataError(f"In {folder}, these clips lack audio, scores or metadata: {some(unmatched, 5)}. Restore them.")
    rows = rows.join(scores.loc[stems].set_axis(rows.index))
    rows["speaker"] = metadata.loc[stems, "speaker_id"].to_numpy()
    rows["gender"] = metadata.loc[stems, "gender"].map({"M": "male", "F": "female"}).to_numpy()
    return rows.assign(language="fr")
