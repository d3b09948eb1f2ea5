"""The results of the slow steps, kept in the cache so that a stopped or repeated run does not compute them again."""

import json
from pathlib import Path
from typing import Any

import numpy as np

from mejaj.datamodules.features.cache import Store, key_of

_VERSION = 1


def _identity(model: str) -> object:
    """A Hub id, or the files of a folder with their sizes and times, so that a model trained again is another."""
    if not Path(model).is_dir():
        return model
    files = sorted(file for file in Path(model).resolve().rglob("*") if file.is_file())
    return [(str(file), file.stat().st_size, file.stat().st_mtime_ns) for file in files]


class Memo:
    """Values that JSON can hold, for one step with one model and its settings."""

    def __init__(self, step: str, model: str, *settings: object) -> None:
        self._store, self._prefix = Store("dialog", step), key_of(_VERSION, _identity(model), settings)

    def get(self, key: object) -> Any:
        """A value, or None if it is absent."""
        entry = self._store.get(key_of(self._prefix, key))
        return entry and json.loads(entry["json"].tobytes())

    def put(self, key: object, value: Any) -> Any:
        """Keep a value, and return it."""
        self._store.put(key_of(self._prefix, key), json=np.frombuffer(json.dumps(value).encode(), np.uint8))
        return value
