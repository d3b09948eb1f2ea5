"""What lets one piece of code run eagerly and be traced into a graph for any batch and length.

A graph records no Python branch or loop on a size. So code that may be traced takes sizes from `shape` and not from
`len`, rounds them with integer arithmetic, and keeps its shortcuts for a CPU behind `on_host`.
"""

from typing import Any

import torch
from torch import Tensor


def is_traced() -> bool:
    """Whether `torch.compile`, `torch.export` or `torch.jit.trace` is recording."""
    return torch.compiler.is_compiling() or torch.jit.is_tracing()


def on_host(tensor: Tensor) -> bool:
    """Whether Python may read a tensor's values: it waits for no device, and no graph would keep them as constants."""
    return tensor.is_cpu and not is_traced()


def one_frame(features: Tensor) -> bool:
    """Whether the last axis surely has one place. A size that is traced may be any."""
    return isinstance(features.shape[-1], int) and features.shape[-1] == 1


def at_least(size: Any, least: int) -> int:
    """`max` for a size, which is a symbol or a tensor while it is traced."""
    if not is_traced() or torch.compiler.is_dynamo_compiling():  # Dynamo traces `max` as `sym_max`.
        return max(size, least)
    return size.clamp(min=least) if isinstance(size, Tensor) else torch.sym_max(size, least)  # type: ignore[return-value]


def at_most(size: int, most: int) -> int:
    """`min` for a size."""
    return -at_least(-size, -most)


def ceil_div(size: int, step: int) -> int:
    """The number of steps that cover a size."""
    return (size - 1) // step + 1


def with_free_length(waveforms: Tensor) -> Tensor:
    """The same `waveforms[B, T]`, with a T whose value in the example `torch.export` cannot see.

    It would otherwise accept only lengths like the example's, such as those of more than one frame or with a
    remainder. It assumes nothing about a size that was read from a tensor.
    """
    if not torch.compiler.is_exporting() or isinstance(waveforms.shape[1], int):
        return waveforms
    samples: Any = torch.full((), waveforms.shape[1], device="cpu").item()
    torch._check(samples > 0)
    return waveforms.index_select(1, torch.arange(samples, device=waveforms.device))
