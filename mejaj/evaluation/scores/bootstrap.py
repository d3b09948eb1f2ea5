"""Resampling whole units, such as speakers, whose clips have been summed."""

from collections.abc import Callable, Iterator

import numpy as np

RESAMPLES = 1000

_VALUES_AT_ONCE = 1 << 22


def weighted_sums(draw: Callable[[int], np.ndarray], count: int, sums: np.ndarray) -> Iterator[np.ndarray]:
    """`count` totals of `sums[units, ...]`, some at a time, under the weights `[draws, units]` that `draw` gives."""
    flat = sums.reshape(len(sums), -1)
    step = max(_VALUES_AT_ONCE // max(flat.shape), 1)
    for start in range(0, count, step):
        yield (draw(min(step, count - start)) @ flat).reshape(-1, *sums.shape[1:])


def bootstrap(sums: np.ndarray, random: np.random.Generator, count: int = RESAMPLES) -> Iterator[np.ndarray]:
    """`count` totals of `sums[units, ...]`, some at a time, from drawing the units with replacement."""
    units = len(sums)

    def draw(draws: int) -> np.ndarray:
        places = random.integers(units, size=(draws, units)) + units * np.arange(draws)[:, None]
        return np.bincount(places.ravel(), minlength=draws * units).reshape(draws, units)

    return weighted_sums(draw, count, sums)


def interval(values: np.ndarray) -> list[float]:
    """The 95% percentile interval of a score's resampled values."""
    return np.percentile(values, [2.5, 97.5]).tolist()
