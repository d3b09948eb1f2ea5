"""From a recording's utterances to the stretches that a model scores.

An exported model records `stretch_times` and `equal_parts`, so all that they call keeps to the rules of `flow`.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from mejaj.core.listening import PAUSE, Listening
from mejaj.datamodules.listening.flow import collect, repeat, when
from mejaj.datamodules.listening.utterances import (
    SHORTEST_SPEECH,
    Progress,
    joined,
    pairs,
    sounds,
    utterances,
    whole_span,
)
from mejaj.datamodules.listening.vad import FRAME, Activity

Span = tuple[float, float]
"""A start and an end, in seconds."""

_DIP = 5

_NO_SPANS = np.zeros((0, 2))


def as_spans(times: np.ndarray) -> list[Span]:
    """From `[N, 2]`."""
    return [(start, end) for start, end in times.tolist()]


def find_speech(activity: Activity) -> list[Span]:
    """Each utterance that is long enough to score. Gaps that are shorter than a pause are a part of it."""
    return as_spans(utterances(activity))


def _found_and_strength(activity: Activity, listening: Listening) -> tuple[np.ndarray, np.ndarray]:
    """The speech or other sound that a model listens for, and how much each frame is like it."""
    if listening.sound not in ("speech", "speech-or-any"):
        return sounds(activity), activity.levels
    found, odds = utterances(activity), activity.odds.astype(np.float32)
    if listening.sound == "speech":
        return found, odds
    spoken = found.size > 0
    return when(spoken, lambda: found, lambda: sounds(activity)), np.where(spoken, odds, activity.levels)


def _cut(span: np.ndarray, strength: np.ndarray, window: float) -> np.ndarray:
    """A span in parts of at most `window` seconds, each cut at the weakest moment of its second half."""

    def with_next(cuts: np.ndarray) -> np.ndarray:
        reach = np.minimum(window, span[1] - cuts[-1] - window / 3)
        first, last = (((cuts[-1] + time) / FRAME + 1e-6).astype(int) for time in (window / 2, reach))
        weakest = sliding_window_view(strength[first:last].astype(float), _DIP).sum(1).argmin()
        return np.concatenate([cuts, ((first + weakest + _DIP // 2) * FRAME)[None]])

    cuts = repeat(span[:1], lambda cuts: span[1] - cuts[-1] > window + 0.01, with_next)
    return pairs(np.concatenate([cuts, span[1:]]))


def _spans(starts: np.ndarray, ends: np.ndarray, bounds: Span, listening: Listening, shortest: float = 0) -> np.ndarray:
    """What was found within some bounds, joined and with its margins."""
    starts, ends = joined(starts, ends, listening.pause)
    # Neighbours share the pause between them if it is too short for both margins.
    middles, outer = (ends[:-1] + starts[1:]) / 2, np.stack(bounds)
    before = np.maximum(starts - listening.margin, np.concatenate([outer[:1], middles])[: starts.size])
    after = np.minimum(ends + listening.margin, np.concatenate([middles, outer[1:]])[: starts.size])
    return np.stack([before, after], 1)[ends - starts >= shortest]


def _parts(spans: np.ndarray, strength: np.ndarray, listening: Listening) -> np.ndarray:
    return collect(spans, lambda span: _cut(span, strength, listening.window), _NO_SPANS)


def rounded(times: np.ndarray, seconds: float) -> np.ndarray:
    """To milliseconds, apart from the end of a recording of `seconds`."""
    return np.where(times == seconds, times, np.rint(times * 1000) / 1000)


def is_scored_whole(parts: np.ndarray, seconds: float, listening: Listening) -> Any:
    """Whether a recording of `seconds` is one short stretch with little around it."""
    around = np.maximum(parts[:, 0], seconds - parts[:, 1]).max(initial=0)
    return (parts.size == 2) & (seconds <= listening.window) & (around <= listening.ends)


def stretch_times(activity: Activity, listening: Listening) -> np.ndarray:
    """`stretches` of a whole recording, as `[N, 2]`."""
    found, strength = _found_and_strength(activity, listening)
    parts = _parts(_spans(found[:, 0], found[:, 1], (0.0, activity.seconds), listening), strength, listening)
    whole = is_scored_whole(parts, activity.seconds, listening)
    return when(whole, lambda: whole_span(activity), lambda: rounded(parts, activity.seconds))


def next_stretches(
    activity: Activity, listening: Listening, since: float, progress: Progress | None
) -> tuple[np.ndarray, float]:
    """A stream's stretches `[N, 2]` after `since` that no later audio can change, and the `since` of the next call.

    Args:
        activity: The stream's last frames.
        listening: The way of hearing, for `speech` or `any` sound.
        since: The time up to which its stretches have been given.
        progress: What is known so far, or None once the stream has ended.
    """
    found, soonest = (_found_and_strength(activity, listening)[0], np.inf) if progress is None else progress[:2]
    strength = activity.odds if listening.sound == "speech" else activity.levels
    spans = _spans(found[:, 0], found[:, 1], (0.0, activity.seconds), listening)
    spans = np.maximum(spans[spans[:, 1] > since + 1e-6], since)
    parts, end = _parts(spans, strength, listening), found[:, 1].max(initial=0)
    if not len(spans) or soonest - end > max(listening.pause, PAUSE, 2 * listening.margin):
        return parts, parts.max(initial=max(since, soonest - listening.margin))
    # The last span may go on. A cut in it stays once a third of a window follows the place where it was looked for.
    final = (parts[:, 0] < spans[-1, 0]) | (parts[:, 0] + 4 / 3 * listening.window < end)
    return parts[final], parts[final].max(initial=since)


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
        own = slice(np.searchsorted(ends, low), np.searchsorted(starts, high))
        bounds = low, min(high, activity.seconds)
        spans = _spans(starts[own].clip(low), ends[own].clip(max=high), bounds, listening, SHORTEST_SPEECH)
        return _parts(spans, strength, listening)

    return as_spans(rounded(collect(within, of_turn, _NO_SPANS), activity.seconds))


def equal_parts(seconds: Any, window: float, shortest: float) -> np.ndarray:
    """A whole recording in parts `[N, 2]` of at most `window` seconds, unless they would be under `shortest`."""
    count = np.maximum(np.minimum(np.ceil(seconds / window), seconds // shortest), 1)
    return pairs(np.arange(count + 1, like=count[None])) / count * seconds


def excerpt(samples: np.ndarray, rate: int, span: Span) -> np.ndarray:
    """A span's samples."""
    return samples[round(span[0] * rate) : round(span[1] * rate)]
