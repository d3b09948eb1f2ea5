"""Reading text, and writing files and folders so that they appear whole or not at all."""

import json
import os
import shutil
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import platformdirs

from mejaj.core.errors import DataError, MejajError


def cache_folder() -> Path:
    """Where features and downloads are kept: `MEJAJ_CACHE`, or the user's cache folder."""
    return Path(os.environ.get("MEJAJ_CACHE") or platformdirs.user_cache_dir("mejaj"))


def absolute(path: str | os.PathLike[str]) -> Path:
    """A path without `~` or `..`. A link in it keeps its name."""
    return Path(os.path.normpath(Path(path).expanduser().absolute()))


def json_text(value: object) -> str:
    """The content of a JSON file that people can read."""
    return json.dumps(value, indent=2, ensure_ascii=False) + "\n"


def read_text(path: Path) -> str:
    """A UTF-8 or UTF-16 file's text, without its byte-order mark."""
    try:
        with path.open("rb") as file:
            return path.read_text(encoding=json.detect_encoding(file.read(4)))
    except UnicodeDecodeError:
        raise DataError(f"{path} is not UTF-8 text. Save it as UTF-8; in Excel, as 'CSV UTF-8' or .xlsx.") from None
    except OSError as error:
        raise DataError(f"{path} cannot be read ({error.strerror}). Check the path.") from None


def _beside(path: Path) -> Path:
    path.parent.mkdir(parents=True, exist_ok=True)
    return path.with_name(f".{uuid.uuid4().hex[:12]}.partial{path.suffix}")


@contextmanager
def new_file(path: Path) -> Iterator[Path]:
    """A temporary path to write, which takes the place of `path` if the block succeeds."""
    partial = _beside(path)
    try:
        yield partial
        partial.replace(path)
    except BaseException:
        partial.unlink(missing_ok=True)
        raise


def _content(folder: Path) -> list[Path]:
    """A folder's entries, without what a killed process left half written."""
    return [entry for entry in folder.iterdir() if not entry.match(".*.partial")]


def refuse_existing(path: Path, *, folder: bool = True) -> None:
    """Raise unless `path` is free for a new folder, which may fill an empty one, or for a new file."""
    if path.exists() and (not (folder and path.is_dir()) or _content(path)):
        raise MejajError(f"{path} already exists and is never overwritten. Choose another name, or delete it.")


@contextmanager
def new_folder(path: Path) -> Iterator[Path]:
    """A temporary folder to fill, whose content becomes `path` if the block succeeds. Nothing is overwritten."""
    refuse_existing(path)
    # An empty folder that exists is filled from inside, for it may be a mount point or the shell's own directory.
    partial = _beside(path / "content" if path.exists() else path)
    partial.mkdir()
    try:
        yield partial
    except BaseException:
        shutil.rmtree(partial)
        raise
    if not path.exists():
        partial.rename(path)
    elif _content(path):
        raise MejajError(f"Something else wrote to {path} in the meantime. The results are in {partial}.")
    else:
        for entry in list(partial.iterdir()):
            entry.rename(path / entry.name)
        partial.rmdir()


def made_once(folder: Path, make: Callable[[], object]) -> Path:
    """A folder in the cache, which `make` writes unless it is there. Other processes wait for it."""
    from filelock import FileLock

    folder.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(f"{folder}.lock"):
        if not folder.exists():
            make()
    return folder
