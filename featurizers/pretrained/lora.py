"""Low-rank adapters on frozen linear layers (Hu et al., 2022)."""

from typing import Any

import torch
from torch import Tensor, nn


class LoraLinear(nn.Module):
    """A frozen linear layer plus `lora_B(lora_A(inputs))`, which starts at zero.

    peft's layer trains the two matrices, under the names that peft saves them by. Importing peft takes longer than
    predicting does, so without gradients they are applied here, and a test holds the two equal.
    """

    def __init__(self, base_layer: nn.Linear, rank: int) -> None:
        super().__init__()
        outputs, inputs = base_layer.weight.shape
        self.base_layer = base_layer
        self.lora_A, self.lora_B = nn.Linear(inputs, rank, bias=False), nn.Linear(rank, outputs, bias=False)
        nn.init.zeros_(self.lora_B.weight)
        self._peft: list[nn.Module] = []  # In a list, so that its tensors are not registered a second time.

    # WavLM's attention reads these two instead of calling the layer.
    @property
    def weight(self) -> Tensor:
        """The weight of the one linear layer that gives the same outputs."""
        return torch.addmm(self.base_layer.weight, self.lora_B.weight, self.lora_A.weight)

    @property
    def bias(self) -> Tensor | None:
        return self.base_layer.bias

    def _peft_layer(self) -> nn.Module:
        if not self._peft:
            from peft import LoraConfig, inject_adapter_in_model

            rank = self.lora_A.out_features
            config = LoraConfig(r=rank, lora_alpha=rank, target_modules=["layer"])
            # peft looks for parameters, and a frozen layer has none, so it wraps an empty one of that shape.
            empty = nn.Linear(self.lora_A.in_features, self.lora_B.out_features, device="meta")
            with torch.random.fork_rng(devices=[]):
                layer: Any = inject_adapter_in_model(config, nn.ModuleDict({"layer": empty})).layer
            layer.base_layer = self.base_layer
            layer.lora_A["default"], layer.lora_B["default"] = self.lora_A, self.lora_B
            self._peft = [layer]
        return self._peft[0]

    def forward(self, inputs: Tensor) -> Tensor:
        if torch.is_grad_enabled() and self.lora_B.weight.requires_grad:
            return self._peft_layer()(inputs)
        return self.base_layer(inputs) + self.lora_B(self.lora_A(inputs))
