"""The contract of networks."""

from torch import nn

from mejaj.core.components import Component


class Network(Component, nn.Module):
    """Maps standardised `(features[B, inputs, frames], frames[B])` to `outputs[B, outputs]`, whatever the padding.

    A subclass is built as `Subclass(inputs, outputs, *, options)`.
    """
