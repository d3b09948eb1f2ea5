"""Finding the files below a folder."""

import os
import re
from collections.abc import Callable
from pathlib import Path

from mejaj.core.errors import DataError

_AUDIO_NAME = re.compile(
    r".*\.(3g2|3gpp?|aac|ac3|aif[cf]?|amr|ape|asf|au|avi|caf|flac|flv|m2?ts|m4[abv]|mk[av]|mov|mp[234]|mpe?g|mxf|"
    r"og[agv]|opus|rf64|sph|spx|vob|w64|wave?|web[am]|wm[av]|wv)",
    re.IGNORECASE | re.DOTALL,
)


def is_audio_name(name: str) -> bool:
    """Whether a name ends like an audio file's."""
    return bool(_AUDIO_NAME.fullmatch(name))


def audio_files(folder: Path) -> list[Path]:
    """Every audio file below a folder."""
    return files_below(folder, is_audio_name)


def files_below(folder: Path, wanted: Callable[[str], bool]) -> list[Path]:
    """The files whose names are wanted, sorted, without hidden files and macOS's litter. Links are followed."""
    found = []
    for parent, folders, names in os.walk(folder, followlinks=True, onerror=_unlistable):
        here = Path(parent)
        above = {step.resolve() for step in (here, *here.parents, *here.resolve().parents)}
        folders[:] = [
            name for name in folders if name[0] != "." and name != "__MACOSX" and (here / name).resolve() not in above
        ]
        found += [here / name for name in names if name[0] != "." and wanted(name)]
    return sorted(found)


def _unlistable(error: OSError) -> None:
    raise DataError(f"{error.filename} cannot be listed ({error.strerror}). Check the path and its permissions.")
