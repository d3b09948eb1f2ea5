"""The Bangla personality comments of Rudra et al."""

from pathlib import Path

import pandas as pd

from mejaj.core.errors import DataError
from mejaj.datamodules.corpora.bangla_personality import trait_of
from mejaj.datamodules.files.tables.spreadsheets import read_table


def read_rudra(folder: Path) -> pd.DataFrame:
    """`Train/OpennessTrain.xlsx` and `Test/OpennessTest.xlsx` for each trait, with the authors' split."""
    sheets = []
    for path in sorted(folder.rglob("[!.~]*.xlsx")):
        sheet, trait = read_table(path).rename(columns=str.lower), trait_of(path.stem)
        split = next((side for side in ("train", "test") if path.stem.lower().endswith(side)), None)
        if not (trait and split and "status_text" in sheet):
            raise DataError(f"{path} is not named like OpennessTrain.xlsx, or has no status_text column. Restore it.")
        ids = [f"{path.stem}:{row}" for row in sheet.index]
        sheets.append(pd.DataFrame({"id": ids, "text": list(sheet["status_text"]), "label": trait, "split": split}))
    if not sheets:
        raise DataError(f"{folder} holds no workbooks. Give the folder that holds Train and Test.")
    return pd.concat(sheets, ignore_index=True).assign(language="bn")
