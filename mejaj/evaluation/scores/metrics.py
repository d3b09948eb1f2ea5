"""Scores and their confidence intervals.

Every score is a function of sums over clips. So a speaker's clips are summed once, and a thousand resamples of the
speakers cost one matrix product.
"""

import numpy as np
from scipy.special import stdtrit

from mejaj.core.task import TaskKind
from mejaj.evaluation.scores.bootstrap import bootstrap, interval

FEWEST_UNITS = 5
_RANGES = {"pearson": (-1, 1), "ccc": (-1, 1), "mae": (0, None), "rmse": (0, None)}
CALIBRATION_BINS = 15

HEADLINE: dict[TaskKind, tuple[str, ...]] = {
    "classes": ("uar", "accuracy", "macro_f1"),
    "multilabel": ("macro_f1", "uar", "accuracy"),
    "regression": ("pearson", "ccc", "mae", "rmse"),
}


def decide(kind: TaskKind, scores: np.ndarray) -> np.ndarray:
    """From scores `[N, labels]` to class numbers, to labels that are 0 or 1, or to the same values."""
    if kind == "classes":
        return scores.argmax(1)
    return (scores > 0.5).astype(int) if kind == "multilabel" else scores


def statistics(kind: TaskKind, truth: np.ndarray, scores: np.ndarray) -> np.ndarray:
    """Each clip's terms of the sums, `[N, terms, labels]`."""
    guess = decide(kind, scores)
    if kind == "regression":
        x, y = truth - truth.mean(0), guess - truth.mean(0)
        return np.stack([np.ones_like(x), x, y, x * x, y * y, x * y, np.abs(x - y)], axis=1)
    if kind == "classes":
        truth, guess = (values[:, None] == np.arange(scores.shape[1]) for values in (truth, guess))
    return np.stack([np.ones_like(truth), truth, guess, truth * guess], axis=1).astype(float)


def trait_statistics(high: np.ndarray, guess: np.ndarray, errors: np.ndarray) -> np.ndarray:
    """More terms for regression on traits, from true and guessed High labels and errors as shares of the scale."""
    return np.stack([high, guess, high * guess, np.abs(errors)], axis=1)


def sums_by(groups: np.ndarray, terms: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The distinct groups, and the sums of each."""
    names, codes = np.unique(groups, return_inverse=True)
    sums = np.zeros((len(names), *terms.shape[1:]))
    np.add.at(sums, codes, terms)
    return names, sums


def _ratio(above: np.ndarray, below: np.ndarray, otherwise: float = 0.0) -> np.ndarray:
    return np.divide(above, below, out=np.full(np.shape(above), otherwise), where=below > 0)


def _two_class_uar(count: np.ndarray, true: np.ndarray, guessed: np.ndarray, both: np.ndarray) -> np.ndarray:
    neither = count - true - guessed + both
    return _mean(np.stack([_ratio(both, true, np.nan), _ratio(neither, count - true, np.nan)], axis=-1))


def per_label(kind: TaskKind, sums: np.ndarray) -> dict[str, np.ndarray]:
    """Each label's scores from `sums[..., terms, labels]`. NaN marks a label that did not occur."""
    if kind == "regression":
        count, *totals = np.moveaxis(sums, -2, 0)
        x, y, xx, yy, xy, error = (total / count for total in totals[:6])
        covariance, square_error = xy - x * y, (xx + yy - 2 * xy).clip(min=0)
        # A constant's variance comes out as rounding error, and must count as none.
        spreads = [
            np.where(second - mean**2 > 1e-10 * second, second - mean**2, 0) for mean, second in ((x, xx), (y, yy))
        ]
        scores = {
            "pearson": _ratio(covariance, np.sqrt(spreads[0] * spreads[1])),
            "ccc": _ratio(2 * covariance * (spreads[1] > 0), square_error + 2 * covariance),
            "mae": error,
            "rmse": np.sqrt(square_error),
        }
        if traits := totals[6:]:
            scores |= {"one_minus_mae": 1 - traits[3] / count, "high_low_uar": _two_class_uar(count, *traits[:3])}
        return scores
    count, true, guessed, both = np.moveaxis(sums, -2, 0)
    scores = {
        "precision": _ratio(both, guessed),
        "recall": _ratio(both, true, np.nan),
        "f1": _ratio(2 * both, true + guessed, np.nan),
    }
    if kind == "multilabel":
        scores["uar"] = _two_class_uar(count, true, guessed, both)
        scores["accuracy"] = (count - true - guessed + 2 * both) / count
    return scores


def _mean(values: np.ndarray) -> np.ndarray:
    return _ratio(np.nansum(values, axis=-1), (~np.isnan(values)).sum(-1))


def overall(kind: TaskKind, sums: np.ndarray) -> dict[str, np.ndarray]:
    """The headline scores, which are means over the labels, apart from the accuracy of classes."""
    means = {name: _mean(values) for name, values in per_label(kind, sums).items()}
    if kind == "regression":
        return means
    if kind == "classes":
        means |= {"uar": means["recall"], "accuracy": sums[..., 3, :].sum(-1) / sums[..., 0, 0]}
    return {name: means[name.removeprefix("macro_")] for name in HEADLINE[kind]}


def plain(scores: dict[str, np.ndarray], place: int | tuple[()] = ()) -> dict[str, float | None]:
    """Scores as JSON holds them: the overall ones, or those at one place."""
    return {name: None if np.isnan(value := values[place]) else float(value) for name, values in scores.items()}


def intervals(kind: TaskKind, unit_sums: np.ndarray, seed: int) -> dict[str, list[float]]:
    """95% percentile intervals, from drawing whole units (speakers) with replacement.

    The draws of very few units spread far too little, so those get Student's t interval, within the score's range.
    """
    scores = overall(kind, np.concatenate([*bootstrap(unit_sums, np.random.default_rng(seed))]))
    if not 1 < (units := len(unit_sums)) < FEWEST_UNITS:
        return {name: interval(values) for name, values in scores.items()}
    reach = np.array([-1, 1]) * stdtrit(units - 1, 0.975) * np.sqrt(units / (units - 1))
    return {
        name: np.clip(score + reach * scores[name].std(), *_RANGES.get(name, (0, 1))).tolist()
        for name, score in overall(kind, unit_sums.sum(0)).items()
    }


def calibration(truth: np.ndarray, scores: np.ndarray) -> tuple[float, list[dict[str, float]]]:
    """The expected calibration error (Guo et al., ICML 2017), and the occupied bins of the top class's probability."""
    top = scores.max(1)
    bins = (np.ceil(top * CALIBRATION_BINS) - 1).clip(0, CALIBRATION_BINS - 1).astype(int)
    places, sums = sums_by(bins, np.stack([np.ones_like(top), top, scores.argmax(1) == truth], axis=1))
    occupied = [
        {"bin": int(place), "clips": int(count), "confidence": sure / count, "accuracy": right / count}
        for place, (count, sure, right) in zip(places, sums.tolist(), strict=True)
    ]
    return float(np.abs(sums[:, 1] - sums[:, 2]).sum() / len(top)), occupied


def trivial_scores(kind: TaskKind, targets: np.ndarray, size: int) -> np.ndarray:
    """The scores `[labels]` of always answering the commonest class or label, or the mean."""
    return np.bincount(targets, minlength=size) / len(targets) if kind == "classes" else targets.mean(0)
