"""A linear head's closed-form start: ridge regression, tuned and calibrated on speakers left out of it."""

import itertools
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from mejaj.datamodules.distributed import ALONE, Ranks
from mejaj.featurizers.ops.devices import workers
from mejaj.featurizers.ops.products import linear
from mejaj.featurizers.ops.threads import map_on_cores

SAMPLE = 2048
"""Clips that are held and solved for at once. It bounds the memory, whatever the corpus's size."""

_TILE = 256
_MOST_PASSES = 30
_TOLERANCE = 0.02

# How much of the targets' spread a prior is trusted to explain, and how many clips that belief is worth. The share
# is the best for transfer between BanglaSER and EMO-DB, in both directions.
_TRUST, _TRUST_CLIPS = 0.4, 40


@dataclass
class Rows:
    """Clips as `features[N, D]` of unit variance, `targets[N, O]`, `weights[N]` of mean about 1, and `units[N]`.

    A row of a negative unit has a target that was only assumed, so it is left out of the calibration.
    """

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


Blocks = Callable[[Ranks], Iterable[Rows]]
"""Gives this rank's share of the clips, in blocks that are the same on any number of ranks."""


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


def kernel_of(features: Tensor, ranks: Ranks = ALONE) -> Tensor:
    """Inner products per feature, plus 1 for the bias. Only the tiles on and above the diagonal are multiplied."""
    kernel = features.new_zeros(len(features), len(features))
    sides = [slice(start, start + _TILE) for start in range(0, len(features), _TILE)]
    for rows, columns in ranks.share(itertools.combinations_with_replacement(sides, 2)):
        tile = linear(features[rows], features[columns])
        kernel[rows, columns], kernel[columns, rows] = tile, tile.T
    return ranks.total(kernel).div_(features.shape[1]).add_(1)


def _factor(kernel: Tensor, rows: Rows, penalty: float) -> Tensor:
    system = kernel.clone()
    system.diagonal().add_(penalty / rows.weights)
    factor, failed = torch.linalg.cholesky_ex(system)
    return torch.linalg.cholesky(system.cpu().double()).float().to(system.device) if failed else factor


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


def cross_fitted(
    kernel: Tensor, rows: Rows, folds: Sequence[Sequence[Tensor]], penalties: Sequence[float]
) -> tuple[Tensor, Tensor]:
    """The test places of some `(train, test)` folds, and their outputs under the penalty that suits them best."""
    outputs: list[list[Tensor]] = [[] for _ in penalties]
    for train, test in folds:
        own, columns = replace(rows, weights=rows.weights[train]), kernel.index_select(1, train.to(kernel.device))
        square, cross = columns[train], columns[test]
        for found, penalty in zip(outputs, penalties, strict=True):
            found.append(cross @ torch.cholesky_solve(rows.targets[train], _factor(square, own, penalty)))
    tested = torch.cat([test for _, test in folds])
    errors = ((joined := torch.stack(list(map(torch.cat, outputs)))) - rows.targets[tested]).square().sum(-1)
    return tested, joined[(errors @ rows.weights[tested]).argmin()]


def calibrate(outputs: Tensor, loss: Callable[[Tensor], Tensor]) -> tuple[Tensor, Tensor]:
    """The `matrix` and `bias` that minimise `loss(outputs @ matrix + bias)`, near a positive multiple of the identity.

    The pull towards the identity is worth a few clips, so it decides for small corpora only.
    """
    count, size = outputs.shape
    centre = outputs.mean(0)
    spread = (outputs - centre).square().mean().sqrt().clamp(min=1e-3)
    scaled = (outputs - centre) / spread
    values = outputs.new_zeros(1 + size + size * size, requires_grad=True)

    # Among very few clips, leaving one out always counts against its own class, which the matrix must not learn.
    stiffness = 10 * max(1, 100 / count) ** 2

    def unpack() -> tuple[Tensor, Tensor]:
        identity = torch.eye(size, device=outputs.device)
        return values[0].exp() * identity + values[1 + size :].view(size, size), values[1 : 1 + size]

    def objective() -> Tensor:
        values.grad = None
        matrix, bias = unpack()
        pull = 0.5 * values[0].square() + 0.05 * bias.square().sum() + stiffness * values[1 + size :].square().sum()
        total = loss(scaled @ matrix + bias) + pull / count
        total.backward()
        return total

    torch.optim.LBFGS([values], max_iter=40, tolerance_change=1e-6, line_search_fn="strong_wolfe").step(objective)
    matrix, bias = (part.detach() for part in unpack())
    return matrix / spread, bias - centre @ matrix / spread


