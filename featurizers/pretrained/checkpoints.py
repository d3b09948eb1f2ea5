"""Finding a pretrained model's files, in a local folder or at one commit on the Hugging Face Hub."""

import json
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any

from mejaj.core.errors import FeaturizerError

_CONFIG = "config.json"


def folder_identity(folder: str) -> list[tuple[str, int, int]]:
    """A folder's files with their sizes and times, so that a model trained again in its place is another."""
    files = sorted(file for file in Path(folder).resolve().rglob("*") if file.is_file())
    return [(str(file), file.stat().st_size, file.stat().st_mtime_ns) for file in files]


class Checkpoint:
    """A folder, or a Hub repository whose files all come from one commit. The Hub is asked only for what is not cached.

    Args:
        name: A folder or a Hub id.
        revision: A branch, tag or commit of a repository; by default its main branch.
        checked: Whether the caller checks the weights by their digest. The main branch then stands in for a revision
            that cannot be had, as on a mirror, offline, or after a repository's history was rewritten.
    """

    def __init__(self, name: str, revision: str | None = None, *, checked: bool = False) -> None:
        self.name, self._revision, self._checked = name, revision, checked
        self.local = Path(name).is_dir()

    def _cached(self, name: str, revision: str | None) -> Path | None:
        from huggingface_hub import try_to_load_from_cache

        with suppress(ValueError):  # No Hub id, which is reported if a file is ever needed.
            if isinstance(path := try_to_load_from_cache(self.name, name, revision=revision), str):
                return Path(path)
        return None

    def _fetch(self, name: str, revision: str | None) -> Path:
        from huggingface_hub import hf_hub_download

        try:
            return self._cached(name, revision) or Path(hf_hub_download(self.name, name, revision=revision))
        except Exception as error:  # The client's transports share no base class.
            raise self.unreachable(name, revision, error) from error

    def unreachable(self, name: str, revision: str | None, error: Exception) -> FeaturizerError:
        """The error for a file that could not be downloaded."""
        cause = (str(error) or type(error).__name__).splitlines()[0]
        return FeaturizerError(
            f"Could not get {name} of '{self.name}'{f' at {revision}' if revision else ''}: {cause}\n"
            "Check the name and the connection, or name a local folder in its place."
        )

    @cached_property
    def folder(self) -> Path:
        """Where the files are. In the Hub's cache it is named by the commit."""
        if self.local:
            return Path(self.name)
        main = None
        if self._checked and not self._cached(_CONFIG, self._revision):
            # This also leaves the main branch's commit in the cache, where a recipe finds these files when offline.
            with suppress(FeaturizerError):
                main = self._fetch(_CONFIG, None)
        try:
            config = self._fetch(_CONFIG, self._revision)
        except FeaturizerError:
            if main is None:
                raise
            config = main
        self._revision = config.parent.name
        return config.parent

    @property
    def revision(self) -> str | None:
        """The commit, as far as it is known without asking the Hub. A folder has none."""
        if self.local:
            return None
        config = self._cached(_CONFIG, self._revision)
        return config.parent.name if config else self._revision

    @cached_property
    def identity(self) -> object:
        """What tells these weights from others of the same name, in a cache's key."""
        return folder_identity(self.name) if self.local else (self.name, self.folder.name)

    def file(self, name: str) -> Path:
        """One file, which is downloaded if need be."""
        if (path := self.folder / name).is_file():
            return path
        if self.local:
            raise FeaturizerError(f"{self.name} has no {name}. Give a folder written by save_pretrained.")
        return self._fetch(name, self.folder.name)

    def settings(self, name: str = _CONFIG) -> dict[str, Any]:
        """One of its JSON files, without importing transformers."""
        content = self.file(name).read_bytes()
        try:
            return json.loads(content)
        except ValueError as error:
            raise FeaturizerError(f"The {name} of '{self.name}' is not valid JSON ({error}). Fetch it again.") from None
