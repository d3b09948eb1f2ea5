"""Selection by value. On a CPU, NumPy's vectorised routines stand in for torch's, which are several times slower."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from mejaj.featurizers.ops.framing import even_slices
from mejaj.featurizers.ops.tracing import on_host

_FAST_SORT = 128  # NumPy sorts this many values in registers, at half the cost for each of a longer row.


def ascending(values: Tensor) -> Tensor:
    """The values, sorted along the last axis, without a gradient."""
    values = values.detach()
    return torch.from_numpy(np.sort(values.numpy())) if on_host(values) else values.sort().values


def places_at_least(values: Tensor, limits: Tensor) -> Tensor:
    """Flat indices that include every place where `values >= limits`.

    A CPU gives only those. Another device gives all places, because counting would make the host wait.
    """
    if on_host(values):
        return torch.from_numpy(np.flatnonzero(values.numpy() >= limits.numpy()))
    return torch.arange(values.numel(), device=values.device)


def extremes(values: Tensor, spans: Sequence[tuple[slice, int]]) -> Tensor:
    """For each span of the last axis and its count, that many smallest values and then that many largest."""
    if not on_host(values) or values.requires_grad:
        ends = [values[..., span].topk(count, largest=top).values for span, count in spans for top in (False, True)]
        return torch.cat(ends, dim=-1)
    array = values.numpy()
    return torch.from_numpy(
        np.concatenate([end for span, count in spans for end in _ends(array[..., span], count)], -1)
    )


def _ends(values: np.ndarray, count: int) -> list[np.ndarray]:
    if values.shape[-1] > _FAST_SORT > 8 * count:
        parts = even_slices(values.shape[-1], _FAST_SORT)
        values = np.concatenate([end for part in parts for end in _ends(values[..., part], count)], axis=-1)
    ordered = np.sort(values)
    return [ordered[..., :count], ordered[..., -count:]]
