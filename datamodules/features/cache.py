"""Arrays on disk under the digest of what they were made from."""

import json
from collections.abc import Callable
from pathlib import Path

import numpy as np
import xxhash
from safetensors.numpy import load, save

from mejaj.core.files import cache_folder, new_file

_CHECKSUM_BYTES = 16


def key_of(*parts: object) -> str:
    """A digest of values that JSON can hold."""
    return xxhash.xxh3_128_hexdigest(json.dumps(parts, sort_keys=True).encode())


def _checksum(key: str, content: bytes) -> bytes:
    return xxhash.xxh3_128_digest(content, seed=xxhash.xxh3_64_intdigest(key.encode()))


class Store:
    """One file for each entry, renamed into place. An interrupted run, or several at once, leave it valid.

    A file holds a checksum of its key and its arrays, followed by the arrays as safetensors.
    """

    def __init__(self, *name: str) -> None:
        self.folder = cache_folder().joinpath(*name)
        self.written = 0

    def _path(self, key: str) -> Path:
        return self.folder / key[:1] / f"{key}.entry"

    def __contains__(self, key: str) -> bool:
        return self._path(key).is_file()

    def get(self, key: str) -> dict[str, np.ndarray] | None:
        """An entry, or None if it is absent or any of its bytes has changed."""
        try:
            with self._path(key).open("rb", buffering=0) as file:
                checksum, content = file.read(_CHECKSUM_BYTES), file.read()
        except FileNotFoundError:
            return None
        return load(content) if checksum == _checksum(key, content) else None

    def put(self, key: str, **arrays: np.ndarray) -> None:
        """Write an entry."""
        content = save({name: np.ascontiguousarray(array) for name, array in arrays.items()})
        with new_file(self._path(key)) as partial, partial.open("wb") as file:
            file.writelines([_checksum(key, content), content])
        self.written += 1

    def text(self, key: str, make: Callable[[], str]) -> str:
        """An entry that holds a text, which is made and written if it is absent."""
        if (entry := self.get(key)) is None:
            entry = {"text": np.frombuffer(make().encode(), np.uint8)}
            self.put(key, **entry)
        return entry["text"].tobytes().decode()
