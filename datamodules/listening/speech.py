"""From the detector's frames to the stretches of a recording that a model scores.

An exported model records `stretch_times` and `equal_parts`, so all that they call keeps to the rules of `flow`.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from mejaj.core.listening import PAUSE, Listening
from mejaj.datamodules.listening.flow import collect, repeat, when
from mejaj.datamodules.listening.vad import FRAME, STEPS, Activity, steady

Span = tuple[float, float]
"""A start and an end, in seconds."""

SHORTEST_SPEECH = 0.15
"""Seconds of speech that are needed for a score."""

# In log odds: where a frame may be speech, what overcomes any doubt, and what does so once someone has surely spoken.
_POSSIBLE = math.log(0.25 / 0.75)
_SURE, _LIKELY = 5.0, 2.5
# The detector also fires now and then in songs and in other long sounds. So each second of such sound, within
# `_NEARBY` frames and as loud as the speech, raises the odds that the speech must reach.
_DOUBT = 1.5
_NEARBY = round(10 / FRAME)
# Log odds times seconds, below which a brief sound is more often a bark or a sneeze than a word.
_EVIDENCE = 0.7
# For a model of any sound, a pause is 30 dB below the loudest moment, or 15 dB if that is about as quiet as it gets.
_FAINT, _QUIET = 10 ** (-30 / 20), 10 ** (-15 / 20)
# An utterance's edges are where it comes within 20 dB of its peak, if that is this many frames from the detector's.
_EDGE = 10 ** (-20 / 20)
_OUTWARDS, _INWARDS = 5, 10
_LASTING = STEPS + 2
_DIP = 5

_NO_SPANS = np.zeros((0, 2))

# Choosing how to hear a corpus goes over its clips several times.
_found: WeakKeyDictionary[Activity, np.ndarray] = WeakKeyDictionary()


def _pairs(edges: np.ndarray) -> np.ndarray:
    """Each value beside the next, `[N - 1, 2]`."""
    return np.stack([edges[:-1], edges[1:]], 1)


def _joined(starts: np.ndarray, ends: np.ndarray, pause: float) -> tuple[np.ndarray, np.ndarray]:
    """The starts and ends that are left once no gap is as short as `pause`."""
    apart = starts[1:] - ends[:-1] > pause
    return np.concatenate([starts[:1], starts[1:][apart]]), np.concatenate([ends[:-1][apart], ends[-1:]])


def _of_runs(active: np.ndarray, describe: Callable[[np.ndarray], list[Any]], width: int) -> np.ndarray:
    """`[runs, width]`: some numbers for each run, which is the numbers of the active frames between two pauses."""
    frames = np.flatnonzero(active)

    def row(ends: np.ndarray) -> np.ndarray:
        return np.stack(describe(ends[0] + np.flatnonzero(active[ends[0] : ends[1] + 1])))[None]

    return collect(np.stack(_joined(frames, frames, PAUSE / FRAME), 1), row, np.zeros((0, width)))


def _confidence(run: np.ndarray, activity: Activity) -> float:
    """The mean log odds of the surest quarter of some frames."""
    return np.sort(activity.odds[run].astype(float))[-np.maximum(run.size // 4, 3) :].mean()


def _doubt(run: np.ndarray, activity: Activity) -> float:
    """The log odds that some frames must reach, because of the other sound around them."""
    near, levels = slice(np.maximum(run[0] - _NEARBY, 0), run[-1] + _NEARBY), activity.levels
    others = np.square(levels[near][activity.odds[near] <= 0]) / np.maximum(np.square(levels[run]).mean(), 1e-12)
    return _DOUBT * FRAME * np.minimum(others, 1).sum()


def _edges(run: np.ndarray, activity: Activity) -> list[float]:
    """An utterance's start and end, moved a little to where its level rises and falls.

    The detector's own edges vary with what came before, so the same words would be cut differently each time.
    """
    first = np.maximum(run[0] - _OUTWARDS, 0)
    envelope = activity.envelope[STEPS * first : STEPS * (run[-1] + _OUTWARDS + 1)]
    # A click is no edge, so what is loud counts only if it stays so for longer than the envelope spreads a click.
    lasting = sliding_window_view(envelope, _LASTING).min(1)
    least = _EDGE * lasting.max()
    loud = np.flatnonzero(lasting >= least)

    def crossing(inside: int, outside: int) -> float:
        slope = envelope[inside] - envelope[outside]
        steps = inside + (outside - inside) * (envelope[inside] - least) / np.where(slope > 0, slope, np.inf)
        return (first + (steps + 1) / STEPS - 0.5) * FRAME

    start = np.minimum(crossing(loud[0], np.maximum(loud[0] - 1, 0)), (run[0] + _INWARDS) * FRAME)
    last = loud[-1] + _LASTING - 1
    end = np.maximum(crossing(last, np.minimum(last + 1, envelope.size - 1)), (run[-1] - _INWARDS) * FRAME)
    return [np.maximum(start, 0), np.minimum(end, activity.seconds)]


def _utterances(activity: Activity) -> np.ndarray:
    """`find_speech` as `[N, 2]`."""

    def describe(run: np.ndarray) -> list[Any]:
        seconds = run.size * FRAME
        edges = when(seconds >= SHORTEST_SPEECH, lambda: np.stack(_edges(run, activity)), lambda: np.zeros(2))
        return [edges[0], edges[1], seconds, _confidence(run, activity), _doubt(run, activity)]

    if activity not in _found:
        runs = _of_runs(activity.odds > _POSSIBLE, describe, 5)
        runs = runs[runs[:, 2] >= SHORTEST_SPEECH]
        seconds, confidence, doubt = runs[:, 2], runs[:, 3], runs[:, 4]
        enough = np.where(confidence.max(initial=0) >= _SURE, _LIKELY, _SURE)
        _found[activity] = runs[:, :2][(confidence >= np.minimum(doubt, enough)) & (confidence * seconds >= _EVIDENCE)]
    return _found[activity]


def as_spans(times: np.ndarray) -> list[Span]:
    """From `[N, 2]`."""
    return [(start, end) for start, end in times.tolist()]


def find_speech(activity: Activity) -> list[Span]:
    """Each utterance that is long enough to score. Gaps that are shorter than a pause are a part of it."""
    return as_spans(_utterances(activity))


def may_be_speech(activity: Activity, times: np.ndarray) -> np.ndarray:
    """Whether the frame at each time may be speech. It keeps the briefest "mm", for recordings known to be of talk."""
    return np.append(activity.odds > _POSSIBLE, False)[np.minimum(times // FRAME, len(activity.odds)).astype(int)]


def has_only_a_scrap(activity: Activity) -> bool:
    """Whether a recording is too short to hold enough speech, or what may be speech in it is."""
    lengths = _of_runs(activity.odds > _POSSIBLE, lambda run: [run.size * FRAME * (_confidence(run, activity) > 0)], 1)
    return activity.seconds < SHORTEST_SPEECH or 0 < lengths.max(initial=0) < SHORTEST_SPEECH


def _whole(activity: Activity) -> np.ndarray:
    return np.stack([0.0, activity.seconds])[None]


def _find_sound(activity: Activity) -> np.ndarray:
    levels = steady(activity.levels)
    least = np.minimum(np.maximum(2 * np.percentile(levels, 10), _FAINT * levels.max()), _QUIET * levels.max())
    found = np.minimum(_of_runs(levels > least, lambda run: [run[0], run[-1] + 1], 2) * FRAME, activity.seconds)
    return when(found.size > 0, lambda: found, lambda: _whole(activity))


def _found_and_strength(activity: Activity, listening: Listening) -> tuple[np.ndarray, np.ndarray]:
    """The speech or other sound that a model listens for, and how much each frame is like it."""
    if listening.sound not in ("speech", "speech-or-any"):
        return _find_sound(activity), activity.levels
    found, odds = _utterances(activity), activity.odds.astype(np.float32)
    if listening.sound == "speech":
        return found, odds
    spoken = found.size > 0
    return when(spoken, lambda: found, lambda: _find_sound(activity)), np.where(spoken, odds, activity.levels)


def _cut(span: np.ndarray, strength: np.ndarray, window: float) -> np.ndarray:
    """A span in parts of at most `window` seconds, each cut at the weakest moment of its second half."""

    def with_next(cuts: np.ndarray) -> np.ndarray:
        reach = np.minimum(window, span[1] - cuts[-1] - window / 3)
        first, last = (((cuts[-1] + time) / FRAME).astype(int) for time in (window / 2, reach))
        weakest = sliding_window_view(strength[first:last].astype(float), _DIP).sum(1).argmin()
        return np.concatenate([cuts, ((first + weakest + _DIP // 2) * FRAME)[None]])

    cuts = repeat(span[:1], lambda cuts: span[1] - cuts[-1] > window + 0.01, with_next)
    return _pairs(np.concatenate([cuts, span[1:]]))


def _parts(
    starts: np.ndarray, ends: np.ndarray, bounds: Span, strength: np.ndarray, listening: Listening, shortest: float
) -> np.ndarray:
    """From what was found within some bounds to stretches: joined, with their margins, and cut to the window."""
    starts, ends = _joined(starts, ends, listening.pause)
    # Neighbours share the pause between them if it is too short for both margins.
    middles, outer = (ends[:-1] + starts[1:]) / 2, np.stack(bounds)
    before = np.maximum(starts - listening.margin, np.concatenate([outer[:1], middles])[: starts.size])
    after = np.minimum(ends + listening.margin, np.concatenate([middles, outer[1:]])[: starts.size])
    spans = np.stack([before, after], 1)[ends - starts >= shortest]
    return collect(spans, lambda span: _cut(span, strength, listening.window), _NO_SPANS)


def _rounded(times: np.ndarray, activity: Activity) -> np.ndarray:
    """To milliseconds, apart from the recording's end."""
    return np.where(times == activity.seconds, times, np.rint(times * 1000) / 1000)


