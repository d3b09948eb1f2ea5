"""Knowing a recording of speech again by its level over time, which survives encoding, resampling and cutting."""

from collections.abc import Sequence

import numpy as np

# Levels are in decibels. Times are in steps of 8 ms, of which a contour keeps every other one.
_SYLLABLE = 25
_AROUND = np.delete(np.arange(-48, 49, 6), 8)
_QUIETEST_PEAK, _RANGE = 30.0, 25.0
_NEAR = 2.0 * len(_AROUND) ** 0.5
_REGULAR, _LONGEST_PERIOD = 0.8, 64
_TRIES = 8
_SHORTEST = 60
_LAGS = range(-2, 3)


def _is_regular(levels: np.ndarray) -> bool:
    """Whether changes of level foretell those up to a second later, as in a tone that pulses or swells."""
    changes = np.diff(levels.clip(min=levels.max() - _RANGE))
    lags = np.arange(8, min(len(changes) // 2, _LONGEST_PERIOD))
    products = np.correlate(np.pad(changes, (0, _LONGEST_PERIOD)), changes)[lags] / (len(changes) - lags)
    return bool((products >= _REGULAR * np.mean(changes**2)).any())


def contour_of(envelope: np.ndarray) -> bytes:
    """A byte for every 16 ms of an `Activity`'s envelope, in half decibels; or none if many sounds could share it."""
    levels = (60 + 20 * np.log10(envelope[::2] / envelope.max() + 1e-9)).clip(min=0)
    return b"" if _is_regular(levels) else (2 * levels).round().astype(np.uint8).tobytes()


def _levels(contour: bytes) -> np.ndarray:
    kept = np.frombuffer(contour, np.uint8) / 2
    return np.interp(np.arange(2 * len(kept) - 1) / 2, np.arange(len(kept)), kept).astype(np.float32)


def _peaks(contours: Sequence[bytes]) -> tuple[np.ndarray, np.ndarray]:
    """The number and time `[peaks, 2]` of each syllable's loudest moment, and the levels around it."""
    from scipy.ndimage import gaussian_filter1d, maximum_filter1d

    places, shapes = [np.zeros((0, 2), int)], [np.zeros((0, len(_AROUND)), np.float32)]
    for number, contour in enumerate(contours):
        if 2 * len(contour) > _SHORTEST:
            smooth = gaussian_filter1d(_levels(contour), 2)
            times = np.flatnonzero(
                (smooth == maximum_filter1d(smooth, _SYLLABLE)) & (smooth > smooth.max() - _QUIETEST_PEAK)
            )
            around = smooth.take(times[:, None] + _AROUND, mode="clip") - smooth[times, None]
            places.append(np.column_stack([np.full(len(times), number), times]))
            shapes.append(around.clip(min=-_RANGE))
    return np.concatenate(places), np.concatenate(shapes)


def _agreement(one: np.ndarray, other: np.ndarray, shift: int) -> tuple[float, int]:
    """The correlation of two recordings' changes of level where they overlap and are loud, and over how many steps."""
    one, other = one[max(shift, 0) :], other[max(-shift, 0) :]
    if (size := min(len(one), len(other))) < _SHORTEST:
        return 0.0, 0
    pair = np.stack([one[:size], other[:size]])[:, 4:]  # A cut clip's first levels include the silence before it.
    pair = (pair - pair.max(1, keepdims=True)).clip(min=-_RANGE)
    changes = pair[:, 2:] - pair[:, :-2]
    # The root keeps a few steep onsets, which any two takes of a sentence share, from deciding.
    changes = np.sign(changes) * np.sqrt(np.abs(changes))
    products = changes @ changes.T
    return float(products[0, 1] / np.sqrt(products[0, 0] * products[1, 1] + 1e-9)), int(changes.any(0).sum())


def _is_same(one: np.ndarray, other: np.ndarray, shift: int) -> bool:
    """Chance gives a high correlation more easily over a short time, so Fisher's z must be higher there."""
    correlation, steps = max(_agreement(one, other, shift + lag) for lag in _LAGS)
    return steps >= _SHORTEST and np.arctanh(min(correlation, 0.999)) > 0.8 + 6.0 / steps**0.5


def find_again(contours: Sequence[bytes], known: Sequence[bytes]) -> np.ndarray:
    """For each contour, the place of a known one with which it shares audio, or -1."""
    from scipy.spatial import KDTree

    found = np.full(len(contours), -1)
    own, shapes = _peaks(contours)
    theirs, known_shapes = _peaks(known if len(own) else ())
    if not len(theirs):
        return found
    distances, nearest = KDTree(known_shapes).query(shapes, eps=1, distance_upper_bound=_NEAR)
    tries = np.array([_TRIES + len(contour) // 500 for contour in contours])
    for peak in np.argsort(distances)[: np.isfinite(distances).sum()]:
        (number, time), (other, other_time) = own[peak], theirs[nearest[peak]]
        if found[number] < 0 and tries[number]:
            tries[number] -= 1
            if _is_same(_levels(contours[number]), _levels(known[other]), time - other_time):
                found[number] = other
    return found
