"""A user's Lightning callbacks, in a run that fits a model for each fold and member."""

import copy
import inspect
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from mejaj.core.components.digests import describe

_RESULTS = ("best_model_path", "best_model_score", "last_model_path", "stopped_epoch")
"""What stays of the last fit in Lightning's callbacks, for the user to read."""


def watches_validation(callback: Any) -> bool:
    """Whether it monitors a value such as `val_loss`, which a fit has only if speakers are set aside for it."""
    return str(getattr(callback, "monitor", "")).startswith("val_")


def settings_of(callbacks: Sequence[Any]) -> list[Any]:
    """For a run's fingerprint, since a callback may change the results: each one's code and arguments."""
    return [
        [
            describe(type(callback)),
            describe({name: vars(callback).get(name) for name in inspect.signature(type(callback)).parameters}),
        ]
        for callback in callbacks
    ]


def _one_deep(state: dict[str, Any]) -> dict[str, Any]:
    return {name: copy.copy(value) if isinstance(value, list | dict | set) else value for name, value in state.items()}


class Callbacks:
    """Hands each fit the user's own objects, in the state that they began the run in.

    Otherwise an `EarlyStopping` would hold a fold to the best loss of the folds before it.
    """

    def __init__(self, given: Sequence[Any], out: Path) -> None:
        self.given, self.out = given, out
        self.validate = any(map(watches_validation, given))
        self.states = copy.deepcopy([callback.state_dict() for callback in given])

    @contextmanager
    def for_fit(self, stage: str, member: str, validates: bool) -> Iterator[list[Any]]:
        """One fit's callbacks. A `ModelCheckpoint` writes to `STAGE/MEMBER` in its folder or in `RUN/checkpoints`."""
        from lightning.pytorch.callbacks import ModelCheckpoint

        before = []
        for callback, state in zip(self.given, self.states, strict=True):
            # Lightning's own remember more than their `state_dict` holds, so their attributes are put back instead.
            if type(callback).__module__.startswith("lightning.") or isinstance(callback, ModelCheckpoint):
                before.append((callback, _one_deep(vars(callback))))
            elif state:
                callback.load_state_dict(copy.deepcopy(state))
            if isinstance(callback, ModelCheckpoint):
                callback.dirpath = f"{callback.dirpath or self.out.resolve() / 'checkpoints'}/{stage}/{member}"
        try:
            yield [callback for callback in self.given if validates or not watches_validation(callback)]
        finally:
            for callback, attributes in before:
                vars(callback).update({name: value for name, value in attributes.items() if name not in _RESULTS})