def _refine(solution: Tensor, blocks: Blocks, sample: Rows, kernel: Tensor, penalty: float, ranks: Ranks) -> Tensor:
    """From the sample's solution to that of all clips, by conjugate gradients with the sample as preconditioner.

    A step is one pass over the clips, so time is linear in their number, and the ranks divide it.
    """

    def summed(term: Callable[[Rows], Tensor], size: int) -> Tensor:
        # In float64, so that the order of the terms, which the number of ranks decides, is lost in the rounding.
        total = torch.zeros(size, dtype=torch.float64, device="cpu")
        for rows in blocks(ranks):
            total += term(rows).flatten().cpu()
        return ranks.total(total).to(solution.dtype).to(solution.device)

    def misfit(rows: Rows) -> Tensor:
        outputs = rows.predict(solution)
        sizes = torch.stack([outputs.new_tensor(len(outputs)), rows.weights @ outputs.square().sum(1)])
        return torch.cat([sizes, rows.gather(rows.weights[:, None] * (rows.targets - outputs)).flatten()])

    def curvature(rows: Rows) -> Tensor:
        return rows.gather(rows.weights[:, None] * rows.predict(direction))

    sums = summed(misfit, 2 + solution.numel())
    count, energy, residual = float(sums[0]), sums[1], sums[2:].view_as(solution) - penalty * solution
    factor = _factor(kernel, sample, penalty * len(kernel) / count)
    direction, before = torch.zeros_like(solution), torch.ones_like(solution[0])
    for _ in range(_MOST_PASSES):
        guess = (residual - sample.gather(torch.cholesky_solve(sample.predict(residual), factor))) / penalty
        error = (residual * guess).sum(0)
        if ranks.first((error.sum() <= _TOLERANCE**2 * energy).item):  # Unlike GPUs must not stop apart.
            break
        direction, before = guess + error / before * direction, error.clamp(min=1e-20)
        product = penalty * direction + summed(curvature, solution.numel()).view_as(solution)
        step = error / (direction * product).sum(0).clamp(min=1e-20)
        solution, residual = solution + step * direction, residual - step * product
    return solution


def _scaled_prior(prior: Tensor, sample: Rows) -> Tensor:
    """Weights `[D, O]` as a solution whose outputs are centred, and spread like the targets that it knows."""
    solution = torch.cat([prior, torch.zeros_like(prior[:1])])
    outputs, known = sample.predict(solution), prior.any(0)
    solution[-1] = -outputs.mean(0)
    spreads = (values.var(0, correction=0).sum().sqrt() for values in (sample.targets[:, known], outputs))
    return solution * next(spreads) / next(spreads).clamp(min=1e-12)


def _less(rows: Rows, solution: Tensor) -> Rows:
    return replace(rows, targets=rows.targets - rows.predict(solution))


def _trust(factor: Tensor, sample: Rows, prior: Tensor) -> float:
    """The multiple of the prior that best explains what the regression misses on left-out units."""
    own = replace(sample, targets=sample.predict(prior))
    missed, offered = (rows.targets - held_out(factor, rows) for rows in (sample, own))
    best = sample.weights @ (missed * offered).sum(1) / (sample.weights @ offered.square().sum(1)).clamp(min=1e-12)
    return (len(missed) * float(best.clamp(0, 1)) + _TRUST_CLIPS * _TRUST) / (len(missed) + _TRUST_CLIPS)


def fit_ridge(
    blocks: Blocks,
    penalties: Sequence[float],
    loss: Callable[[Tensor, Tensor], Tensor],
    prior: Tensor | None = None,
    ranks: Ranks = ALONE,
) -> tuple[Tensor, Tensor]:
    """The `weight[D, O]` and `bias[O]` of a calibrated ridge regression. `blocks` gives the clips, shuffled.

    The penalty and the calibration come from the first `SAMPLE` clips, and the weights from them all. With a `prior`,
    which is another model's weights `[D, O]`, the regression shrinks towards a multiple of it instead of towards zero.
    The `ranks` divide the kernel, the penalties and the passes over the clips, and each gets the result.
    """
    sample, complete = _sample(blocks(ALONE))
    kernel = kernel_of(sample.features, ranks)
    start = sample.features.new_zeros(sample.features.shape[1] + 1, sample.targets.shape[1])
    start = start if prior is None else _scaled_prior(prior, sample)
    rest = _less(sample, _TRUST * start)

    def trial(penalty: float) -> tuple[float, float, Tensor]:
        outputs = held_out(_factor(kernel, sample, penalty), rest)
        return float(sample.weights @ (outputs - rest.targets).square().sum(1)), penalty, outputs.cpu()

    trials = list(map_on_cores(trial, ranks.share(penalties), workers(kernel.device)))
    _, penalty, outputs = min(ranks.joined(trials), key=lambda result: result[0])
    factor, outputs = _factor(kernel, sample, penalty), outputs.to(kernel.device)
    if prior is not None:
        start = _trust(factor, sample, start) * start
        rest = _less(sample, start)
        outputs = held_out(factor, rest) + sample.predict(start)
    solution = sample.gather(torch.cholesky_solve(rest.targets, factor))
    if not complete:
        solution = _refine(
            solution, lambda own: (_less(rows, start) for rows in blocks(own)), sample, kernel, penalty, ranks
        )
    solution += start
    labelled = sample.units >= 0
    matrix, shift = calibrate(outputs[labelled], lambda outputs: loss(outputs, sample.targets[labelled]))
    return solution[:-1] @ matrix / sample.features.shape[1] ** 0.5, solution[-1] @ matrix + shift
