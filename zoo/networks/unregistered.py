"""Any `nn.Module` in a network's place."""

import inspect

import torch
from torch import Tensor, nn

from mejaj.core.components.registry import unregistered
from mejaj.core.components.specs import Spec
from mejaj.featurizers.ops.tracing import one_frame
from mejaj.zoo.networks.base import Network


class Unregistered(Network):
    """Trains and predicts with a module whose `forward` takes `(features, frames)`, or the features alone."""

    def __init__(self, module: nn.Module) -> None:
        super().__init__()
        self.module = module
        parameters = inspect.signature(module.forward).parameters.values()
        self.takes_frames = sum(item.default is item.empty or item.name == "frames" for item in parameters) > 1

    def spec(self) -> Spec:
        raise unregistered(type(self.module))

    def forward(self, features: Tensor, frames: Tensor) -> Tensor:
        if self.takes_frames:
            return self.module(features, frames)
        if self.training or one_frame(features):
            return self.module(features)
        # It cannot tell frames from padding, so each clip is scored alone.
        return torch.cat([self.module(clip[None, :, :n]) for clip, n in zip(features, frames.tolist(), strict=True)])
