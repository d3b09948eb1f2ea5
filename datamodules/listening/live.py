"""From a stream that is still going on to the pieces that its recording would give, each as soon as it is final."""

import math
from collections.abc import Iterable, Iterator

import numpy as np

from mejaj.core.errors import AudioError, MejajError
from mejaj.core.listening import PAUSE, Listening
from mejaj.datamodules.files.audio.decoding import is_silent, no_signal
from mejaj.datamodules.files.limits import check_rate
from mejaj.datamodules.listening.listener import Listener, no_speech
from mejaj.datamodules.listening.pieces import Piece
from mejaj.datamodules.listening.recordings import Chunk, mono_chunks, too_short
from mejaj.datamodules.listening.speech import is_scored_whole, next_stretches, rounded, stretch_times
from mejaj.datamodules.listening.utterances import LOOK_BACK, SECTION, sounds_so_far, utterances_so_far
from mejaj.datamodules.listening.vad import (
    BLOCK_FRAMES,
    FRAME,
    SECONDS_AT_ONCE,
    STEPS,
    Activity,
    Hearing,
    detect_block,
    resampling_reach,
    steady,
)
from mejaj.featurizers.ops.threads import on_cores

_SECTION_SECONDS = SECTION // BLOCK_FRAMES * SECONDS_AT_ONCE


class _Stream:
    """The end of a stream: the samples that a stretch may still need, and the frames that the rules look back at.

    Its frames begin at `origin` seconds of the stream, and `since` and `due` count from there. The work
    is kept to one core: shared among several, each of its small steps waits for any core that another program is using.
    """

    def __init__(self, listening: Listening, rate: int) -> None:
        self.listening, self.rate = listening, rate
        self.parts: list[np.ndarray] = []
        self.first = self.detected = self.count = 0  # Samples before `parts`, in whole blocks, and in all.
        self.hearing = Hearing()
        self.blocks = Activity(np.zeros(0, np.float16), np.zeros(0, np.float32), 0.0)
        self.origin, self.since, self.due = 0, 0.0, PAUSE
        self.silent, self.begun = True, False

    def add(self, samples: np.ndarray) -> bool:
        """Take more samples, and say whether a stretch may have become final with them."""
        self.parts.append(samples)
        self.count += len(samples)
        return self.count / self.rate - self.origin > self.due + resampling_reach(self.rate)

    def _samples(self, first: int, last: int) -> np.ndarray:
        if len(self.parts) > 1:
            self.parts = [np.concatenate(self.parts)]
        return self.parts[0][first - self.first : last - self.first]

    def activity(self) -> tuple[Activity, int]:
        """The frames so far, and how many of them are settled. The last block is heard anew until it is whole."""
        activity, settled, size = self.blocks, 0, SECONDS_AT_ONCE * self.rate
        for first in range(self.detected, self.count, size):
            block = self._samples(first, first + size)
            odds, envelope, hearing = detect_block(block, self.rate, self.hearing)
            odds, envelope = np.append(activity.odds, odds), np.append(activity.envelope, envelope)
            activity = Activity(odds, envelope, activity.seconds + len(block) / self.rate, activity.earlier_peak)
            self.silent = self.silent and is_silent(block)
            if len(block) == size:
                self.blocks, self.hearing, self.detected = activity, hearing, first + size
            else:
                settled = int(hearing.settled)
        return activity, len(self.blocks.odds) + settled

    @on_cores(1)
    def advance(self) -> list[tuple[float, np.ndarray]]:
        """The start and the samples of each stretch that has become final."""
        activity, settled = self.activity()
        speech = self.listening.sound == "speech"
        progress = utterances_so_far(activity, settled) if speech else sounds_so_far(activity)
        times, since = next_stretches(activity, self.listening, self.since, progress)
        # If the stream ended here, its one stretch might be all of it.
        if not self.begun and is_scored_whole(times, self.count / self.rate, self.listening):
            times, since = times[:0], self.since
        now = math.floor((activity.seconds - resampling_reach(self.rate)) / FRAME) * FRAME
        waiting = progress.found[:, 1].max(initial=0) > since or progress.soonest < progress.due - PAUSE
        if progress.due <= now:
            self.due = now + (FRAME if waiting else PAUSE - FRAME)
        else:
            self.due = progress.due
        self.since, excerpts = since, self._excerpts(times, activity)
        self._forget()
        return excerpts

    @on_cores(1)
    def finish(self) -> list[tuple[float, np.ndarray]]:
        """The same for the rest, once the stream has ended."""
        activity, _ = self.activity()
        if self.begun or self.first:
            return self._excerpts(next_stretches(activity, self.listening, self.since, None)[0], activity)
        return self._excerpts(stretch_times(activity, self.listening), activity)

    def _excerpts(self, times: np.ndarray, activity: Activity) -> list[tuple[float, np.ndarray]]:
        self.begun = self.begun or bool(len(times))
        spans = rounded(times + self.origin, activity.seconds + self.origin).tolist()
        return [(start, self._samples(round(start * self.rate), round(end * self.rate))) for start, end in spans]

    def _forget(self) -> None:
        if self.count <= self.listening.window * self.rate:
            return
        first = max(min(int((self.origin + self.since - FRAME) * self.rate), self.detected), self.first)
        self.parts, self.first = [self._samples(first, self.count)], first
        if self.since > _SECTION_SECONDS + LOOK_BACK + self.listening.pause + 2 * self.listening.margin:
            old, edge = self.blocks, 2
            peak = max(old.earlier_peak, float(steady(old.levels)[: SECTION + 2 * edge].max()))
            # Reflected at the new start, a click would pass for a steady level.
            envelope = np.pad(old.envelope[STEPS * (SECTION + edge) :], (STEPS * edge, 0))
            self.blocks = Activity(old.odds[SECTION:], envelope, old.seconds - _SECTION_SECONDS, peak)
            self.origin += _SECTION_SECONDS
            self.since, self.due = self.since - _SECTION_SECONDS, self.due - _SECTION_SECONDS


def _excerpts(stream: _Stream, chunks: Iterable[np.ndarray]) -> Iterator[tuple[float, np.ndarray]]:
    size = SECONDS_AT_ONCE * stream.rate
    for chunk in chunks:
        for first in range(0, len(chunk), size):
            if stream.add(chunk[first : first + size]):
                yield from stream.advance()
    if stream.count:
        yield from stream.finish()


def live_pieces(listener: Listener, chunks: Iterable[Chunk], rate: int, name: str) -> Iterator[Piece]:
    """A stream's pieces, or at its end one that says why it had none. The arguments are checked at once."""
    check_rate(rate, name)
    if listener.music:
        raise MejajError("A model of music divides a whole recording evenly, so it cannot listen live. Give a file.")
    # Whether a stream will hold any speech is known only at its end.
    sound = "any" if listener.listening.sound == "any" else "speech"
    stream = _Stream(listener.listening.model_copy(update={"sound": sound}), int(rate))

    def nothing() -> AudioError:
        if not stream.silent and stream.count < listener.shortest * rate:
            return too_short(name, listener.shortest)
        return no_signal(name) if stream.silent or sound == "any" else no_speech(name, stream.activity()[0])

    def pieces() -> Iterator[Piece]:
        empty = True
        for start, samples in _excerpts(stream, mono_chunks(name, chunks, rate)):
            if not is_silent(samples) and stream.count >= listener.shortest * rate:
                empty = False
                yield Piece(name, samples, stream.rate, start)
        if empty:
            yield Piece(name, error=str(nothing()))

    return pieces()
