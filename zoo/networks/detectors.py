"""Many small networks on the same input, run as one."""

from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor, nn

from mejaj.featurizers.ops.tracing import is_traced

_CPU_BLOCK = 1 << 19
"""Hidden activations that a CPU computes at once, so that they stay in its cache."""
_GPU_BLOCK = 1 << 27


def _blocks(inputs: Tensor, first: Tensor) -> Iterator[tuple[slice, slice, Tensor]]:
    """Some networks, some rows, and their hidden activations `[networks, rows, hidden]`."""
    count, _, hidden = first.shape
    size = _CPU_BLOCK if inputs.is_cpu else _GPU_BLOCK
    height = max(1, min(len(inputs), size // (2 * hidden)))
    width = max(1, size // (height * hidden))
    for top in range(0, len(inputs), height):
        rows = slice(top, top + height)
        for left in range(0, count, width):
            weights = first[left : left + width]
            yield slice(left, left + width), rows, torch.bmm(inputs[rows].expand(len(weights), -1, -1), weights).relu_()


class _TwoLayers(torch.autograd.Function):
    """`relu(inputs @ first) @ second` for each network.

    With one output, both layers' gradients follow from one product: the inputs, weighted by the output's gradient,
    times the pattern of active units. So the hidden layer's own gradient is never formed.
    """

    @staticmethod
    def forward(context: Any, inputs: Tensor, first: Tensor, second: Tensor, keep: bool) -> Tensor:
        outputs, context.active = inputs.new_empty(len(first), len(inputs)), []
        for networks, rows, hidden in _blocks(inputs, first):
            outputs[networks, rows] = torch.bmm(second[networks, None], hidden.mT)[:, 0]
            if keep:
                context.active.append((networks, rows, hidden.sign_()))
        context.save_for_backward(inputs, first, second)
        return outputs

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor | None, Tensor, Tensor, None]:
        inputs, first, second = context.saved_tensors
        sums = torch.zeros_like(first)
        to_inputs = torch.zeros_like(inputs) if context.needs_input_grad[0] else None
        for networks, rows, active in context.active:
            weights = gradient[networks, rows, None]
            sums[networks].baddbmm_((weights * inputs[rows]).mT, active)
            if to_inputs is not None:
                to_inputs[rows] += (weights * active.bmm((first[networks] * second[networks, None]).mT)).sum(0)
        context.active = []
        return to_inputs, sums * second[:, None], (sums * first).sum(1), None


class Detectors(nn.Module):
    """`count` independent networks, each with one hidden ReLU layer and one output. Maps `[N, inputs]` to `[count, N]`.

    Each starts as two `nn.Linear` layers would. The last row of `first` is the hidden layer's bias.
    """

    def __init__(self, count: int, inputs: int, hidden: int) -> None:
        super().__init__()
        self.first = nn.Parameter(torch.empty(count, inputs + 1, hidden).uniform_(-(inputs**-0.5), inputs**-0.5))
        self.second = nn.Parameter(torch.empty(count, hidden).uniform_(-(hidden**-0.5), hidden**-0.5))
        self.bias = nn.Parameter(torch.zeros(count, 1))

    def forward(self, inputs: Tensor) -> Tensor:
        inputs = nn.functional.pad(inputs.to(self.first.dtype), (0, 1), value=1)
        if is_traced():
            return ((inputs @ self.first).relu() @ self.second[..., None])[..., 0] + self.bias
        with torch.autocast("cuda" if inputs.is_cuda else "cpu", enabled=False):
            return _TwoLayers.apply(inputs, self.first, self.second, torch.is_grad_enabled()) + self.bias
