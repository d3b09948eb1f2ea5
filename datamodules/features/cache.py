"""Arrays on disk under the digest of what they were made from."""

import json
from collections.abc import Callable
from pathlib import Path

import numpy as np
import xxhash
from safetensors import SafetensorError
from safetensors.numpy import load, save

from mejaj.core.files import cache_folder, new_file


def key_of(*parts: object) -> str:
    """A digest of values that JSON can hold."""
    return xxhash.xxh3_128_hexdigest(json.dumps(parts, sort_keys=True).encode())


class Store:
    """One file for each entry, renamed into place. An interrupted run, or several at once, leave it valid."""

    def __init__(self, *name: str) -> None:
        self.folder = cache_folder().joinpath(*name)

    def _path(self, key: str) -> Path:
        return self.folder / key[:1] / key

    def __contains__(self, key: str) -> bool:
        return self._path(key).is_file()

    def get(self, key: str) -> dict[str, np.ndarray] | None:
        """An entry, or None if it is absent or a power cut has damaged it."""
        try:
            return load(self._path(key).read_bytes())
        except (FileNotFoundError, SafetensorError):
            return None

    def put(self, key: str, **arrays: np.ndarray) -> None:
        """Write an entry."""
        with new_file(self._path(key)) as partial:
            partial.write_bytes(save({name: np.ascontiguousarray(array) for name, array in arrays.items()}))

    def text(self, key: str, make: Callable[[], str]) -> str:
        """An entry that holds a text, which is made and written if it is absent."""
        if (entry := self.get(key)) is None:
            entry = {"text": np.frombuffer(make().encode(), np.uint8)}
            self.put(key, **entry)
        return entry["text"].tobytes().decode()