def stretch_times(activity: Activity, listening: Listening) -> np.ndarray:
    """`stretches` of a whole recording, as `[N, 2]`."""
    found, strength = _found_and_strength(activity, listening)
    parts = _parts(found[:, 0], found[:, 1], (0.0, activity.seconds), strength, listening, 0)
    around = np.maximum(parts[:, 0], activity.seconds - parts[:, 1]).max(initial=0)
    whole = (parts.size == 2) & (activity.seconds <= listening.window) & (around <= listening.ends)
    return when(whole, lambda: _whole(activity), lambda: _rounded(parts, activity))


def stretches(activity: Activity, listening: Listening, within: Sequence[Span] | None = None) -> list[Span]:
    """What a model scores of a recording, in order.

    Args:
        activity: The recording's frames.
        listening: The way of hearing, of a model that is not one of music.
        within: The parts of the recording to keep to, in order and apart, such as one speaker's turns.
    """
    if within is None:
        return as_spans(stretch_times(activity, listening))
    found, strength = _found_and_strength(activity, listening)
    starts, ends = found.T.copy()

    def of_turn(turn: np.ndarray) -> np.ndarray:
        low, high = turn
        own, bounds = (
            slice(np.searchsorted(ends, low), np.searchsorted(starts, high)),
            (low, min(high, activity.seconds)),
        )
        return _parts(starts[own].clip(low), ends[own].clip(max=high), bounds, strength, listening, SHORTEST_SPEECH)

    return as_spans(_rounded(collect(within, of_turn, _NO_SPANS), activity))


def equal_parts(seconds: Any, window: float, shortest: float) -> np.ndarray:
    """A whole recording in parts `[N, 2]` of at most `window` seconds, unless they would be under `shortest`."""
    count = np.maximum(np.minimum(np.ceil(seconds / window), seconds // shortest), 1)
    return _pairs(np.arange(count + 1, like=count[None])) / count * seconds


def excerpt(samples: np.ndarray, rate: int, span: Span) -> np.ndarray:
    """A span's samples."""
    return samples[round(span[0] * rate) : round(span[1] * rate)]
