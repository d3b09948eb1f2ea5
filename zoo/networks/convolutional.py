"""The three streams of Shakil et al. (2025). Each runs along the values of a clip's vector, not along time."""

from collections.abc import Sequence

from pydantic import NonNegativeFloat, PositiveInt
from torch import Tensor, nn

from mejaj.core.errors import RecipeError
from mejaj.featurizers.masking import masked_mean
from mejaj.zoo.networks.base import Network
from mejaj.zoo.networks.recurrent import RecurrentLayers, dense_head


class _Stream(Network):
    def __init__(
        self,
        inputs: int,
        outputs: int,
        channels: Sequence[int],
        kernel: int,
        dense: int,
        dropout: float,
        hidden: Sequence[int] | None = None,
        *,
        bidirectional: bool = False,
    ) -> None:
        super().__init__()
        if kernel % 2 == 0:
            raise RecipeError(f"kernel must be odd, not {kernel}.")
        self.blocks, size, steps = nn.Sequential(), 1, inputs
        for width in channels:
            convolution = nn.Conv1d(size, width, kernel, padding=kernel // 2, bias=False)
            self.blocks.extend(
                nn.Sequential(convolution, nn.MaxPool1d(2, ceil_mode=True), nn.BatchNorm1d(width), nn.ReLU())
            )
            size, steps = width, (steps + 1) // 2
        self.recurrent: nn.Module = nn.Identity()
        if hidden is not None:
            self.recurrent = RecurrentLayers(nn.LSTM, size, hidden, bidirectional=bidirectional)
            size = self.recurrent.size
        self.head = dense_head(size * steps, dense, outputs, dropout)

    def forward(self, features: Tensor, frames: Tensor) -> Tensor:
        return self.head(self.recurrent(self.blocks(masked_mean(features, frames).mT).mT))


class CNNNetwork(_Stream):
    """1D convolutions along a clip's mean vector, then a dense layer.

    Each block is a convolution, max-pooling by two, batch normalisation and ReLU.

    Args:
        channels: Each block's number of filters.
        kernel: The filters' length, an odd number.
        dense: The dense layer's width.
        dropout: The share of values dropped before and after the dense layer in training.
    """

    def __init__(
        self,
        inputs: int,
        outputs: int,
        *,
        channels: Sequence[PositiveInt] = (32, 32, 32),
        kernel: PositiveInt = 5,
        dense: PositiveInt = 128,
        dropout: NonNegativeFloat = 0.2,
    ) -> None:
        super().__init__(inputs, outputs, channels, kernel, dense, dropout)


class CNNLSTMNetwork(_Stream):
    """1D convolutions along a clip's mean vector, an LSTM along their output, then a dense layer.

    `hidden` gives each LSTM layer's width. See `CNNNetwork` for the other arguments.
    """

    def __init__(
        self,
        inputs: int,
        outputs: int,
        *,
        channels: Sequence[PositiveInt] = (32, 32, 32),
        kernel: PositiveInt = 5,
        hidden: Sequence[PositiveInt] = (32,),
        dense: PositiveInt = 128,
        dropout: NonNegativeFloat = 0.2,
    ) -> None:
        super().__init__(inputs, outputs, channels, kernel, dense, dropout, hidden)


class CNNBiLSTMNetwork(_Stream):
    """1D convolutions along a clip's mean vector, two bidirectional LSTMs along their output, then a dense layer.

    `hidden` gives each LSTM layer's width, per direction. See `CNNNetwork` for the other arguments.
    """

    def __init__(
        self,
        inputs: int,
        outputs: int,
        *,
        channels: Sequence[PositiveInt] = (32, 32, 32),
        kernel: PositiveInt = 5,
        hidden: Sequence[PositiveInt] = (16, 16),
        dense: PositiveInt = 128,
        dropout: NonNegativeFloat = 0.2,
    ) -> None:
        super().__init__(inputs, outputs, channels, kernel, dense, dropout, hidden, bidirectional=True)
