"""Low-rank adapters on frozen linear layers (Hu et al., 2022)."""

import torch
from torch import Tensor, nn


class LoraLinear(nn.Module):
    """A frozen linear layer plus `lora_B(lora_A(inputs))`, which starts at zero."""

    def __init__(self, base_layer: nn.Linear, rank: int) -> None:
        super().__init__()
        outputs, inputs = base_layer.weight.shape
        self.base_layer = base_layer
        self.lora_A, self.lora_B = nn.Linear(inputs, rank, bias=False), nn.Linear(rank, outputs, bias=False)
        nn.init.zeros_(self.lora_B.weight)

    # WavLM's attention reads these two instead of calling the layer.
    @property
    def weight(self) -> Tensor:
        """The weight of the one linear layer that gives the same outputs."""
        return torch.addmm(self.base_layer.weight, self.lora_B.weight, self.lora_A.weight)

    @property
    def bias(self) -> Tensor | None:
        return self.base_layer.bias

    def forward(self, inputs: Tensor) -> Tensor:
        return self.base_layer(inputs) + self.lora_B(self.lora_A(inputs))
