"""From inputs of any length to the pieces that a model scores."""

import itertools
import math
import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from mejaj.core.errors import AudioError, DataError, MejajError
from mejaj.core.files import read_text
from mejaj.core.listening import Listening
from mejaj.datamodules.files.audio.decoding import LONGEST_CLIP, is_silent, no_signal
from mejaj.datamodules.files.walking import is_audio_name
from mejaj.datamodules.listening.pieces import Piece
from mejaj.datamodules.listening.recordings import Input, Source, expand, input_channels, input_pieces, too_short
from mejaj.datamodules.listening.speakers import Diarization
from mejaj.datamodules.listening.speech import Span, as_spans, equal_parts, stretches
from mejaj.datamodules.listening.utterances import SHORTEST_SPEECH, has_only_a_scrap
from mejaj.datamodules.listening.vad import SECONDS_AT_ONCE, Activity, detect
from mejaj.featurizers.base import any_music, shortest_input
from mejaj.featurizers.ops.threads import map_on_cores
from mejaj.featurizers.pretrained.text import Featurizer, only_text

Blocks = Iterable[tuple[np.ndarray, int]]

_SHORTEST = 0.01
# A longer recording is not kept while its speech is found, but read a second time.
_BLOCKS_HELD = 96 // SECONDS_AT_ONCE


class _Reader:
    """A recording's blocks, which can be gone through twice. It notes their length and whether any has a signal."""

    def __init__(self, read: Callable[[], Blocks], name: str, longest: float) -> None:
        self.read, self.name, self.longest, self.seconds, self.silent = read, name, longest, 0.0, True
        self._held: list[tuple[np.ndarray, int]] | None = []

    def first(self) -> Blocks:
        for samples, rate in self.read():
            self.seconds += len(samples) / rate
            if self.seconds > self.longest:
                raise AudioError(f"{self.name} is past the limit of {self.longest:,.0f} s. Cut it into parts.")
            self.silent = self.silent and is_silent(samples)
            room = self._held is not None and len(self._held) < _BLOCKS_HELD
            self._held = [*(self._held or ()), (samples, rate)] if room else None
            yield samples, rate

    def excerpts(self, spans: Iterable[Span]) -> Blocks:
        """The samples of some spans, which are in order."""
        blocks, done = iter(self._held or self.read()), 0
        samples, rate = next(blocks)
        for span in spans:
            (first, last), parts = (round(time * rate) for time in span), []
            while True:
                if first < done + len(samples):
                    parts.append(samples[max(first - done, 0) : last - done])
                if last <= done + len(samples) or (block := next(blocks, None)) is None:
                    break
                samples, done = block[0], done + len(samples)
            yield np.concatenate([samples[:0], *parts]), rate


def _text_of(name: str, source: Source) -> str | None:
    """The content of a `.txt` file, or a string itself unless it names a file or ends like an audio file."""
    if isinstance(source, tuple | bytes):
        return None
    if name.lower().endswith(".txt"):
        return read_text(Path(name))
    return source if isinstance(source, str) and not (is_audio_name(name) or os.path.exists(name)) else None  # noqa: PTH110


def no_speech(name: str, activity: Activity) -> AudioError:
    """The error for a recording in which a model of speech finds nothing to score."""
    if has_only_a_scrap(activity):
        return AudioError(f"{name} has too little speech to score. The minimum is {SHORTEST_SPEECH} s.")
    return AudioError(f"{name} has no speech, and this model learned from speech.")


