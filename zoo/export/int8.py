"""An encoder's linear layers in an exported file, rounded as `Int8Linear` rounds them."""

from collections.abc import Callable
from typing import Any

import onnx_ir as ir
import torch
from onnxscript import opset20
from torch import Tensor, nn

from mejaj.featurizers.pretrained.frozen import Int8Linear, rounded_rows
from mejaj.featurizers.pretrained.tuning import Pretrained

# Narrower layers, such as low-rank adapters, would save nothing.
_NARROWEST = 32


@torch.library.custom_op("mejaj::int8_product", mutates_args=())
def _product(inputs: Tensor, codes: Tensor, scale: Tensor, sums: Tensor) -> Tensor:
    """One node for torch's exporter, which is slow for each that it meets. It is only ever traced."""
    raise NotImplementedError


@_product.register_fake
def _(inputs: Tensor, codes: Tensor, scale: Tensor, sums: Tensor) -> Tensor:
    return inputs.new_empty(*inputs.shape[:-1], codes.shape[1])


def _translated(inputs: Any, codes: Any, scale: Any, sums: Any) -> Any:
    """Each frame has its own range, as in `predict`. ONNX's dynamic quantisation has one for all."""
    op: Any = opset20
    low = op.ReduceMin(inputs, [-1])
    step = op.Div(op.Max(op.Sub(op.ReduceMax(inputs, [-1]), low), 1e-12), 255.0)
    steps = op.Cast(op.Div(op.Sub(inputs, op.Sub(low, op.Mul(step, 0.5))), step), to=ir.DataType.UINT8)
    products = op.Cast(op.MatMulInteger(steps, codes), to=ir.DataType.FLOAT)
    return op.Add(op.Mul(op.Mul(products, scale), step), op.Mul(low, sums))


TRANSLATIONS: dict[Any, Any] = {torch.ops.mejaj.int8_product.default: _translated}


@torch.no_grad()
def int8_substitutes(model: nn.Module) -> dict[Any, Callable[..., Tensor]]:
    """What stands in for `linear` to round the layers of a model's pretrained encoders."""
    rounded = {}
    for encoder in (part for part in model.modules() if isinstance(part, Pretrained)):
        for layer in encoder.network.modules():
            if isinstance(layer, Int8Linear) or (
                isinstance(layer, nn.Linear) and min(layer.weight.shape) >= _NARROWEST
            ):
                codes, scale, sums = rounded_rows(layer.weight)
                rounded[id(layer.weight)] = codes.T.contiguous(), scale, sums

    def linear(inputs: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
        if id(weight) not in rounded:
            return nn.functional.linear(inputs, weight, bias)
        products = _product(inputs, *rounded[id(weight)])
        return products if bias is None else products + bias

    return {nn.functional.linear: linear}
