"""Finding the audio files that a table names."""

import os
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path

from mejaj.core.errors import DataError
from mejaj.datamodules.files.walking import audio_files, is_audio_name

_AUDIO_FOLDER = re.compile(r"((audio|clip|wav|mp3|flac|recording|sound|media)s?[ _-]?)+(files|\d+k(hz)?)?", re.I)

_Parts = tuple[str, ...]


def path_parts(name: str) -> _Parts:
    """A path's parts in the form in which they are compared: without the audio's ending, in any case."""
    text = unicodedata.normalize("NFC", name).casefold().replace("\\", "/")
    return tuple(part for part in (text.rpartition(".")[0] if is_audio_name(text) else text).split("/") if part != ".")


def as_written(folder: Path, name: str) -> str:
    """A table's path, which may come from Windows, from the folder."""
    return os.path.join(folder.absolute(), _typed(name))  # noqa: PTH118 (Path takes ten times as long.)


def _typed(name: str) -> str:
    return os.path.expanduser(name.strip('"').replace("\\", "/").removeprefix("./"))  # noqa: PTH111


def _best(name: str, files: list[str]) -> list[str]:
    """Of files that differ in case or ending, those most like the name."""
    if len(files) < 2:
        return files
    own = name.rpartition("/")[2]
    stem = own.rpartition(".")[0] if is_audio_name(own) else own
    exact = [file for file in files if Path(file).name == own]
    return exact or [file for file in files if Path(file).stem == stem] or files


def _in_place(names: Iterable[str], bases: Sequence[Path]) -> dict[str, list[str]]:
    """The files at the names' own places, from the first base that has any. Each folder is listed at most once."""

    @cache
    def listing(folder: str) -> dict[_Parts, list[str]]:
        files = defaultdict(list)
        with suppress(OSError, ValueError):
            for entry in filter(is_audio_name, os.listdir(folder)):  # noqa: PTH208
                files[path_parts(entry)].append(folder + os.sep + entry)
        return files

    def at(path: str) -> list[str]:
        if os.path.isfile(path):  # noqa: PTH113
            return [path]
        folder, file = os.path.split(path)
        forms = (listing(form) for form in {folder, *(unicodedata.normalize(to, folder) for to in ("NFC", "NFD"))})
        return next((_best(file, files[key]) for files in forms if files and (key := path_parts(file)) in files), [])

    starts = list(dict.fromkeys(os.fspath(base.absolute()) for base in bases))
    return {name: next(filter(None, (at(os.path.join(start, name)) for start in starts)), []) for name in names}  # noqa: PTH118


def _below(names: Iterable[str], everyone: Iterable[str], folders: Iterable[Path]) -> dict[str, list[str]]:
    """The files below some folders whose paths end like the names.

    A path from another computer may lose its first folders, as long as it stays unlike `everyone` else. Other names
    lose none: `b/1.wav` is never `a/1.wav`.
    """
    endings = defaultdict(list)
    for folder in map(Path.absolute, folders):
        for file in audio_files(folder):
            parts = path_parts(file.relative_to(folder.parent).as_posix())
            for start in range(len(parts)):
                endings[parts[start:]].append(os.fspath(file))
    if not endings:
        return {}
    uses = Counter(parts[start:] for parts in set(map(path_parts, everyone)) for start in range(len(parts)))

    def matches(name: str) -> list[str]:
        parts = path_parts(name)
        foreign = parts and (not parts[0] or ":" in parts[0])
        tails = [parts, *(parts[start:] for start in range(1, len(parts)) if foreign and uses[parts[start:]] == 1)]
        return next((_best(name, endings[tail]) for tail in tails if tail in endings), [])

    return {name: matches(name) for name in names}


def _audio_folders(folder: Path) -> list[Path]:
    """The folders in and beside a table's that are named like `clips` or `Audios`."""
    near = {path for parent in (folder, folder.parent) for path in parent.glob("*/")}
    return sorted(path for path in near if _AUDIO_FOLDER.fullmatch(path.name) and path != folder)


def find_audio(names: Sequence[str], folder: Path, root: Path | None = None) -> list[list[str]]:
    """For each name in a table that lies in `folder`, the files that it may stand for: none, one or several.

    A name may lack its ending, or have another. With a `root`, files are looked for anywhere below it. Without, names
    start from the table's folder or the working directory. Only if none leads to a file from there do they start from
    the folder above, or from a folder of audio nearby.
    """
    if root is not None and not root.is_dir():
        raise DataError(f"{root} is not a folder. Give the folder that holds the recordings.")
    typed, folder = [_typed(name) for name in names], folder.absolute()
    found = _in_place(dict.fromkeys(typed), [root] if root else [folder, Path.cwd()])
    if root is None and not any(found.values()):
        found = _in_place(found, [folder.parent] if any("/" in name for name in found) else [])
    if (lost := [name for name, files in found.items() if not files]) and (root or len(lost) == len(found)):
        found |= _below(lost, found, [root] if root else _audio_folders(folder))
    return [found[name] for name in typed]
