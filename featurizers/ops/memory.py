"""Tensors that are worth keeping, within a budget."""

from collections.abc import Hashable
from typing import Any, Self

from torch import Tensor


class Memory(dict[Hashable, Tensor]):
    """Keeps the first tensors that fit in `budget` bytes. Epochs are shuffled, so the latest would serve no better.

    Copies of a module share it.
    """

    def __init__(self, budget: int) -> None:
        super().__init__()
        self.free = budget

    def keep(self, key: Hashable, tensor: Tensor) -> Tensor:
        """Store a tensor if there is room, and return it."""
        if tensor.nbytes <= self.free:
            self[key] = tensor
            self.free -= tensor.nbytes
        return tensor

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        return self
