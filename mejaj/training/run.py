"""What training and evaluating give back."""

from __future__ import annotations

import json
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from mejaj.core.errors import ModelError
from mejaj.training.workspace import METRICS

if TYPE_CHECKING:
    from mejaj.zoo.predictor import Predictor


@dataclass(frozen=True)
class Run:
    """What `train` or `evaluate` gave. It can stand wherever its folder's path can."""

    path: Path | None
    metrics: dict[str, Any]
    """The content of `metrics.json`."""
    trained: Predictor | None = field(default=None, repr=False)

    @classmethod
    def finished(cls, path: Path) -> Run:
        """The run that a folder holds."""
        return cls(path, json.loads((path / METRICS).read_bytes()))

    @cached_property
    def model(self) -> Predictor | None:
        """The model that was saved or evaluated, if any."""
        if self.trained is None and self.path and (self.path / "model").is_dir():
            from mejaj.zoo.storage.loading import load

            return load(self.path)
        return self.trained

    @property
    def scores(self) -> dict[str, float]:
        return self.metrics["scores"]

    def __fspath__(self) -> str:
        if self.path is None:
            raise ModelError("This evaluation wrote no folder. Give it one with out=.")
        return str(self.path)
