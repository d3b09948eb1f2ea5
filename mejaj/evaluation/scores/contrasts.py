"""Scores before and after a change, such as fine-tuning, on the same held-out clips."""

from typing import TYPE_CHECKING, Any

import numpy as np

from mejaj.evaluation.reports.pages import TITLES, render
from mejaj.evaluation.scores.metrics import intervals, overall, statistics, sums_by

if TYPE_CHECKING:
    from mejaj.evaluation.scores.results import Results


def contrast(
    results: "Results", before: np.ndarray, after: np.ndarray, columns: list[int], note: str
) -> dict[str, Any]:
    """Score two sets of scores `[entries, columns]` for some of the labels. Clips of other classes are left out."""
    kind, kept = results.task.kind, results.originals
    if kind == "classes":
        kept = kept & np.isin(results.truth, columns)
    truth = np.searchsorted(columns, results.truth[kept]) if kind == "classes" else results.truth[kept][:, columns]
    found: dict[str, Any] = {"note": note, "labels": [results.task.labels[column] for column in columns]}
    found |= {"clips": len({name for name, own in zip(results.ids, kept, strict=True) if own}), "intervals": {}}
    for side, scores in {"before": before, "after": after}.items():
        terms = statistics(kind, truth, scores[kept])
        found[side] = {name: float(value) for name, value in overall(kind, terms.sum(0)).items()}
        units = sums_by(results.units[kept], terms)[1]
        found["intervals"][side] = intervals(kind, units if len(units) > 1 else terms, 0)
    return found


def contrast_sections(metrics: dict[str, Any]) -> list[tuple[str, str]]:
    """A section of the report for each contrast in `metrics`."""
    return [(title, render("contrast.html.jinja", **metrics[key])) for key, title in TITLES.items() if key in metrics]
