"""Operations along a padded last axis that ignore the padding."""

import torch
from torch import Tensor

from mejaj.featurizers.ops.tracing import is_traced, on_host


def valid(lengths: Tensor, size: int) -> Tensor:
    """A `[B, size]` mask that is true for the first `lengths[b]` places of each row."""
    return torch.arange(size, device=lengths.device) < lengths[:, None]


def _per_clip(values: Tensor, like: Tensor) -> Tensor:
    return values[:, *[None] * (like.ndim - values.ndim)]


def zero_padding(values: Tensor, lengths: Tensor, *, in_place: bool = False) -> Tensor:
    """`values[B, ..., T]` with zeros past each clip's length."""
    size = values.shape[-1]
    if values.requires_grad or not on_host(lengths):
        fill = values.masked_fill_ if in_place and not is_traced() else values.masked_fill
        return fill(_per_clip(~valid(lengths, size), values), 0)
    values = values if in_place else values.clone()
    # A CPU reads the lengths for free, and clears a slice many times faster than it applies a mask.
    for clip, length in enumerate(lengths.tolist()):
        if length < size:
            values[clip, ..., max(length, 0) :] = 0
    return values


def masked_mean(values: Tensor, lengths: Tensor) -> Tensor:
    """Each clip's mean over its own length, `[B, ..., T]` to `[B, ..., 1]`."""
    return zero_padding(values, lengths).sum(-1, keepdim=True) / _per_clip(lengths.clamp(min=1), values)


def masked_mean_std(values: Tensor, lengths: Tensor) -> tuple[Tensor, Tensor]:
    """Each clip's mean and population standard deviation, each `[B, ..., 1]`."""
    mean = masked_mean(values, lengths)
    return mean, safe_sqrt(masked_mean((values - mean).square(), lengths))


def safe_sqrt(values: Tensor) -> Tensor:
    """A square root whose gradient stays finite at zero."""
    return values.clamp(min=1e-20).sqrt()
