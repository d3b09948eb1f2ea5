"""Whether runs differ: the classical tests on their folds' scores, and a paired test on whole speakers or songs."""

import itertools
import warnings
from collections.abc import Sequence
from typing import Any, Literal

import numpy as np

from mejaj.core.task import TaskKind
from mejaj.evaluation.scores.bootstrap import bootstrap, interval, weighted_sums
from mejaj.evaluation.scores.metrics import overall

Correction = Literal["holm", "bonferroni", "fdr_bh", "none"]

ALPHA = 0.05
FEWEST_FOLDS = 3

_DRAWS = 9999


def holm(chances: Sequence[float] | np.ndarray) -> np.ndarray:
    """p-values corrected for their number (Holm, 1979)."""
    order = np.argsort(chances)
    steps = np.maximum.accumulate(np.asarray(chances)[order] * np.arange(len(order), 0, -1))
    return steps.clip(max=1)[np.argsort(order)]


def _plain(value: float) -> float | None:
    return float(value) if np.isfinite(value) else None


def _test(statistic: float, p: float) -> dict[str, float | None]:
    return {"statistic": _plain(statistic), "p": _plain(p)}


def fold_tests(samples: Sequence[np.ndarray], correction: Correction) -> dict[str, Any] | None:
    """The tests of Dorochowicz et al. on each run's fold scores; None if the folds are too few or all alike.

    `omnibus` names the one that their procedure chooses: ANOVA, unless Levene's or Shapiro and Wilk's test rejects
    its assumptions. A run whose folds all score the same counts as not normal.
    """
    samples = [sample.round(12) for sample in samples]  # Equal scores must tie, whatever the order of their sums.
    if min(map(len, samples)) < FEWEST_FOLDS or not np.ptp(np.concatenate(samples)):
        return None
    import scikit_posthocs
    from scipy import stats

    with warnings.catch_warnings(action="ignore"):
        levene, anova, kruskal = (_test(*test(*samples)) for test in (stats.levene, stats.f_oneway, stats.kruskal))
        shapiro = np.array([tuple(stats.shapiro(sample)) if np.ptp(sample) else (np.nan, 0) for sample in samples])
        dunn = scikit_posthocs.posthoc_dunn(samples, p_adjust=None if correction == "none" else correction)
    normality = holm(shapiro[:, 1])
    return {
        "levene": levene,
        "shapiro": [_test(statistic, p) for statistic, p in zip(shapiro[:, 0], normality, strict=True)],
        "anova": anova,
        "kruskal": kruskal,
        "omnibus": "anova" if min(levene["p"] or 0, *normality) >= ALPHA else "kruskal",
        "dunn": dunn.to_numpy().tolist(),
        "correction": correction,
    }


def paired_tests(kind: TaskKind, metric: str, sums: np.ndarray, seed: int = 0) -> list[dict[str, Any]]:
    """For each pair of runs, from `sums[units, runs, terms, labels]`: their difference, its interval and its p-value.

    The interval comes from drawing units with replacement, the same for both runs. The p-value is the share of
    random swaps of whole units between the two that give as large a difference, with every swap tried if they are
    few. All of a unit's repeats move together, so repeating the folds cannot make a difference look surer.
    """
    random, (units, runs) = np.random.default_rng(seed), sums.shape[:2]
    pairs, totals = list(itertools.combinations(range(runs), 2)), sums.sum(0)

    def score(values: np.ndarray) -> np.ndarray:
        return overall(kind, values)[metric]

    # Holm's correction multiplies the least p-value by the number of pairs, so many pairs need more draws.
    draws = max(_DRAWS, int(2 * len(pairs) / ALPHA))
    exact = units < draws.bit_length()
    every = itertools.product((0, 1), repeat=units)

    def swap(count: int) -> np.ndarray:
        return np.array(list(itertools.islice(every, count))) if exact else random.integers(2, size=(count, units))

    observed, extreme, swaps = score(totals), np.zeros(len(pairs)), 2**units if exact else draws
    for moved in weighted_sums(swap, swaps, sums):
        for place, (first, second) in enumerate(pairs):
            change = moved[:, second] - moved[:, first]
            gaps = score(totals[first] + change) - score(totals[second] - change)
            extreme[place] += np.sum(np.abs(gaps) >= abs(observed[first] - observed[second]) - 1e-9)
    chances = extreme / swaps if exact else (extreme + 1) / (swaps + 1)
    resampled = np.concatenate([score(part) for part in bootstrap(sums, random, _DRAWS)])
    return [
        {
            "runs": [first, second],
            "difference": float(observed[first] - observed[second]),
            "interval": interval(resampled[:, first] - resampled[:, second]),
            "p": float(p),
            "p_holm": float(corrected),
        }
        for (first, second), p, corrected in zip(pairs, chances, holm(chances), strict=True)
    ]
