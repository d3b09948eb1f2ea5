"""From the detector's frames to a recording's utterances, or to its sounds of any kind.

No rule looks past the pause that closes one, so a live stream gets what its recording gets. An exported model records
`utterances` and `sounds`, so all that they call keeps to the rules of `flow`.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from mejaj.core.listening import PAUSE
from mejaj.datamodules.listening.flow import collect, repeat, when
from mejaj.datamodules.listening.vad import BLOCK_FRAMES, FRAME, STEPS, Activity, recent_max, steady

SHORTEST_SPEECH = 0.15
"""Seconds of speech that are needed for a score."""

SECTION = 8 * BLOCK_FRAMES
"""Any sound without a pause is judged after this many frames, and the last as many show how quiet it gets."""

LOOK_BACK = 64.0
"""Seconds before an utterance or sound that can bear on it, apart from the level of the loudest moment."""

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
# An utterance's edges are where it comes within 20 dB of its peak, if that is this many frames from the detector's.
_EDGE = 10 ** (-20 / 20)
_OUTWARDS, _INWARDS = 5, 10
_LASTING = STEPS + 2

# Choosing how to hear a corpus goes over its clips several times.
_found: WeakKeyDictionary[Activity, np.ndarray] = WeakKeyDictionary()


def pairs(edges: np.ndarray) -> np.ndarray:
    """Each value beside the next, `[N - 1, 2]`."""
    return np.stack([edges[:-1], edges[1:]], 1)


def joined(starts: np.ndarray, ends: np.ndarray, pause: float) -> tuple[np.ndarray, np.ndarray]:
    """The starts and ends that are left once no gap is as short as `pause`."""
    apart = starts[1:] - ends[:-1] > pause
    return np.concatenate([starts[:1], starts[1:][apart]]), np.concatenate([ends[:-1][apart], ends[-1:]])


def _runs(active: np.ndarray) -> np.ndarray:
    """`[runs, 2]`: the first active frame after each pause, and the frame after the last one before the next."""
    frames = np.flatnonzero(active)
    firsts, lasts = joined(frames, frames, _PAUSE_FRAMES)
    return np.stack([firsts, lasts + 1], 1)


def _divided(run: np.ndarray) -> np.ndarray:
    """A run in the parts `[N, 2]` that are judged on their own. One of under 10 s stays whole."""
    blocks = np.arange(run[1] // BLOCK_FRAMES + 1, like=run) * BLOCK_FRAMES
    inner = blocks[(blocks >= run[0] + _OPENING) & (blocks < run[1] - _CLOSING)]
    return pairs(np.concatenate([run[:1], inner, run[1:]]))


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


def _closed(ends: Any) -> Any:
    """The time at which more than a pause has passed."""
    return ends + PAUSE + 0.001


def utterances(activity: Activity) -> np.ndarray:
    """The start and end `[N, 2]` of each utterance that is long enough to score."""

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
        closed = np.concatenate([[0.0], _closed(runs[:, 1])])[:-1]
        starts = np.where(runs[:, 5] > closed, np.maximum(runs[:, 0], closed), runs[:, 0])
        _found[activity] = np.stack([starts, runs[:, 1]], 1)
    return _found[activity]


def may_be_speech(activity: Activity, times: np.ndarray) -> np.ndarray:
    """Whether the frame at each time may be speech. It keeps the briefest "mm", for recordings known to be of talk."""
    return np.append(activity.odds > _POSSIBLE, False)[np.minimum(times // FRAME, len(activity.odds)).astype(int)]


def has_only_a_scrap(activity: Activity) -> bool:
    """Whether a recording is too short to hold enough speech, or what may be speech in it is."""
    lengths = _describe_speech(activity, lambda run: [run.size * FRAME * (_confidence(run, activity) > 0)], 1)
    return activity.seconds < SHORTEST_SPEECH or 0 < lengths.max(initial=0) < SHORTEST_SPEECH


def whole_span(activity: Activity) -> np.ndarray:
    """All of a recording, as `[1, 2]`."""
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
    due = (frames % SECTION == SECTION - 1).astype(int)
    over = np.maximum((recent_max(levels, _PAUSE_FRAMES) <= _QUIET * peaks).astype(int), due)
    sets = np.maximum(over - np.concatenate([np.zeros(1, int), over[:-1]]), due)

    def least(frame: int) -> np.ndarray:
        floor = 2 * np.percentile(levels[np.maximum(frame + 1 - SECTION, 0) : frame + 1], 10)
        return np.minimum(np.maximum(floor, _FAINT * peaks[frame]), _QUIET * peaks[frame])[None]

    leasts = collect(np.concatenate([np.flatnonzero(sets > 0), frames[-1:]]), least, np.zeros(0, np.float32))
    return levels > leasts[np.cumsum(sets) - over], over > 0


def sounds(activity: Activity) -> np.ndarray:
    """`[N, 2]`: what is not far below the loudest sound so far, or all of a recording in which nothing stands out."""
    found = np.minimum(_runs(_sounding(activity)[0]) * FRAME, activity.seconds)
    return when(found.size > 0, lambda: found, lambda: whole_span(activity))


class Progress(NamedTuple):
    """What is known of a stream so far. Times are in seconds.

    Attributes:
        found: The utterances or sounds `[N, 2]` that no later audio can undo. Only a sound's end may still move on.
        soonest: No other one will start before this.
        due: The last of them, or one that is still to be judged, cannot be closed by a pause before this.
    """

    found: np.ndarray
    soonest: float
    due: float


def _progress(found: np.ndarray, frame: int, active: np.ndarray) -> Progress:
    """From what was found before a frame, and the frames that seem active for now."""
    soonest, closed = (frame - _OUTWARDS - 1) * FRAME, _closed(found[:, 1].max(initial=-np.inf))
    due = (np.flatnonzero(active).max(initial=-_PAUSE_FRAMES - 1) + 1 + _PAUSE_FRAMES) * FRAME
    return Progress(found, max(soonest, closed) if frame * FRAME > closed else soonest, due)


def utterances_so_far(activity: Activity, settled: int) -> Progress:
    """Of a stream that goes on, of which only the first `settled` frames have their final odds."""
    known = Activity(activity.odds[:settled], activity.envelope[: STEPS * settled], settled * FRAME)
    runs = _runs(known.odds > _POSSIBLE)
    judged = _divided(runs[-1])[-1, 0] if len(runs) and runs[-1, 1] + _PAUSE_FRAMES > settled else settled
    found = utterances(known)
    return _progress(found[found[:, 0] < (judged - _INWARDS) * FRAME], judged, activity.odds > _POSSIBLE)


def sounds_so_far(activity: Activity) -> Progress:
    """Of a stream that goes on. The steady level of a frame is known two frames later, and the last may be a part."""
    active, over = _sounding(activity)
    judged = np.flatnonzero(over[:-3]).max(initial=-1) + 1
    return _progress(_runs(active[:judged]) * FRAME, judged, active)