class Listener:
    """Cuts inputs into pieces as a model hears them.

    Args:
        listening: The model's way of hearing.
        featurizers: The model's featurizers, which say whether it reads text and how much audio it needs.
        window: The longest piece, in place of the model's own.
        channels: Hear each channel on its own.
        speakers: An RTTM file, to hear each speaker on their own.
        longest: A recording of more seconds gets an error.
    """

    def __init__(
        self,
        listening: Listening,
        featurizers: Sequence[Featurizer],
        *,
        window: float | None = None,
        channels: bool = False,
        speakers: str | os.PathLike[str] | None = None,
        longest: float = math.inf,
    ) -> None:
        if window is not None and not 1 <= window <= LONGEST_CLIP:
            raise MejajError(f"The window must be from 1 to {LONGEST_CLIP} seconds, not {window:g}.")
        self.listening = listening if window is None else listening.model_copy(update={"window": window})
        self.reads_text, self.shortest = only_text(featurizers), max(shortest_input(featurizers), _SHORTEST)
        self.music = listening.sound == "music" or any_music(featurizers)
        if speakers is not None and (channels or self.music):
            raise MejajError("Speakers are scored in the mix of the channels, and not by a model of music.")
        self.longest = longest
        self.channels, self.diarization = channels, None if speakers is None else Diarization(speakers)

    def pieces(self, inputs: Input | Iterable[Input]) -> Iterator[Piece]:
        """The pieces of each input, in order. Inputs are opened on every core, and read on as they are needed."""
        named: Iterable[tuple[str, Source]] = expand(inputs)
        if self.diarization:
            named = list(named)
            self.diarization.match([name for name, _ in named])

        def placed(place: int, name: str, source: Source) -> Iterator[Piece]:
            try:
                yield from (replace(piece, place=place) for piece in self._cut(name, source))
            except DataError as error:
                yield Piece(name, error=str(error), place=place)

        def opened(stream: Iterator[Piece]) -> Iterator[Piece]:
            return itertools.chain([next(stream)], stream)

        streams = (placed(place, *pair) for place, pair in enumerate(named))
        return itertools.chain.from_iterable(map_on_cores(opened, streams))

    def _cut(self, name: str, source: Source) -> Iterator[Piece]:
        if self.reads_text and (text := _text_of(name, source)) is not None:
            if not text.strip():
                raise DataError(f"'{name}' is an empty text. Give some words.")
            return iter([Piece(name, text=text)])
        lanes = self._channels(name, source) if self.channels else self._lanes(name, source, None)
        return self._unless_all_empty(name, lanes)

    def _channels(self, name: str, source: Source) -> Iterator[Piece]:
        for channel in range(input_channels(name, source)):
            yield from self._lanes(name, source, channel)

    def _unless_all_empty(self, name: str, pieces: Iterable[Piece]) -> Iterator[Piece]:
        """The pieces with the errors of silent channels or speakers last, or only an error if all are silent."""
        empty, found = [], False
        for piece in pieces:
            if piece.error:
                empty.append(piece)
            else:
                found = True
                yield piece
        if not found:
            raise AudioError(" ".join(piece.error or "" for piece in empty))
        yield from empty

    def _lanes(self, name: str, source: Source, channel: int | None) -> Iterator[Piece]:
        """The pieces of the mix or of one channel, and an error for it or for each speaker that has none."""
        reader = _Reader(partial(input_pieces, name, source, channel, SECONDS_AT_ONCE), name, self.longest)
        blank, title = Piece(name, channel=channel), name if channel is None else f"{name}: channel {channel}"
        activity = None if self.music else detect(reader.first())
        if self.music:
            deque(reader.first(), maxlen=0)
        if reader.silent or reader.seconds < self.shortest:
            yield replace(blank, error=str(no_signal(title) if reader.silent else too_short(title, self.shortest)))
            return
        lanes: dict[str | None, list[Span]]
        if activity is None:
            lanes = {None: as_spans(equal_parts(reader.seconds, self.listening.window, self.shortest))}
        elif self.diarization:
            solos = self.diarization.solo_spans(name, reader.seconds)
            lanes = {speaker: stretches(activity, self.listening, own) for speaker, own in solos.items()}
        else:
            lanes = {None: stretches(activity, self.listening)}
        found = sorted((span, speaker or "") for speaker, spans in lanes.items() for span in spans)
        excerpts = reader.excerpts(span for span, _ in found) if found else ()
        for ((start, _), speaker), (samples, rate) in zip(found, excerpts, strict=True):
            if not is_silent(samples):
                lanes.pop(speaker or None, None)
                yield replace(blank, samples=samples, rate=rate, start=start, speaker=speaker or None)
        for who in lanes:
            if who:
                yield replace(blank, speaker=who, error=f"{name}: {who} has no speech apart from other speakers'.")
            else:
                yield replace(blank, error=str(no_speech(title, activity) if activity else no_signal(title)))
