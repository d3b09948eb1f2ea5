"""A linear head on pooled features."""

from collections.abc import Sequence
from contextlib import nullcontext
from typing import Any

import torch
from pydantic import PositiveFloat
from torch import Tensor, nn

from mejaj.featurizers.ops.masking import masked_mean
from mejaj.featurizers.ops.tracing import one_frame
from mejaj.zoo.networks.base import Network


class LinearHead(Network):
    """One linear layer on the mean of the frames, started from a calibrated ridge regression.

    Args:
        penalties: The ridge penalties to choose from, by leaving out one training speaker at a time. They are per
            feature, so one list serves any number of features. With none, training starts from zero.
    """

    def __init__(
        self, inputs: int, outputs: int, *, penalties: Sequence[PositiveFloat] = (0.1, 0.3, 1.0, 3.0, 10.0)
    ) -> None:
        super().__init__()
        self.penalties = list(penalties)
        self.weight = nn.Parameter(torch.zeros(outputs, inputs))
        self.bias = nn.Parameter(torch.zeros(outputs))

    def finetune_settings(self) -> dict[str, Any]:
        # The head is solved in closed form, so it needs no more than a polishing epoch. And a penalty that was fixed
        # for thousands of clips is far too firm for a hundred.
        network = self.spec().model_dump(mode="json", exclude={"penalties"} if self.penalties else None)
        return {"epochs": 1, "network": network}

    def pool(self, features: Tensor, frames: Tensor) -> Tensor:
        """`[B, inputs]`"""
        return features[..., 0] if one_frame(features) else masked_mean(features, frames)[..., 0]

    @torch.no_grad()
    def assign(self, weight: Tensor, bias: Tensor) -> None:
        """Make the head compute `pooled @ weight + bias`."""
        self.weight.copy_(weight.T * len(weight))
        self.bias.copy_(bias)

    def forward(self, features: Tensor, frames: Tensor) -> Tensor:
        # Dividing by the width makes one step of Adam move an output by about the learning rate, at any width.
        # The product is that many times the output, which is past float16's range, so autocast must leave it alone.
        pooled = self.pool(features, frames).to(self.weight.dtype)
        with nullcontext() if pooled.is_meta else torch.autocast(pooled.device.type, enabled=False):
            return pooled @ self.weight.T / self.weight.shape[1] + self.bias
