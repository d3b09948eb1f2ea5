"""From torch code to an ONNX graph, with torch's exporter."""

import logging
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import onnx_ir as ir
import torch
from onnxscript import optimizer
from torch import Tensor, nn

from mejaj.zoo.export.operators import TRANSLATIONS, Substitutes
from mejaj.zoo.export.tape import OPSET

# Larger constants that follow from small ones, such as a Fourier basis, are left for the runtime to compute.
_FOLDED = 1024


class _Function(nn.Module):
    def __init__(self, function: Callable[[Tensor], Tensor]) -> None:
        super().__init__()
        self.function = function

    def forward(self, samples: Tensor) -> Tensor:
        with Substitutes():
            return self.function(samples)


@contextmanager
def _quietly() -> Iterator[None]:
    before = logging.root.manager.disable
    logging.disable(logging.CRITICAL)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logging.disable(before)


@torch.no_grad()
def converted(function: Callable[[Tensor], Tensor], samples: int = 20_011) -> ir.Graph:
    """The graph of a function from float32 `[samples]`, of any length, to a float32 vector."""
    example = torch.rand(samples, generator=torch.Generator().manual_seed(0)) - 0.5
    function(example)  # What it caches on first use must be made of real tensors.
    with _quietly():
        sizes = ({0: torch.export.Dim.DYNAMIC},)
        program = torch.export.export(_Function(function).eval(), (example,), dynamic_shapes=sizes, strict=False)
        exported = torch.onnx.export(
            program, opset_version=OPSET, custom_translation_table=TRANSLATIONS, optimize=False, verbose=False
        )
        assert exported
        optimizer.optimize_ir(exported.model, output_size_limit=_FOLDED)
    return exported.model.graph
