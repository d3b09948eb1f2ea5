"""Choosing the clips whose labels would teach a linear head most, before any label is known.

The labels are stood in for by the main directions of those features that move with the model's scores. Each next clip
is the one with which a ridge regression on the chosen clips best predicts those directions on all the clips. That is
transductive experimental design (Yu, Bi and Tresp, ICML 2006), with other targets. The constants were chosen on
BanglaSER, EMO-DB and a quarter of CREMA-D, with models that had not heard them.
"""

import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn

from mejaj.featurizers.ops.products import linear

_DIRECTIONS = 48
_PENALTY = 0.1
_PRIOR_CLIPS = 2
"""The mean of all the clips counts as this many of a speaker's, so that a speaker's few clips are not erased."""


def _less_speakers(values: Tensor, speakers: Tensor) -> Tensor:
    sums = values.new_zeros(int(speakers.max()) + 1, values.shape[1]).index_add_(0, speakers, values)
    return values - (sums / (speakers.bincount()[:, None] + _PRIOR_CLIPS))[speakers]


def _stand_ins(features: Tensor, scores: Tensor, speakers: Tensor) -> Tensor:
    """`[clips, directions]`, of length 1, so that a typical clip counts as much as an odd one."""
    features, scores = (_less_speakers(values, speakers) for values in (features, scores - scores.mean(0)))
    basis, sizes, _ = torch.linalg.svd(scores, full_matrices=False)
    relevance = (basis[:, sizes > 1e-4 * sizes[0]].T @ features).norm(dim=0)
    features *= relevance if relevance.any() else 1
    variances, directions = torch.linalg.eigh(linear(features, features).double())
    return nn.functional.normalize(directions[:, -_DIRECTIONS:] * variances[-_DIRECTIONS:].clamp(min=0).sqrt()).float()


@torch.no_grad()
def most_informative(
    features: Tensor, scores: Tensor, speakers: Tensor, count: int, labelled: Sequence[int] = ()
) -> list[int]:
    """The places of the `count` clips to label, best first. No speaker has over twice an equal share, if others remain.

    Args:
        features: `[clips, size]`.
        scores: The model's logits or values for the clips, `[clips, labels]`.
        speakers: A number from 0 for each clip. Clips of no known speaker share one.
        count: At most the number of clips that are not `labelled`.
        labelled: The places of the clips that have a label already.
    """
    features = (features - features.mean(0)) / features.std(0, correction=0).clamp(min=1e-6)
    missed = _stand_ins(features, scores, speakers)
    kernel = linear(features, features) / features.shape[1] + 1
    free, chosen = torch.ones(len(kernel), dtype=torch.bool), list[int]()
    room = torch.full((int(speakers.max()) + 1,), 2 * math.ceil(count / len(speakers.unique())))

    def learn(place: int) -> None:
        column = kernel[place].clone()
        step = column / (column[place] + _PENALTY)
        missed.addr_(step, missed[place].clone(), alpha=-1)
        kernel.addr_(step, column, alpha=-1)
        free[place] = False

    for place in labelled:
        learn(place)
    for _ in range(count):
        # For each clip, how far the squared error over all the clips falls if it is learned next.
        steps = missed / (kernel.diagonal()[:, None] + _PENALTY)
        gains = 2 * ((kernel @ missed) * steps).sum(1) - kernel.square().sum(1) * steps.square().sum(1)
        wanted = free & (room[speakers] > 0)
        chosen.append(int(gains.masked_fill(~(wanted if wanted.any() else free), -torch.inf).argmax()))
        room[speakers[chosen[-1]]] -= 1
        learn(chosen[-1])
    return chosen
