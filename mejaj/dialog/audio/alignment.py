"""Word times from the decoder's attention, by dynamic time warping (Radford et al., 2022)."""

import numpy as np
import torch
from torch import Tensor, nn

_MEDIAN = 7


def token_starts(attention: Tensor) -> np.ndarray:
    """The frame at which each token begins, from `attention[heads, tokens, frames]` of the steps that chose them."""
    weights = attention / attention.sum(-1, keepdim=True).clamp(min=1e-12)
    spread, mean = torch.std_mean(weights, 1, correction=0, keepdim=True)
    padded = nn.functional.pad((weights - mean) / spread.clamp(min=1e-12), (_MEDIAN // 2, _MEDIAN // 2), "replicate")
    return cheapest_path(-padded.unfold(-1, _MEDIAN, 1).median(-1).values.mean(0).cpu().double().numpy())


def cheapest_path(cost: np.ndarray) -> np.ndarray:
    """Where the cheapest path from corner to corner enters each row. It steps right, down or diagonally.

    Walking along a row adds a difference of its running sums, so a whole row is solved by one running minimum.
    """
    rows, columns = cost.shape
    sums = cost.cumsum(1)
    totals, entries = np.empty_like(cost), np.zeros_like(cost)
    totals[0] = sums[0]
    for row in range(1, rows):
        above = np.minimum(totals[row - 1], np.concatenate([[np.inf], totals[row - 1, :-1]]))
        entries[row] = above + cost[row] - sums[row]
        totals[row] = sums[row] + np.minimum.accumulate(entries[row])
    starts, column = np.zeros(rows, int), columns - 1
    for row in range(rows - 1, 0, -1):
        starts[row] = column = int(entries[row, : column + 1].argmin())
        if column and totals[row - 1, column - 1] <= totals[row - 1, column]:
            column -= 1
    return starts
