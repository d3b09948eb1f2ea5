"""Branches and loops for NumPy code that is also recorded into an exported model.

`mejaj export` calls the code that finds speech with stand-ins for arrays (`zoo/export/arrays.py`), which have no values
yet. So that code takes sizes from `size`, makes arrays with `like=`, and asks Python no question about a value: it
branches and loops through the functions below, which the stand-ins override.
"""

from collections.abc import Callable
from functools import singledispatch
from typing import Any

import numpy as np
import torch


@singledispatch
def when(condition: Any, then: Callable[[], Any], otherwise: Callable[[], Any]) -> Any:
    """The array that one of two functions gives. Both must give the same type and number of axes."""
    return then() if condition else otherwise()


@singledispatch
def repeat(state: Any, more: Callable[[Any], Any], step: Callable[[Any], Any]) -> Any:
    """An array after `step` has replaced it for as long as `more` holds of it."""
    while more(state):
        state = step(state)
    return state


@singledispatch
def collect(rows: Any, function: Callable[[Any], Any], empty: np.ndarray) -> Any:
    """A function's arrays for each row, joined. `empty` is the result for no rows."""
    return np.concatenate([empty, *map(function, rows)])


@singledispatch
def through_torch(values: Any, function: Callable[..., torch.Tensor], *options: Any) -> Any:
    """`function(values, *options)` for a function of tensors, with one axis in and one out."""
    return function(torch.from_numpy(values), *options).numpy()
