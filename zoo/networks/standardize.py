"""Scaling by the training data's mean and standard deviation."""

from collections.abc import Iterable

import torch
from torch import Tensor, nn


class Standardize(nn.Module):
    """Scales the last axis. A column that was constant in training is only shifted."""

    mean: Tensor
    scale: Tensor

    def __init__(self, size: int) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(size))
        self.register_buffer("scale", torch.ones(size))

    @torch.no_grad()
    def fit(self, blocks: Iterable[Tensor]) -> None:
        """Measure blocks of rows `[N, size]`, one block at a time."""
        count, origin = 0, None
        total, squares = torch.zeros(2, len(self.mean), dtype=torch.float64, device="cpu")  # MPS has no float64.
        for rows in blocks:
            # Sums about a nearby origin keep their precision when a column's spread is small beside its mean.
            origin = rows[0].float() if origin is None else origin
            shifted = rows - origin
            count += len(rows)
            total += shifted.sum(0).cpu()
            squares += shifted.square_().sum(0).cpu()
        assert origin is not None
        mean = (total / count + origin.cpu()).to(self.mean.dtype)
        deviation = (squares / count - (total / count).square()).clamp(min=0).sqrt()
        self.mean.copy_(mean)
        self.scale.copy_(torch.where(deviation > 1e-5 * mean.abs() + 1e-12, deviation, 1).to(self.scale.dtype))

    def forward(self, values: Tensor) -> Tensor:
        return (values - self.mean) / self.scale

    def invert(self, values: Tensor) -> Tensor:
        """Back to the original units."""
        return values * self.scale + self.mean
