"""From torch code to an ONNX graph, with torch's exporter."""

import io
import logging
import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, redirect_stderr
from typing import Any

import onnx_ir as ir
import torch
from onnx_ir.passes import common
from onnxscript import optimizer, rewriter
from onnxscript.rewriter.rules import common as rules
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from mejaj.zoo.export import int8, operators
from mejaj.zoo.export.tape import OPSET

# Larger constants that follow from small ones, such as a Fourier basis, are left for the runtime to compute.
_FOLDED = 1024
# onnxscript's usual rules also take a sum with under 1e-8 for a sum with zero, which turns digital silence into NaN.
_EXACT_RULES = (
    *(rules.cast_constant_of_shape_rule, rules.collapse_slice_rule, rules.collapse_slice2_rule, rules.no_op_cast_rule),
    *(rules.no_op_expand_rule, rules.no_op_transpose_rule, rules.reshape_reshape_rule, rules.squeeze_reshape_1d_rule),
    *(rules.materialize_reshape_shape_rule, rules.transpose_transpose_rule, rules.unsqueeze_unsqueeze_rule),
)

Substitutes = Mapping[Any, Callable[..., Any]]


class _Substituting(TorchFunctionMode):
    """Within it, some of torch's functions give way to others."""

    def __init__(self, substitutes: Substitutes) -> None:
        self.substitutes = substitutes

    def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        return self.substitutes.get(function, function)(*args, **kwargs or {})


class _Function(nn.Module):
    def __init__(self, function: Callable[[Tensor], Tensor], substitutes: Substitutes) -> None:
        super().__init__()
        self.function, self.substitutes = function, substitutes

    def forward(self, samples: Tensor) -> Tensor:
        with _Substituting(self.substitutes):
            return self.function(samples)


@contextmanager
def _quietly() -> Iterator[None]:
    """Without the exporter's notes on torch's own code, and the half-made graph that it prints when it fails."""
    before = logging.root.manager.disable
    logging.disable(logging.CRITICAL)
    try:
        with warnings.catch_warnings(action="ignore"), redirect_stderr(io.StringIO()):
            yield
    finally:
        logging.disable(before)


def _simplified(model: ir.Model) -> ir.Model:
    """With fewer nodes, since a file takes as long to load as it has nodes."""
    optimizer.inline(model)
    for _ in range(2):
        optimizer.fold_constants(model, output_size_limit=_FOLDED, onnx_shape_inference=True)
        rewriter.rewrite(model, _EXACT_RULES)
    return ir.passes.Sequential(
        common.LiftConstantsToInitializersPass(lift_all_constants=True, size_limit=0),
        common.DeduplicateInitializersPass(),
        common.CommonSubexpressionEliminationPass(),
    )(model).model


@torch.no_grad()
def converted(function: Callable[[Tensor], Tensor], samples: int, substitutes: Substitutes) -> ir.Graph:
    """The graph of a function from float32 `[samples]`, of any length, to a float32 vector.

    It is traced on noise of so many `samples`. Its modules are no part of what torch exports, so their tensors stay
    real and become constants, and what they cache is not spoiled.
    """
    example = torch.rand(samples, generator=torch.Generator().manual_seed(0)) - 0.5
    function(example)  # What it caches on first use must be made of real tensors.
    with _quietly():
        module = _Function(function, {**operators.SUBSTITUTES, **substitutes}).eval()
        program = torch.export.export(module, (example,), dynamic_shapes=({0: torch.export.Dim.DYNAMIC},), strict=False)
        exported = torch.onnx.export(
            program, opset_version=OPSET, custom_translation_table=int8.TRANSLATIONS, optimize=False, verbose=False
        )
        assert exported
        return _simplified(exported.model).graph
