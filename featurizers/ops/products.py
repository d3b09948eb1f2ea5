"""Matrix products without gradients, by the fastest library that torch has for them."""

import torch
from torch import Tensor, nn

from mejaj.featurizers.ops.tracing import on_host


def linear(values: Tensor, weight: Tensor, bias: Tensor | None = None, *, relu: bool = False) -> Tensor:
    """`values @ weight.T + bias`. On AMD's processors, oneDNN's product is twice as fast as torch's default one."""
    if on_host(values) and values.dtype == torch.float32 and torch.backends.mkldnn.is_available():
        bias = None if bias is None else bias.contiguous()  # oneDNN ignores its strides.
        return torch.ops.mkldnn._linear_pointwise(values, weight, bias, "relu" if relu else "none", [], "")
    outputs = nn.functional.linear(values, weight, bias)
    return outputs.relu_() if relu else outputs
