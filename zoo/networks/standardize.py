"""Scaling by the training data's mean and standard deviation."""

import itertools
from collections.abc import Iterable

import torch
from torch import Tensor, nn

from mejaj.datamodules.distributed import ALONE, Ranks


class Standardize(nn.Module):
    """Scales the last axis. A column that was constant in training is only shifted."""

    mean: Tensor
    scale: Tensor

    def __init__(self, size: int) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(size))
        self.register_buffer("scale", torch.ones(size))

    @torch.no_grad()
    def fit(self, blocks: Iterable[Tensor], ranks: Ranks = ALONE) -> None:
        """Measure blocks of rows `[N, size]`, one block at a time. With `ranks`, each gives its share of them."""
        first = list(itertools.islice(blocks := iter(blocks), 1))
        # Sums about a nearby origin keep their precision when a column's spread is small beside its mean.
        origin = ranks.first(lambda: first[0][0].to("cpu", torch.float32, copy=True))
        sums = torch.zeros(3, len(self.mean), dtype=torch.float64, device="cpu")  # MPS has no float64.
        for rows in itertools.chain(first, blocks):
            shifted = rows - origin.to(rows.device)
            sums[0] += len(rows)
            sums[1] += shifted.sum(0).cpu()
            sums[2] += shifted.square_().sum(0).cpu()
        count, total, squares = ranks.total(sums)
        mean = (total / count + origin).to(self.mean.dtype)
        deviation = (squares / count - (total / count).square()).clamp(min=0).sqrt()
        self.mean.copy_(mean)
        self.scale.copy_(torch.where(deviation > 1e-5 * mean.abs() + 1e-12, deviation, 1).to(self.scale.dtype))

    def forward(self, values: Tensor) -> Tensor:
        return (values - self.mean) / self.scale

    def invert(self, values: Tensor) -> Tensor:
        """Back to the original units."""
        return values * self.scale + self.mean
