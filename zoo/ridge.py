"""A linear head's closed-form start: ridge regression, tuned and calibrated on speakers left out of it."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

SAMPLE = 2048
"""Clips that are held and solved for at once. It bounds the memory, whatever the corpus's size."""

_MOST_PASSES = 30
_TOLERANCE = 0.02


@dataclass
class Rows:
    """Clips as `features[N, D]` of unit variance, `targets[N, O]`, `weights[N]` of mean about 1, and `units[N]`."""

    features: Tensor
    targets: Tensor
    weights: Tensor
    units: Tensor

    def predict(self, solution: Tensor) -> Tensor:
        """`[N, O]` from a solution `[D + 1, O]`, whose last row is the bias."""
        return self.features @ solution[:-1] / self.features.shape[1] ** 0.5 + solution[-1]

    def gather(self, values: Tensor) -> Tensor:
        """The transpose of `predict`, from `[N, O]` to `[D + 1, O]`."""
        return torch.cat([(values.T @ self.features).T / self.features.shape[1] ** 0.5, values.sum(0, keepdim=True)])


def _sample(blocks: Iterable[Rows]) -> tuple[Rows, bool]:
    """The first clips, and whether they are all there are."""
    count, complete = 0, True
    rest: list[tuple[Tensor, Tensor, Tensor]] = []
    for block in blocks:
        size, width = block.features.shape
        if not count:
            features = block.features.new_empty(max(SAMPLE, size), width)
        if not (complete := count + size <= len(features)):
            break
        features[count : count + size] = block.features
        count += size
        rest.append((block.targets, block.weights, block.units))
    return Rows(features[:count], *map(torch.cat, zip(*rest, strict=True))), complete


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


def _refine(
    solution: Tensor, blocks: Callable[[], Iterable[Rows]], sample: Rows, kernel: Tensor, penalty: float
) -> Tensor:
    """From the sample's solution to that of all clips, by conjugate gradients with the sample as preconditioner.

    A step is one pass over the clips, so time is linear in their number.
    """
    count, energy, residual = 0, solution.new_zeros(()), -penalty * solution
    for rows in blocks():
        outputs = rows.predict(solution)
        count += len(outputs)
        energy += rows.weights @ outputs.square().sum(1)
        residual += rows.gather(rows.weights[:, None] * (rows.targets - outputs))
    factor = _factor(kernel, sample, penalty * len(kernel) / count)
    direction, before = torch.zeros_like(solution), torch.ones_like(solution[0])
    for _ in range(_MOST_PASSES):
        guess = (residual - sample.gather(torch.cholesky_solve(sample.predict(residual), factor))) / penalty
        error = (residual * guess).sum(0)
        if error.sum() <= _TOLERANCE**2 * energy:
            break
        direction, before = guess + error / before * direction, error.clamp(min=1e-20)
        product = penalty * direction
        for rows in blocks():
            product += rows.gather(rows.weights[:, None] * rows.predict(direction))
        step = error / (direction * product).sum(0).clamp(min=1e-20)
        solution, residual = solution + step * direction, residual - step * product
    return solution


def fit_ridge(
    blocks: Callable[[], Iterable[Rows]], penalties: Sequence[float], loss: Callable[[Tensor, Tensor], Tensor]
) -> tuple[Tensor, Tensor]:
    """The `weight[D, O]` and `bias[O]` of a calibrated ridge regression. `blocks()` gives the clips, shuffled.

    The penalty and the calibration come from the first `SAMPLE` clips, and the weights from them all.
    """
    sample, complete = _sample(blocks())
    kernel = _kernel(sample.features)

    def trial(penalty: float) -> tuple[float, float, Tensor, Tensor]:
        factor = _factor(kernel, sample, penalty)
        outputs = held_out(factor, sample)
        return float(sample.weights @ (outputs - sample.targets).square().sum(1)), penalty, factor, outputs

    _, penalty, factor, outputs = min(map(trial, penalties), key=lambda result: result[0])
    solution = sample.gather(torch.cholesky_solve(sample.targets, factor))
    if not complete:
        solution = _refine(solution, blocks, sample, kernel, penalty)
    matrix, shift = calibrate(outputs, lambda outputs: loss(outputs, sample.targets))
    return solution[:-1] @ matrix / sample.features.shape[1] ** 0.5, solution[-1] @ matrix + shift
