"""The SSPNet Speaker Personality Corpus."""

from pathlib import Path

import pandas as pd

from mejaj.core.errors import DataError, some
from mejaj.core.task import TRAITS
from mejaj.datamodules.folders import file_rows
from mejaj.datamodules.tables import numbers, read_table


def _sheets(folder: Path, pattern: str, columns: tuple[str, ...]) -> pd.DataFrame:
    """The given columns of every matching sheet, indexed by clip."""
    sheets = []
    for path in sorted(folder.rglob(pattern)):
        sheet = read_table(path).rename(columns=str.lower)
        if missing := [column for column in ("clip_id", *columns) if column not in sheet]:
            raise DataError(f"{path} lacks the columns {some(missing)}. Restore it from the corpus.")
        sheets.append(sheet.set_index("clip_id")[list(columns)])
    if not sheets:
        raise DataError(f"{folder} has no {pattern}. Give the folder that holds Audio_clips, Metadata and the scores.")
    return pd.concat(sheets)


def read_sspnet(folder: Path) -> pd.DataFrame:
    """Each clip with the mean of its listeners' BFI-10 scores, from -4 to 4."""
    rows = file_rows(folder)
    stems = [Path(name).stem for name in rows["id"]]
    scores = _sheets(folder, "Score_*.csv", TRAITS).apply(numbers).groupby("clip_id").mean()
    metadata = _sheets(folder, "Metadata.csv", ("speaker_id", "gender")).groupby("clip_id").first()
    if unmatched := sorted(set(stems) ^ set(scores.index) | set(stems) - set(metadata.index)):
        raise DataError(f"In {folder}, these clips lack audio, scores or metadata: {some(unmatched, 5)}. Restore them.")
    rows[list(TRAITS)] = scores.loc[stems].to_numpy()
    rows["speaker"] = metadata.loc[stems, "speaker_id"].to_numpy()
    rows["gender"] = metadata.loc[stems, "gender"].map({"M": "male", "F": "female"}).to_numpy()
    return rows.assign(language="fr")
