"""Buffers whose length depends on the training data."""

from collections.abc import Mapping
from typing import Any

from torch import Tensor, nn


def take_saved_lengths(module: nn.Module, state: Mapping[str, Tensor], prefix: str, *_: Any) -> None:
    """A hook before `load_state_dict` that gives a module's own buffers the length of the saved ones."""
    for name, buffer in list(module.named_buffers(recurse=False)):
        if (saved := state.get(prefix + name)) is not None and saved.ndim and buffer.ndim:
            setattr(module, name, buffer.new_empty(len(saved), *buffer.shape[1:]))
