"""The contract of networks."""

from typing import ClassVar

from torch import Tensor, nn

from mejaj.core.components import Component
from mejaj.core.task import Task


class Network(Component, nn.Module):
    """Maps standardised `(features[B, inputs, frames], frames[B])` to `outputs[B, outputs]`, whatever the padding.

    A subclass is built as `Subclass(inputs, outputs, **options)` and defines `forward(features, frames)`. `frames`
    counts each clip's own frames, and the features past them are zero. The outputs are logits, or for regression
    standardised targets. `mejaj.register` gives it the name by which recipes and saved models know it.
    """

    learner: ClassVar[str | None] = None
    """`module:Class` of the LightningModule that trains it, if that is not the usual one for its task."""

    def bind(self, task: Task) -> None:
        """Learn what the outputs mean. `Model` calls it; most networks need only their number."""

    def before_training(self) -> None:
        """Get ready for training, as by reading pretrained weights. It is called whenever a fit begins or continues."""

    def items(self, features: Tensor, frames: Tensor) -> dict[str, dict[str, Tensor]]:
        """For each label, the probability `[B]` of each questionnaire item behind it, if the network has items."""
        return {}
