"""From the detector's frames to the stretches of a recording that a model scores.

No rule looks past a stretch's closing pause, so a live stream gets the stretches that its recording gets.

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
from mejaj.datamodules.listening.vad import BLOCK_FRAMES, FRAME, STEPS, Activity, recent_max, steady

Span = tuple[float, float]
"""A start and an end, in seconds."""

SHORTEST_SPEECH = 0.15
"""Seconds of speech that are needed for a score."""

# In log odds: where a frame may be speech, what overcomes any doubt, and what does so for a while after that.
_POSSIBLE = math.log(0.25 / 0.75)
_SURE, _LIKELY, _TRUSTED_SECONDS = 5.0, 2.5, 30
# The detector also fires now and then in songs and in other long sounds. So each second of such sound, in the
# `_NEARBY` frames before the speech and as loud as it, raises the odds that the speech must reach. The closing pause
# counts several times, for what may follow it.
_DOUBT, _FOLLOWING = 1.5, 6
_NEARBY, _PAUSE_FRAMES = round(10 / FRAME), int(PAUSE / FRAME)
# Speech without a pause is judged block by block, apart from this many frames at its start and its end.
_OPENING, _CLOSING = round(8 / FRAME), round(2 / FRAME)
# Log odds times seconds, below which a brief sound is more often a bark or a sneeze than a word.
_EVIDENCE = 0.7
# For a model of any sound, a pause is 30 dB below the loudest moment, or 15 dB if that is about as quiet as it gets.
_FAINT, _QUIET = 10 ** (-30 / 20), 10 ** (-15 / 20)
# Sound without a pause is judged after this many frames, and the last as many show how quiet it gets.
_SECTION = 8 * BLOCK_FRAMES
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


def _runs(active: np.ndarray) -> np.ndarray:
    """`[runs, 2]`: the first active frame after each pause, and the frame after the last one before the next."""
    frames = np.flatnonzero(active)
    firsts, lasts = _joined(frames, frames, _PAUSE_FRAMES)
    return np.stack([firsts, lasts + 1], 1)


def _divided(run: np.ndarray) -> np.ndarray:
    """A run in the parts `[N, 2]` that are judged on their own. One of under 10 s stays whole."""
    blocks = np.arange(run[1] // BLOCK_FRAMES + 1, like=run) * BLOCK_FRAMES
    inner = blocks[(blocks >= run[0] + _OPENING) & (blocks < run[1] - _CLOSING)]
    return _pairs(np.concatenate([run[:1], inner, run[1:]]))


def _describe_speech(activity: Activity, describe: Callable[[np.ndarray], list[Any]], width: int) -> np.ndarray:
    """`[parts, width]`: some numbers for each part of each run, from the numbers of its frames that may be speech."""
    active = activity.odds > _POSSIBLE

    def row(part: np.ndarray) -> np.ndarray:
        return np.stack(describe(part[0] + np.flatnonzero(active[part[0] : part[1]])))[None]

    return collect(collect(_runs(active), _divided, np.zeros((0, 2), int)), row, np.zeros((0, width)))


def _confidence(run: np.ndarray, activity: Activity) -> float:
    """The mean log odds of the surest quarter of some frames."""
    return np.sort(activity.odds[run].astype(float))[-np.maximum(run.size // 4, 3) :].mean()


def _doubt(run: np.ndarray, activity: Activity) -> float:
    """The log odds that some frames must reach, because of the other sound around them."""
    levels = activity.levels
    power = np.maximum(np.square(levels[run]).mean(), 1e-12)

    def others(near: slice) -> float:
        return np.minimum(np.square(levels[near][activity.odds[near] <= 0]) / power, 1).sum()

    before, pause = slice(np.maximum(run[0] - _NEARBY, 0), run[-1] + 1), slice(run[-1] + 1, run[-1] + 1 + _PAUSE_FRAMES)
    return _DOUBT * FRAME * (others(before) + _FOLLOWING * others(pause))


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
        return [edges[0], edges[1], seconds, _confidence(run, activity), _doubt(run, activity), run[0] * FRAME]

    if activity not in _found:
        runs = _describe_speech(activity, describe, 6)
        runs = runs[runs[:, 2] >= SHORTEST_SPEECH]
        seconds, confidence, doubt = runs[:, 2], runs[:, 3], runs[:, 4]
        onsets, sure = runs[:, 5], confidence >= _SURE
        last_sure = np.concatenate([[-np.inf], onsets[sure]])[np.cumsum(sure.astype(int))]
        enough = np.where(onsets - last_sure < _TRUSTED_SECONDS, _LIKELY, _SURE)
        runs = runs[(confidence >= np.minimum(doubt, enough)) & (confidence * seconds >= _EVIDENCE)]
        # A start is not moved back into the pause that has already closed the utterance before.
        closed = np.concatenate([[0.0], runs[:, 1] + PAUSE + 0.001])[:-1]
        starts = np.where(runs[:, 5] > closed, np.maximum(runs[:, 0], closed), runs[:, 0])
        _found[activity] = np.stack([starts, runs[:, 1]], 1)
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
    lengths = _describe_speech(activity, lambda run: [run.size * FRAME * (_confidence(run, activity) > 0)], 1)
    return activity.seconds < SHORTEST_SPEECH or 0 < lengths.max(initial=0) < SHORTEST_SPEECH


def _whole(activity: Activity) -> np.ndarray:
    return np.stack([0.0, activity.seconds])[None]


def _running_max(values: np.ndarray) -> np.ndarray:
    """The greatest value so far at each place. The first number of the loop's state is how far back it has looked."""

    def twice_as_far(state: np.ndarray) -> np.ndarray:
        reach, most = state[0].astype(int), state[1:]
        return np.concatenate([2 * state[:1], most[:reach], np.maximum(most[reach:], most[:-reach])])

    first = np.concatenate([np.ones(1, np.float32), values])
    return repeat(first, lambda state: state[0] < values.size, twice_as_far)[1:]


def _sounding(activity: Activity) -> tuple[np.ndarray, np.ndarray]:
    """Which frames hold a sound, and at which no later frame can change that for the frames so far."""
    levels = steady(activity.levels)
    frames, peaks = np.arange(levels.size, like=levels), np.maximum(_running_max(levels), activity.earlier_peak)
    # The least level of a sound is set when it is over, and holds until the next sound.
    due = (frames % _SECTION == _SECTION - 1).astype(int)
    over = np.maximum((recent_max(levels, _PAUSE_FRAMES) <= _QUIET * peaks).astype(int), due)
    sets = np.maximum(over - np.concatenate([np.zeros(1, int), over[:-1]]), due)

    def least(frame: int) -> np.ndarray:
        floor = 2 * np.percentile(levels[np.maximum(frame + 1 - _SECTION, 0) : frame + 1], 10)
        return np.minimum(np.maximum(floor, _FAINT * peaks[frame]), _QUIET * peaks[frame])[None]

    leasts = collect(np.concatenate([np.flatnonzero(sets > 0), frames[-1:]]), least, np.zeros(0, np.float32))
    return levels > leasts[np.cumsum(sets) - over], over > 0


def _find_sound(activity: Activity) -> np.ndarray:
    found = np.minimum(_runs(_sounding(activity)[0]) * FRAME, activity.seconds)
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
        first, last = (((cuts[-1] + time) / FRAME + 1e-6).astype(int) for time in (window / 2, reach))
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
