"""A head that learns which frames matter."""

import torch
from pydantic import NonNegativeFloat, PositiveInt
from torch import Tensor, nn

from mejaj.featurizers.ops.masking import valid
from mejaj.zoo.networks.base import Network, dropout_layer


class AttentionHead(Network):
    """A hidden layer on each frame, then attentive mean and standard deviation (Okabe et al., Interspeech 2018).

    On clip-level features it is a perceptron with one hidden layer.

    Args:
        hidden: The hidden layer's width.
        dropout: The share of pooled values dropped in training.
    """

    output_layer = "output"

    def __init__(
        self, inputs: int, outputs: int, *, hidden: PositiveInt = 128, dropout: NonNegativeFloat = 0.1
    ) -> None:
        super().__init__()
        self.embed = nn.Sequential(nn.Linear(inputs, hidden), nn.GELU())
        self.attend = nn.Linear(hidden, 1, bias=False)
        self.output = nn.Sequential(dropout_layer(dropout), nn.Linear(2 * hidden, outputs))

    def forward(self, features: Tensor, frames: Tensor) -> Tensor:
        states = self.embed(features.mT)
        padding = ~valid(frames, states.shape[1])[..., None]
        weights = self.attend(states).masked_fill(padding, -torch.inf).softmax(1)
        mean = (weights * states).sum(1)
        variance = (weights * (states - mean[:, None]).square()).sum(1)
        return self.output(torch.cat([mean, (variance + 1e-6).sqrt()], 1))
