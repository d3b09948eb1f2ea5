"""Held-out predictions, and the tables made from them."""

import csv
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from mejaj.core.errors import some
from mejaj.core.escaping import csv_text
from mejaj.core.task import Task
from mejaj.evaluation.scores.metrics import (
    FEWEST_UNITS,
    calibration,
    decide,
    intervals,
    overall,
    per_label,
    plain,
    statistics,
    sums_by,
)
from mejaj.evaluation.scores.traits import Items, Levels
from mejaj.evaluation.scores.votes import against_votes

_MOST_WITH_INTERVALS = 12


@dataclass(frozen=True)
class Results:
    """One entry for each held-out clip in each repeat."""

    task: Task
    protocol: str
    ids: list[str]
    originals: np.ndarray
    """False for an augmented copy of a clip, which only a paper's own split adds."""
    folds: np.ndarray
    repeats: np.ndarray
    speakers: np.ndarray | None
    units: np.ndarray
    """What is resampled for the intervals; `unit_name` says what they are."""
    unit_name: str
    truth: np.ndarray
    scores: np.ndarray
    baseline: np.ndarray
    """The constant scores `[labels]` of the trivial answer."""
    members: dict[str, np.ndarray] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    rows: np.ndarray | None = None
    """Each entry's row in the corpus."""
    groups: dict[str, np.ndarray] = field(default_factory=dict)
    """Each entry's value in the metadata columns to give scores by."""
    left_out: str | None = None
    """The one among `groups` whose values the folds leave out in turn."""
    levels: Levels | None = None
    items: Items | None = None
    agreement: dict[str, Any] | None = None
    """How well the data's raters agree, where it has several."""
    votes: np.ndarray | None = None
    """Each entry's votes for the classes, where the data has them."""

    def terms(self, scores: np.ndarray | None = None) -> np.ndarray:
        """The statistics of the predictions, or of other scores for the same clips."""
        given = self.scores if scores is None else np.broadcast_to(scores, self.scores.shape)
        terms = statistics(self.task.kind, self.truth, given)
        if self.levels is None:
            return terms
        # A constant answer calls every clip Low, however it lies beside each fold's own mean.
        constant = scores is not None and scores.ndim == 1
        return np.concatenate([terms, self.levels.terms(self.truth, given, constant)], axis=1)


def scores_by(results: Results, groups: np.ndarray, other: np.ndarray | None = None) -> dict[str, dict[str, Any]]:
    """The headline scores and the number of clips of each group: of the predictions, or of `other` scores."""
    names, sums = sums_by(groups, results.terms(other))
    scores = overall(results.task.kind, sums)
    return {str(name): {"clips": int(sums[place, 0, 0]), **plain(scores, place)} for place, name in enumerate(names)}


def _by_column(results: Results, groups: np.ndarray, seed: int) -> dict[str, dict[str, Any]]:
    """`scores_by`, with intervals if the groups are few, for each that has enough units."""
    found, terms = scores_by(results, groups), results.terms()
    for name, entry in found.items() if len(found) <= _MOST_WITH_INTERVALS else ():
        own = groups == name
        sums = sums_by(results.units[own], terms[own])[1]
        entry["intervals"] = intervals(results.task.kind, sums, seed) if len(sums) >= FEWEST_UNITS else None
    return found


def _left_out(results: Results, column: str) -> dict[str, Any]:
    """Each value's own baseline, and the mean over the values, in which a large corpus counts like a small one."""
    values = results.groups[column]
    scores = overall(results.task.kind, sums_by(values, results.terms())[1])
    mean = plain({name: own.mean() for name, own in scores.items()})
    return {"column": column, "mean": mean, "baseline": scores_by(results, values, results.baseline)}


def measure(results: Results, seed: int = 0) -> dict[str, Any]:
    """The content of `metrics.json`. Scores are over all held-out clips together."""
    kind, terms = results.task.kind, results.terms()
    unit_sums, unit_name = sums_by(results.units, terms)[1], results.unit_name
    if len(unit_sums) < 2:
        unit_sums, unit_name = terms, "clip"

    def headline(terms: np.ndarray) -> dict[str, float | None]:
        return plain(overall(kind, terms.sum(0)))

    def detail(terms: np.ndarray) -> dict[str, dict[str, float | None]]:
        scores = per_label(kind, terms.sum(0))
        return {label: plain(scores, place) for place, label in enumerate(results.task.labels)}

    cautions = []
    if unit_name != results.unit_name:
        cautions.append(f"The scores and their intervals are of one {results.unit_name} alone.")
    if kind == "classes" and (absent := np.delete(results.task.labels, results.truth)).size:
        cautions.append(f"No held-out clip is labelled {some(absent.tolist())}, so UAR leaves that out.")
    members = {name: results.terms(scores) for name, scores in results.members.items()}
    return {
        "protocol": results.protocol,
        "task": kind,
        "labels": list(results.task.labels),
        "clips": len(set(results.ids)),
        "scores": headline(terms),
        "clean_scores": None if results.originals.all() else headline(terms[results.originals]),
        "intervals": intervals(kind, unit_sums, seed),
        "resampled": {"unit": unit_name, "count": len(unit_sums)},
        "baseline": headline(results.terms(results.baseline)),
        "calibration_error": calibration(results.truth, results.scores)[0] if kind == "classes" else None,
        "agreement": results.agreement,
        "votes": None if results.votes is None else against_votes(results.votes, results.scores),
        "items": results.items and results.items.accuracies(),
        "per_label": detail(terms),
        "baseline_per_label": detail(results.terms(results.baseline)),
        "per_column": {name: _by_column(results, groups, seed) for name, groups in results.groups.items()},
        "left_out": _left_out(results, results.left_out) if results.left_out else None,
        "per_fold": scores_by(results, results.folds),
        "members": {name: headline(own) for name, own in members.items()},
        "members_per_label": {name: detail(own) for name, own in members.items()},
        "curves": [],
        "notes": [*results.notes, *cautions],
        "world_size": 1,
    }


def write_predictions(results: Results, path: Path) -> None:
    """Write `predictions.csv`."""
    kind, labels = results.task.kind, results.task.labels
    guess, scores = decide(kind, results.scores), results.scores.astype(np.float32)
    speakers = [""] * len(results.ids) if results.speakers is None else results.speakers
    columns: list[tuple[str, Any]] = [("id", results.ids), ("fold", results.folds), ("speaker", speakers)]
    if results.repeats.any():
        columns.insert(1, ("repeat", results.repeats))
    if kind == "classes":
        columns += [("label", [labels[i] for i in results.truth]), ("prediction", [labels[i] for i in guess])]
    else:
        truth, guess = (results.truth, scores) if kind == "regression" else (results.truth.astype(int), guess)
        for place, label in enumerate(labels):
            columns += [(label, truth[:, place]), (f"{label}_prediction", guess[:, place])]
    if kind != "regression":
        columns += [(f"p_{label}", scores[:, place]) for place, label in enumerate(labels)]
    if results.unit_name != "speaker" and len(set(results.units)) < len(set(results.ids)):
        columns.append(("unit", results.units))  # Clips of one group or song share a number.
    names, values = zip(*columns, strict=True)
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows(map(csv_text, row) for row in (names, *zip(*values, strict=True)))
