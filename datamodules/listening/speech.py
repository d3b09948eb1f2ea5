"""From the detector's frames to the stretches of a recording that a model scores."""

import itertools
import math
from collections.abc import Iterator, Sequence
from weakref import WeakKeyDictionary

import numpy as np

from mejaj.core.listening import PAUSE, Listening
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

# Choosing how to hear a corpus goes over its clips several times.
_found: WeakKeyDictionary[Activity, list[Span]] = WeakKeyDictionary()


def _runs(active: np.ndarray) -> list[np.ndarray]:
    """The active frames' numbers, divided at the pauses."""
    frames = np.flatnonzero(active)
    return np.split(frames, np.flatnonzero(np.diff(frames) > PAUSE / FRAME) + 1) if len(frames) else []


def _confidence(run: np.ndarray, activity: Activity) -> float:
    """The mean log odds of the surest quarter of some frames."""
    return float(np.sort(activity.odds[run].astype(float))[-max(len(run) // 4, 3) :].mean())


def _doubt(run: np.ndarray, activity: Activity) -> float:
    """The log odds that some frames must reach, because of the other sound around them."""
    near = slice(max(run[0] - _NEARBY, 0), run[-1] + _NEARBY)
    others = activity.levels[near][activity.odds[near] <= 0] ** 2 / max(np.mean(activity.levels[run] ** 2), 1e-12)
    return float(_DOUBT * FRAME * np.minimum(others, 1).sum())


def _edges(run: np.ndarray, activity: Activity) -> Span:
    """An utterance's start and end, moved a little to where its level rises and falls.

    The detector's own edges vary with what came before, so the same words would be cut differently each time.
    """
    first = max(run[0] - _OUTWARDS, 0)
    envelope = activity.envelope[STEPS * first : STEPS * (run[-1] + _OUTWARDS + 1)]
    # A click is no edge, so what is loud counts only if it stays so for longer than the envelope spreads a click.
    lasting = np.lib.stride_tricks.sliding_window_view(envelope, _LASTING).min(1)
    least = _EDGE * lasting.max()
    loud = np.flatnonzero(lasting >= least)

    def crossing(inside: int, outside: int) -> float:
        slope = envelope[inside] - envelope[outside] if 0 <= outside < len(envelope) else 0
        steps = inside + ((outside - inside) * (envelope[inside] - least) / slope if slope > 0 else 0)
        return float((first + (steps + 1) / STEPS - 0.5) * FRAME)

    start = min(crossing(loud[0], loud[0] - 1), (run[0] + _INWARDS) * FRAME)
    end = max(crossing(loud[-1] + _LASTING - 1, loud[-1] + _LASTING), (run[-1] - _INWARDS) * FRAME)
    return max(float(start), 0.0), min(float(end), activity.seconds)


def _span(run: np.ndarray, activity: Activity) -> Span:
    return float(run[0] * FRAME), min(float((run[-1] + 1) * FRAME), activity.seconds)


def find_speech(activity: Activity) -> list[Span]:
    """Each utterance that is long enough to score. Gaps that are shorter than a pause are a part of it."""
    if activity not in _found:
        _found[activity] = _utterances(activity)
    return list(_found[activity])


def _utterances(activity: Activity) -> list[Span]:
    runs = [run for run in _runs(activity.odds > _POSSIBLE) if len(run) * FRAME >= SHORTEST_SPEECH]
    confidences = [_confidence(run, activity) for run in runs]
    enough = _LIKELY if max(confidences, default=0) >= _SURE else _SURE
    return [
        _edges(run, activity)
        for run, confidence in zip(runs, confidences, strict=True)
        if confidence >= min(_doubt(run, activity), enough) and confidence * len(run) * FRAME >= _EVIDENCE
    ]


def may_be_speech(activity: Activity, times: np.ndarray) -> np.ndarray:
    """Whether the frame at each time may be speech. It keeps the briefest "mm", for recordings known to be of talk."""
    return np.append(activity.odds > _POSSIBLE, False)[np.minimum(times // FRAME, len(activity.odds)).astype(int)]


def has_only_a_scrap(activity: Activity) -> bool:
    """Whether a recording is too short to hold enough speech, or what may be speech in it is."""
    lengths = [len(run) * FRAME for run in _runs(activity.odds > _POSSIBLE) if _confidence(run, activity) > 0]
    return activity.seconds < SHORTEST_SPEECH or 0 < max(lengths, default=0) < SHORTEST_SPEECH


def _find_sound(activity: Activity) -> list[Span]:
    levels = steady(activity.levels)
    least = np.clip(2 * np.percentile(levels, 10), _FAINT * levels.max(), _QUIET * levels.max())
    return [_span(run, activity) for run in _runs(levels > least)] or [(0.0, activity.seconds)]


def _joined(spans: Sequence[Span], pause: float) -> list[Span]:
    joined = list(spans[:1])
    for start, end in spans[1:]:
        joined[-1:] = [(joined[-1][0], end)] if start - joined[-1][1] <= pause else [joined[-1], (start, end)]
    return joined


def _cut(span: Span, strength: np.ndarray, window: float) -> Iterator[Span]:
    """A span in parts of at most `window` seconds, each cut at the weakest moment of its second half."""
    start, end = span
    while end - start > window + 0.01:
        first, last = (int((start + time) / FRAME) for time in (window / 2, min(window, end - start - window / 3)))
        cut = (first + int(np.convolve(strength[first:last], np.ones(_DIP), "valid").argmin()) + _DIP // 2) * FRAME
        yield start, cut
        start = cut
    yield start, end


def equal_parts(seconds: float, window: float, shortest: float) -> list[Span]:
    """A whole recording in parts of at most `window` seconds, unless they would be under `shortest`."""
    count = min(math.ceil(seconds / window), seconds // shortest if shortest else math.inf)
    return list(itertools.pairwise(np.linspace(0, seconds, max(int(count), 1) + 1).tolist()))


def stretches(activity: Activity, listening: Listening, within: Sequence[Span] | None = None) -> list[Span]:
    """What a model scores of a recording, in order.

    Args:
        activity: The recording's frames.
        listening: The way of hearing, of a model that is not one of music.
        within: The parts of the recording to keep to, in order and apart, such as one speaker's turns.
    """
    found = find_speech(activity) if listening.sound in ("speech", "speech-or-any") else []
    strength = activity.odds.astype(np.float32) if found else activity.levels
    if not found and listening.sound != "speech":
        found = _find_sound(activity)
    parts: list[Span] = []
    starts, ends = np.array(found).reshape(-1, 2).T
    for low, high in [(0.0, activity.seconds)] if within is None else within:
        own = found[np.searchsorted(ends, low) : np.searchsorted(starts, high)]
        own = _joined([(max(start, low), min(end, high)) for start, end in own], listening.pause)
        # Neighbours share the pause between them if it is too short for both margins.
        edges = [low, *((one[1] + other[0]) / 2 for one, other in itertools.pairwise(own)), min(high, activity.seconds)]
        for (start, end), (before, after) in zip(own, itertools.pairwise(edges), strict=False):
            if within is None or end - start >= SHORTEST_SPEECH:
                span = max(start - listening.margin, before), min(end + listening.margin, after)
                parts += _cut(span, strength, listening.window)
    alone = within is None and len(parts) == 1 and activity.seconds <= listening.window
    if alone and max(parts[0][0], activity.seconds - parts[0][1]) <= listening.ends:
        return [(0.0, activity.seconds)]
    return [(round(start, 3), end if end == activity.seconds else round(end, 3)) for start, end in parts]


def excerpt(samples: np.ndarray, rate: int, span: Span) -> np.ndarray:
    """A span's samples."""
    return samples[round(span[0] * rate) : round(span[1] * rate)]
