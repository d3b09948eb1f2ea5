"""Common Voice: sentences read aloud on volunteers' own microphones, without emotion labels."""

import csv
from pathlib import Path

import pandas as pd

from mejaj.core.errors import DataError


def read_common_voice(folder: Path) -> pd.DataFrame:
    """`validated.tsv` beside `clips`, in a folder or in each locale's below it. Read speech counts as neutral."""
    if not (tables := [*folder.glob("validated.tsv"), *sorted(folder.glob("*/validated.tsv"))]):
        raise DataError(f"{folder} holds no validated.tsv. Give the folder of one locale, or of several.")
    parts = []
    for table in tables:
        # Its sentences have quotation marks that are not escaped.
        rows = pd.read_csv(table, sep="\t", quoting=csv.QUOTE_NONE, usecols=["client_id", "path"], dtype=str)
        locale, names = table.parent.name, rows["path"]
        columns = {"id": f"{locale}/" + names, "audio": [str(table.parent / "clips" / name) for name in names]}
        parts.append(pd.DataFrame(columns | {"speaker": rows["client_id"].str[:10], "language": locale}))
    return pd.concat(parts, ignore_index=True).assign(label="neutral")
