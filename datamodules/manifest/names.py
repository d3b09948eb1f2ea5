"""Names as people write them: of columns, of labels and speakers, and of files."""

import os
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable
from pathlib import Path

import pandas as pd

from mejaj.core.task import TRAITS, canonical

ALIASES = {
    "audio": (
        "audio",
        "path",
        "file",
        "filename",
        "filepath",
        "audiopath",
        "audiofile",
        "audiofilepath",
        "wav",
        "clip",
    ),
    "text": ("text", "transcript", "transcription", "sentence"),
    "label": ("label", "labels", "emotion", "class"),
    "speaker": ("speaker", "speakerid", "speakername", "spk", "spkid", "actor", "actorid", "clientid"),
    **{name: (name,) for name in ("id", "group", "language", "start", "end", "channel", "split", *TRAITS)},
}


def find_column(columns: Iterable[str], names: Iterable[str]) -> str | None:
    """The column with the first of these names, whatever its case, spaces and underscores."""
    found = {re.sub(r"[ _-]", "", canonical(column)): column for column in columns}
    plain = (re.sub(r"[ _-]", "", canonical(name)) for name in names)
    return next((found[name] for name in plain if name in found), None)


def rated_traits(columns: Iterable[str]) -> list[str]:
    """The columns of trait scores in a table that `mejaj ratings` wrote."""
    names = list(columns)
    return [name for name in names if f"{name}_ratings" in names and f"{name}_high" in names]


def unify(names: pd.Series) -> pd.Series:
    """One spelling for names that differ in case, spaces or Unicode form: lower case if used, else the commonest."""
    counts = Counter(names.dropna())
    chosen: dict[str, str] = {}
    for name in sorted(counts, key=lambda name: (name != canonical(name), -counts[name], name)):
        chosen.setdefault(canonical(name), unicodedata.normalize("NFC", name))
    return names.map({name: chosen[canonical(name)] for name in counts})


def locate(folder: Path, written: str) -> str:
    """A table's path, which may come from Windows, or from macOS, which decomposes accented letters."""
    path = written.replace("\\", "/")
    forms = (path, *(unicodedata.normalize(form, path) for form in ("NFC", "NFD")))
    places = [base / Path(form).expanduser() for base in (folder, Path.cwd()) for form in forms]
    return os.fspath(next((place for place in places if os.path.exists(place)), places[0]))  # noqa: PTH110
