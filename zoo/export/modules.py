"""From torch code to an ONNX graph, with torch's exporter."""

import io
import logging
import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, redirect_stderr
from typing import Any

import onnx_ir as ir
import torch
from onnxscript import optimizer
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from mejaj.zoo.export import int8, operators
from mejaj.zoo.export.tape import OPSET

# Larger constants that follow from small ones, such as a Fourier basis, are left for the runtime to compute.
_FOLDED = 1024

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
        optimizer.optimize_ir(exported.model, output_size_limit=_FOLDED)
    return exported.model.graph
