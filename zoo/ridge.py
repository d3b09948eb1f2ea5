"""A linear head's closed-form start: ridge regression, tuned and calibrated on speakers left out of it."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

SHARD = 2048
"""Clips that are solved for at once. It bounds the memory, whatever the corpus's size."""

_SWEEPS = 4


@dataclass
class Rows:
    """Clips as `features[N, D]` of unit variance, `targets[N, O]`, `weights[N]` of mean about 1, and `units[N]`."""

    features: Tensor
    targets: Tensor
    weights: Tensor
    units: Tensor


def _shards(blocks: Iterable[Rows]) -> Iterator[Rows]:
    """Blocks gathered into shards. Each shard's features reuse the memory of the one before."""
    buffer, count = None, 0
    rest: list[tuple[Tensor, Tensor, Tensor]] = []
    for block in blocks:
        size, width = block.features.shape
        if buffer is not None and count + size > len(buffer):
            yield Rows(buffer[:count], *map(torch.cat, zip(*rest, strict=True)))
            count, rest = 0, []
        if buffer is None or size > len(buffer):
            buffer = block.features.new_empty(max(SHARD, size), width)
        buffer[count : count + size] = block.features
        count += size
        rest.append((block.targets, block.weights, block.units))
    if buffer is not None:
        yield Rows(buffer[:count], *map(torch.cat, zip(*rest, strict=True)))


def _kernel(features: Tensor) -> Tensor:
    """Inner products per feature, plus 1 for the bias. Only the blocks on and above the diagonal are multiplied."""
    kernel = features.new_empty(len(features), len(features))
    for start in range(0, len(features), 256):
        block = features[start : start + 256] @ features[start:].T
        kernel[start : start + 256, start:] = block
        kernel[start:, start : start + 256] = block.T
    return kernel.div_(features.shape[1]).add_(1)


def _factor(kernel: Tensor, rows: Rows, penalty: float) -> Tensor:
    system = kernel.clone()
    system.diagonal().add_(penalty / rows.weights)
    factor, failed = torch.linalg.cholesky_ex(system)
    return torch.linalg.cholesky(system.double()).float() if failed else factor


def held_out(factor: Tensor, rows: Rows) -> Tensor:
    """What the regression gives for each clip when its whole unit is left out, without fitting it again.

    With G the inverse of the regularised kernel, a unit's left-out residuals are `inv(G[unit, unit]) (G y)[unit]`
    (An, Liu and Venkatesh, Pattern Recognition 2007).
    """
    inverse = torch.cholesky_inverse(factor)
    duals = inverse @ rows.targets
    residuals = duals / inverse.diagonal()[:, None]
    units, sizes = rows.units.unique(return_counts=True)
    for unit in units[sizes > 1] if len(units) > 1 else ():
        own = (rows.units == unit).nonzero()[:, 0]
        residuals[own] = torch.linalg.solve(inverse[own[:, None], own], duals[own])
    return rows.targets - residuals


def calibrate(outputs: Tensor, loss: Callable[[Tensor], Tensor]) -> tuple[Tensor, Tensor]:
    """The `matrix` and `bias` that minimise `loss(outputs @ matrix + bias)`, near a positive multiple of the identity.

    The pull towards the identity is worth a few clips, so it decides for small corpora only.
    """
    count, size = outputs.shape
    centre = outputs.mean(0)
    spread = (outputs - centre).square().mean().sqrt().clamp(min=1e-3)
    scaled = (outputs - centre) / spread
    values = outputs.new_zeros(1 + size + size * size, requires_grad=True)

    def unpack() -> tuple[Tensor, Tensor]:
        identity = torch.eye(size, device=outputs.device)
        return values[0].exp() * identity + values[1 + size :].view(size, size), values[1 : 1 + size]

    def objective() -> Tensor:
        values.grad = None
        matrix, bias = unpack()
        pull = 0.5 * values[0].square() + 0.05 * bias.square().sum() + 10 * values[1 + size :].square().sum()
        total = loss(scaled @ matrix + bias) + pull / count
        total.backward()
        return total

    torch.optim.LBFGS([values], max_iter=40, tolerance_change=1e-6, line_search_fn="strong_wolfe").step(objective)
    matrix, bias = (part.detach() for part in unpack())
    return matrix / spread, bias - centre @ matrix / spread


def fit_ridge(
    blocks: Callable[[], Iterable[Rows]], penalties: Sequence[float], loss: Callable[[Tensor, Tensor], Tensor]
) -> tuple[Tensor, Tensor]:
    """The `weight[D, O]` and `bias[O]` of a calibrated ridge regression.

    `blocks()` must give the same shuffled clips each time. The penalty and the calibration come from the first shard.
    One shard is solved exactly. Several are swept a few times by block coordinate descent on the dual, which converges
    to the exact solution in time and memory linear in the clips.
    """
    duals: list[Tensor] = []
    for _ in range(_SWEEPS):
        for place, rows in enumerate(_shards(blocks())):
            kernel = _kernel(rows.features)
            if not duals:
                penalty, factor, outputs = min(
                    _trials(kernel, rows, penalties),
                    key=lambda trial: float((trial[2] - rows.targets).square().sum(1) @ rows.weights),
                )
                matrix, shift = calibrate(outputs, lambda outputs: loss(outputs, rows.targets))  # noqa: B023
                weight, bias = rows.features.new_zeros(rows.features.shape[1], len(shift)), torch.zeros_like(shift)
            else:
                factor = _factor(kernel, rows, penalty)
            if place == len(duals):
                duals.append(torch.zeros_like(rows.targets))
            residual = rows.targets - rows.features @ weight - bias - penalty * duals[place] / rows.weights[:, None]
            step = torch.cholesky_solve(residual, factor)
            duals[place] += step
            weight += (step.T @ rows.features).T / len(weight)
            bias += step.sum(0)
        if len(duals) == 1:
            break
    return weight @ matrix, bias @ matrix + shift


def _trials(kernel: Tensor, rows: Rows, penalties: Sequence[float]) -> Iterator[tuple[float, Tensor, Tensor]]:
    for penalty in penalties:
        factor = _factor(kernel, rows, penalty)
        yield penalty, factor, held_out(factor, rows)
