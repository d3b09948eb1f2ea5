"""Checksummed, resumable downloads of corpora."""

import hashlib
import zipfile
from dataclasses import dataclass
from pathlib import Path

import requests

from mejaj.core.console import progress, say
from mejaj.core.errors import DataError
from mejaj.core.files import cache_folder, made_once, new_folder
from mejaj.datamodules.files.limits import check_archive

_ATTEMPTS = 4


@dataclass(frozen=True)
class Archive:
    """A zip file, with the MD5 that its publisher gives."""

    url: str
    md5: str


def _continue(url: str, file: Path) -> None:
    held = file.stat().st_size if file.exists() else 0
    headers = {"Accept-Encoding": "identity"} | ({"Range": f"bytes={held}-"} if held else {})
    with requests.get(url, headers=headers, stream=True, timeout=60) as response:
        if response.status_code == requests.codes.range_not_satisfiable:
            return
        response.raise_for_status()
        resumed = response.status_code == requests.codes.partial_content
        remaining = int(response.headers.get("Content-Length", 0))
        check_archive(remaining, 1, url)
        with (
            file.open("ab" if resumed else "wb") as output,
            progress("Downloading (MiB)", remaining >> 20 or None) as advance,
        ):
            for block in response.iter_content(1 << 16):
                advance(output.write(block) / 2**20)
                check_archive(output.tell(), 1, url)


def _download(archive: Archive, file: Path) -> None:
    say(f"Downloading {archive.url}")
    for attempt in range(1, _ATTEMPTS + 1):
        try:
            _continue(archive.url, file)
            break
        except requests.RequestException as error:
            if attempt == _ATTEMPTS or isinstance(error, requests.HTTPError):
                raise DataError(
                    f"{archive.url} could not be downloaded ({error}). Run the command again to continue, "
                    "or unpack the corpus yourself and give it as NAME:PATH."
                ) from None
    with file.open("rb") as content:
        found = hashlib.file_digest(content, lambda: hashlib.md5(usedforsecurity=False)).hexdigest()
    if found != archive.md5:
        file.unlink()
        raise DataError(f"{archive.url} has the checksum {found}, not {archive.md5}. Run the command again to retry.")


def unpack(file: Path, folder: Path) -> None:
    """Unpack a zip file that is within the limits. Nothing is written outside the folder."""
    with zipfile.ZipFile(file) as packed:
        entries = packed.infolist()
        check_archive(sum(entry.file_size for entry in entries), len(entries), file)
        # It drops ".." and absolute paths from names, makes no link, and stops at an entry's stated size.
        packed.extractall(folder)


def fetch(name: str, archive: Archive) -> Path:
    """The folder of an unpacked archive, which is downloaded once."""
    folder = cache_folder() / "corpora" / name

    def download() -> None:
        _download(archive, file := folder.with_suffix(".zip"))
        with new_folder(folder) as partial:
            unpack(file, partial)
        file.unlink()

    return made_once(folder, download)
