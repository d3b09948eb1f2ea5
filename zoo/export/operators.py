"""The operations that torch's exporter lacks, or turns into something slow."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import pad

_LARGEST_BASIS = 1024


def _rfft(values: Tensor, n: int | None = None, dim: int = -1, norm: str | None = None) -> Tensor:
    """A short transform as a matrix product, which ONNX Runtime computes many times faster than its DFT."""
    size = n or values.shape[-1]
    if not isinstance(size, int) or size > _LARGEST_BASIS or dim != -1 or norm:
        return torch.fft.rfft(values, n, dim, norm)
    turns = (torch.arange(size, dtype=torch.float32) * (-math.tau / size))[:, None]
    circle = torch.cat([turns.cos(), turns.sin()], 1).to(values.dtype)
    basis = circle[torch.arange(min(size, values.shape[-1]))[:, None] * torch.arange(size // 2 + 1) % size]
    return torch.view_as_complex((values[..., :size] @ basis.flatten(1)).unflatten(-1, (-1, 2)))


def _recurrent(kind: str, gates: Sequence[int], **attributes: int) -> Callable[..., Any]:
    """torch's LSTM or GRU as ONNX's, whose gates have another order. The exporter would fix the number of steps."""

    def run(steps: Tensor, state: Any, weights: Sequence[Tensor], *options: Any) -> tuple[Tensor, ...]:
        biased, layers, _, _, both_ways, batch_first = options
        if not biased or layers > 1 or both_ways:
            return getattr(torch, kind.lower())(steps, state, weights, *options)
        starts = list(state) if kind == "LSTM" else [state]
        steps, hidden = steps.transpose(0, 1) if batch_first else steps, weights[1].shape[1]
        first, second, *biases = (weight.unflatten(0, (-1, hidden))[list(gates)].flatten(0, 1) for weight in weights)
        states, *lasts = torch.onnx.ops.symbolic_multi_out(
            kind,
            [steps, first[None], second[None], torch.cat(biases)[None], None, *starts],
            {"hidden_size": hidden, **attributes},
            dtypes=[steps.dtype] * (1 + len(starts)),
            shapes=[(steps.shape[0], 1, steps.shape[1], hidden), *(start.shape for start in starts)],
        )
        return states[:, 0].transpose(0, 1) if batch_first else states[:, 0], *lasts

    return run


def _fft(values: Tensor, n: int | None = None, dim: int = -1, norm: str | None = None) -> Tensor:
    """The exporter cannot pad complex numbers."""
    if n is not None and values.is_complex() and dim == -1:
        values, n = torch.view_as_complex(pad(torch.view_as_real(values), (0, 0, 0, n - values.shape[-1]))), None
    return torch.fft.fft(values, n, dim, norm)


def _searchsorted(ordered: Tensor, values: Tensor) -> Tensor:
    return (ordered[..., None, :] < values[..., None]).sum(-1)


def _argsort(values: Tensor, dim: int = -1, descending: bool = False, stable: bool = False) -> Tensor:
    """ONNX's sort is always stable, and takes no bytes."""
    return (values if values.is_floating_point() else values.long()).sort(dim, descending).indices


def _cdist(first: Tensor, second: Tensor, p: float = 2.0, **_: Any) -> Tensor:
    return (first[..., None, :] - second[..., None, :, :]).abs().pow(p).sum(-1).pow(1 / p)


def _remainder(values: Tensor, divisor: Any) -> Tensor:
    """The exporter takes a size for a divisor only as a tensor."""
    return torch.remainder(values, torch.full((), divisor) if isinstance(divisor, torch.SymInt) else divisor)


def _full_like(like: Tensor, value: Any, **options: Any) -> Tensor:
    """The exporter rounds the value to float32."""
    if options or like.dtype != torch.float64:
        return torch.full_like(like, value, **options)
    return like.new_tensor(value).expand_as(like).clone()


def _clamp(values: Tensor, min: Any = None, max: Any = None) -> Tensor:
    """The exporter rounds the bounds to float32."""
    if values.dtype == torch.float64:
        min, max = (values.new_tensor(end) if isinstance(end, int | float) else end for end in (min, max))
    return values.clamp(min, max)


SUBSTITUTES: dict[Any, Callable[..., Any]] = {
    torch.fft.rfft: _rfft,
    torch.fft.fft: _fft,
    torch.searchsorted: _searchsorted,
    torch.bucketize: lambda values, ordered: _searchsorted(ordered, values),
    torch.full_like: _full_like,
    Tensor.clamp: _clamp,
    torch.cdist: _cdist,
    Tensor.remainder: _remainder,
    Tensor.__mod__: _remainder,
    Tensor.argsort: _argsort,
    Tensor.atanh: lambda values: ((1 + values) / (1 - values)).log() / 2,  # ONNX Runtime has none for float64.
    torch.lstm: _recurrent("LSTM", (0, 3, 1, 2)),
    torch.gru: _recurrent("GRU", (1, 0, 2), linear_before_reset=1),
}
