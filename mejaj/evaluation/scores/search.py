"""What a search found: each fold's choice, and how much each key mattered."""

from collections.abc import Collection, Sequence
from typing import Any, TypedDict

import numpy as np

from mejaj.core.search import in_words, value_text
from mejaj.evaluation.reports.pages import render

_BINS = 3


class Trial(TypedDict):
    """Some settings' `score` within the training rows of a `stage`, such as `fold-0`; or else the `error`."""

    stage: str
    settings: dict[str, Any]
    score: float | None
    error: str | None


def _levels(values: list[Any], ranged: bool) -> tuple[list[str], np.ndarray]:
    """Names for a key's values, and each trial's place among them. A range is cut into thirds of its trials."""
    if not ranged:
        places = {text: place for place, text in enumerate(dict.fromkeys(map(value_text, values)))}
        return list(places), np.array([places[value_text(value)] for value in values])
    edges, numbers = np.quantile(values, np.arange(1, _BINS) / _BINS), np.array(values)
    bins = np.unique(np.searchsorted(edges, numbers), return_inverse=True)[1]
    ends = ((numbers[bins == own].min(), numbers[bins == own].max()) for own in range(bins.max() + 1))
    return [f"{low:g}" if low == high else f"{low:g} to {high:g}" for low, high in ends], bins


def _effects(trials: Sequence[Trial], ranges: Collection[str]) -> dict[str, Any]:
    """Each value's mean score with the other keys and the stage held equal, from a least-squares additive model.

    Plain means would credit a value with the good company that a guided search gives it.
    """
    keys, scores = list(trials[0]["settings"]), np.array([trial["score"] for trial in trials])
    factors = [_levels([trial["settings"][key] for trial in trials], key in ranges) for key in keys]
    factors.append(_levels([trial["stage"] for trial in trials], False))
    blocks = [np.eye(len(names))[places] for names, places in factors]
    design = np.hstack([block - block.mean(0) for block in blocks])
    weights = np.linalg.lstsq(design, scores - scores.mean(), rcond=1e-6)[0]
    parts, effects = np.split(weights, np.cumsum([len(names) for names, _ in factors])), dict[str, Any]()
    for key, (names, _), block, part in zip(keys, factors, blocks, parts, strict=False):
        means = scores.mean() + part - block.mean(0) @ part
        effects[key] = {"spread": float(np.ptp(means)), "scores": dict(zip(names, means.tolist(), strict=True))}
    return dict(sorted(effects.items(), key=lambda item: -item[1]["spread"]))


def summary(trials: Sequence[Trial], metric: str, ranges: Collection[str]) -> dict[str, Any]:
    """The entry `search` of `metrics.json`. Of equal trials, a stage chooses the first."""
    scored, chosen = [trial for trial in trials if trial["score"] is not None], dict[str, Any]()
    for stage in dict.fromkeys(trial["stage"] for trial in trials):
        best = max((trial for trial in scored if trial["stage"] == stage), key=lambda trial: trial["score"] or 0)
        chosen[stage] = {"settings": best["settings"], "score": best["score"]}
    return {"metric": metric, "chosen": chosen, "effects": _effects(scored, ranges), "trials": list(trials)}


def failure_notes(trials: Sequence[Trial]) -> list[str]:
    """A note on the trials that failed, if any did."""
    if not (failed := [trial for trial in trials if trial["error"]]):
        return []
    first = f"{in_words(failed[0]['settings'])}: {failed[0]['error']}"
    return [f"{len(failed)} of {len(trials)} trials failed, and were not chosen. The first was {first}"]


def search_sections(metrics: dict[str, Any]) -> list[tuple[str, str]]:
    """The report's section on the search, if the run had one."""
    if not (found := metrics.get("search")):
        return []
    return [("Search", render("search.html.jinja", **found, value_text=value_text, in_words=in_words))]
