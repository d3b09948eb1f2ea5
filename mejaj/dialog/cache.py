"""The results of the slow steps, kept in the cache so that a stopped or repeated run does not compute them again."""

import json
from pathlib import Path
from typing import Any

import numpy as np

from mejaj.datamodules.features.cache import Store, key_of
from mejaj.featurizers.pretrained.checkpoints import folder_identity

_VERSION = 1


class Memo:
    """Values that JSON can hold, for one step with one model and its settings."""

    def __init__(self, step: str, model: str, *settings: object) -> None:
        identity = folder_identity(model) if Path(model).is_dir() else model
        self._store, self._prefix = Store("dialog", step), key_of(_VERSION, identity, settings)

    def get(self, key: object) -> Any:
        """A value, or None if it is absent."""
        entry = self._store.get(key_of(self._prefix, key))
        return entry and json.loads(entry["json"].tobytes())

    def put(self, key: object, value: Any) -> Any:
        """Keep a value, and return it."""
        self._store.put(key_of(self._prefix, key), json=np.frombuffer(json.dumps(value).encode(), np.uint8))
        return value
