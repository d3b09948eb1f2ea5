"""Scores against raters' votes `[clips, classes]`: the model's, and the raters' own."""

from typing import Any

import numpy as np

from mejaj.evaluation.scores.metrics import overall, per_label, plain
from mejaj.evaluation.scores.reliability import kappa_of_counts

_SMALLEST_PROBABILITY = 1e-7


def cross_entropies(votes: np.ndarray, scores: np.ndarray) -> np.ndarray:
    """Each clip's cross-entropy from its shares of the votes to the probabilities, in nats."""
    return -(votes * np.log(scores.clip(min=_SMALLEST_PROBABILITY))).sum(1) / votes.sum(1)


def against_votes(votes: np.ndarray, scores: np.ndarray) -> dict[str, Any]:
    """The scores of a model, and of the baseline that gives every clip the classes' shares of all the votes."""
    shares = votes / votes.sum(1, keepdims=True)

    def scored(own: np.ndarray) -> dict[str, float]:
        same = np.take_along_axis(shares, own.argmax(1)[:, None], 1)
        return {"same_label": float(same.mean()), "cross_entropy": float(cross_entropies(votes, own).mean())}

    return scored(scores) | {"baseline": scored(shares.mean(0, keepdims=True))}


def vote_agreement(votes: np.ndarray, labels: tuple[str, ...]) -> dict[str, Any] | None:
    """One rater's scores against the majority of the clip's others, and Fleiss' kappa. None unless raters are counted.

    Each clip counts once, however many raters it has, and tied classes share it.
    """
    if (votes % 1).any() or not len(votes := votes[votes.sum(1) > 1]):
        return None
    raters = votes.sum(1, keepdims=True)
    confusion = np.zeros((len(labels), len(labels)))
    for given, own in enumerate(np.eye(len(labels))):
        others = votes - own
        leading = others == others.max(1, keepdims=True)
        confusion[:, given] = (votes / raters)[:, given] @ (leading / leading.sum(1, keepdims=True))
    sums = np.stack([np.full(len(labels), len(votes)), confusion.sum(1), confusion.sum(0), confusion.diagonal()])
    by_label, same = per_label("classes", sums), (votes * (votes - 1) / (raters * (raters - 1))).sum(1).mean()
    kappas = [kappa_of_counts(np.column_stack([own, raters[:, 0] - own])) for own in votes.T]
    return plain(overall("classes", sums)) | {
        "same_label": float(same),
        "fleiss_kappa": kappa_of_counts(votes),
        "per_label": {
            label: plain(by_label, place) | {"fleiss_kappa": kappas[place]} for place, label in enumerate(labels)
        },
    }
