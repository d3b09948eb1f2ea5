"""Agreement among items and among raters. A figure that the data cannot give is None.

Series of ratings are indexed by clip and rater, and hold no missing value.
"""

import numpy as np
import pandas as pd
from scipy import sparse


def _share(above: float, below: float) -> float | None:
    return float(above / below) if abs(below) > 1e-12 and np.isfinite(above / below) else None


def cronbach_alpha(table: np.ndarray) -> float | None:
    """The consistency of a table's columns, over the rows that are complete."""
    table = table[~np.isnan(table).any(1)]
    if min(table.shape) < 2:
        return None
    total, count = table.sum(1).var(), table.shape[1]
    return _share(count * (total - table.var(0).sum()), (count - 1) * total)


def one_way_icc(ratings: pd.Series) -> dict[str, float | None]:
    """Shrout and Fleiss's (1979) ICC(1,1) and ICC(1,k). Clips may have different raters, and different numbers."""
    clips = ratings.groupby(level=0)
    sizes, total = clips.size().to_numpy(), len(ratings)
    if len(sizes) < 2 or total == len(sizes):
        return dict.fromkeys(("icc_1_1", "icc_1_k"))
    between = sizes @ (clips.mean().to_numpy() - ratings.mean()) ** 2 / (len(sizes) - 1)
    within = ((ratings - clips.transform("mean")) ** 2).sum() / (total - len(sizes))
    typical = (total - sizes @ sizes / total) / (len(sizes) - 1)
    return {
        "icc_1_1": _share(between - within, between + (typical - 1) * within),
        "icc_1_k": _share(between - within, between),
    }


def two_way_icc(ratings: pd.Series) -> dict[str, float | None]:
    """ICC(2,1), ICC(2,k) and alpha across raters, which is ICC(3,k), over the clips that every rater rated."""
    raters = ratings.index.get_level_values(1).nunique()
    table = ratings[ratings.groupby(level=0).transform("size") == raters].unstack().to_numpy()
    if min(table.shape) < 2:
        return dict.fromkeys(("alpha_raters", "icc_2_1", "icc_2_k"))
    clips = len(table)
    rows, columns = raters * table.mean(1).var(ddof=1), clips * table.mean(0).var(ddof=1)
    residuals = table - table.mean(1, keepdims=True) - table.mean(0) + table.mean()
    error = (residuals**2).sum() / ((clips - 1) * (raters - 1))
    return {
        "alpha_raters": cronbach_alpha(table),
        "icc_2_1": _share(rows - error, rows + (raters - 1) * error + raters * (columns - error) / clips),
        "icc_2_k": _share(rows - error, rows + (columns - error) / clips),
    }


def kappa_of_counts(counts: np.ndarray) -> float | None:
    """Fleiss' kappa from the votes `[clips, classes]`, over the clips that have two or more."""
    if not len(counts := counts[counts.sum(1) > 1]):
        return None
    sizes = counts.sum(1)
    observed = 1 - ((counts * (counts - 1)).sum(1) / (sizes * (sizes - 1))).mean()
    chance = 1 - ((counts.sum(0) / sizes.sum()) ** 2).sum()
    return _share(chance - observed, chance)


def fleiss_kappa(votes: pd.Series) -> float | None:
    """Of votes that are 0 or 1, over the clips that have two or more."""
    clips = votes.groupby(level=0).agg(["sum", "size"])
    high, size = clips.to_numpy(float).T
    return kappa_of_counts(np.column_stack([high, size - high]))


def cohen_kappa(votes: pd.Series) -> float | None:
    """Of votes that are 0 or 1: the mean over the pairs of raters, weighted by the clips that each pair shares."""
    if votes.empty:
        return None
    places = tuple(pd.factorize(votes.index.get_level_values(level))[0] for level in (0, 1))
    rated, high = (sparse.csr_array((values, places)) for values in (np.ones(len(votes)), votes.to_numpy(float)))
    pairs = sparse.triu(rated.T @ rated, 1).tocoo()
    if not pairs.nnz:
        return None
    first, second, both = (
        (left.T @ right).tocsr()[pairs.row, pairs.col] / pairs.data
        for left, right in ((high, rated), (rated, high), (high, high))
    )
    chance = first + second - 2 * first * second
    usable = (chance > 0) & (pairs.data > 1)
    kappas = 1 - (first + second - 2 * both)[usable] / chance[usable]
    return _share(kappas @ pairs.data[usable], pairs.data[usable].sum())
