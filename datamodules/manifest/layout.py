"""Labels and speakers that stand in the names of folders and files."""

import re
from pathlib import Path

import pandas as pd

from mejaj.core.errors import DataError, some
from mejaj.core.task import TRAITS, canonical
from mejaj.datamodules.manifest.names import side_of

FOLDER_RULES = {"folder": "the folder that holds each file", "top_folder": "each file's top folder"}

_CLASS = re.compile(
    r"(ang|hap|sad|neu|fea|dis|sur|exc|fru)\b|ang(er|ry)|happ|sadness|neutr|fear|disgust|surpris|calm|bored|joy"
    rf"|excit|frustrat|contempt|anxi|positive|negative|{'|'.join(TRAITS)}"
)
_PERSON = re.compile(r"(speaker|spkr?|actor|talker|subj(ect)?|participant|patient|person)[ _-]?\d+")


def folder_names(rule: str, paths: pd.Series, folder: Path) -> pd.Series:
    """For `folder`, the folder that holds each file. For `top_folder`, the first below `folder` that is no split."""
    if rule == "folder":
        return paths.map(lambda path: Path(path).parent.name)
    below = (Path(path).parent.relative_to(folder).parts if Path(path).is_relative_to(folder) else () for path in paths)
    return pd.Series([next((name for name in own if not side_of(name)), None) for own in below], paths.index, object)


def pattern_names(rule: str, paths: pd.Series) -> pd.Series:
    """The first group of a pattern in each file's name."""
    try:
        pattern = re.compile(rule)
    except re.error as error:
        raise DataError(f"speaker={rule} is not a valid pattern: {error}.") from None
    matches = {name: pattern.search(name) for name in (Path(path).name for path in paths)}
    names = {name: match[min(pattern.groups, 1)] or None for name, match in matches.items() if match}
    if unmatched := [name for name in matches if name not in names]:
        raise DataError(f"speaker={rule} does not match {some(unmatched, 5)}. Change the pattern or the names.")
    return pd.Series([names[Path(path).name] for path in paths], paths.index, dtype=object)


def _share(pattern: re.Pattern[str], names: set[str]) -> float:
    return sum(bool(pattern.match(canonical(name).replace("_", " "))) for name in names) / max(len(names), 1)


def are_emotions_or_traits(labels: set[str]) -> bool:
    """Whether most of some labels are such as people have."""
    return _share(_CLASS, labels) >= 0.5


def check_class_folders(rows: pd.DataFrame, folder: Path) -> None:
    """Raise if the top folders, which are taken for the classes, seem to be something else."""
    top = set(rows["label"])
    lower = {Path(path).parent.name for path in rows["audio"]} - top
    people = _share(_PERSON, top) == 1
    if not _share(_CLASS, top) and (are_emotions_or_traits(lower) or (people and len(lower) > 1)):
        raise DataError(
            f"In {folder}, the lower folders ({some(sorted(lower), 4)}) look like the classes, and the top ones "
            f"({some(sorted(top), 4)}) do not. Add label=folder, with speaker=top_folder if those are the speakers. "
            "If the top folders are the classes, add label=top_folder."
        )
    if people and all(name.lower().startswith("actor") for name in top):
        raise DataError(
            f"The folders in {folder} are actors, not classes. RAVDESS and BanglaSER both look like this, with "
            f"different codes: write ravdess:{folder} or banglaser:{folder}."
        )
