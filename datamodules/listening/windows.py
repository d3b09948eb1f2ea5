"""A recording of any length as the short stretches of sound that a timeline scores."""

import itertools
import math
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from mejaj.core.console import say
from mejaj.core.errors import AudioError
from mejaj.datamodules.files.decoding import channel_count, is_silent
from mejaj.datamodules.listening.pieces import Piece
from mejaj.datamodules.listening.recordings import Input, input_pieces, too_short
from mejaj.datamodules.listening.speech import PAUSE, sound_spans
from mejaj.featurizers.pretrained.text import Featurizer
from mejaj.featurizers.segments import shortest_input

_SECONDS_AT_ONCE = 60


def _cuts(samples: np.ndarray, rate: int, window: float, shortest: float) -> list[tuple[int, int]]:
    """Each stretch of sound in equal parts. A model that needs long input hears music, which keeps its pauses."""
    cuts: list[tuple[int, int]] = []
    for first, last in [(0, len(samples))] if shortest else sound_spans(samples, rate):
        seconds = (last - first) / rate
        count = min(math.ceil(seconds / window), int(seconds / shortest) if shortest else last)
        cuts += itertools.pairwise(np.linspace(first, last, max(count, 1) + 1).round().astype(int).tolist())
    return cuts


def _channel_windows(name: str, item: Input, channel: int | None, window: float, shortest: float) -> Iterator[Piece]:
    start = 0.0
    for rate, blocks in itertools.groupby(input_pieces(name, item, channel, _SECONDS_AT_ONCE), lambda block: block[1]):
        # The end of each block is looked at again with the next, so that no cut falls where a block happens to end.
        rest = np.zeros(0, np.float32)
        unfinished: list[Piece] = []
        for block, _ in blocks:
            samples = np.concatenate([rest, block])
            cuts, kept = _cuts(samples, rate, window, shortest), max(len(samples) - round(PAUSE * rate), 0)
            pieces = [Piece(name, samples[a:b].copy(), rate, start + a / rate, channel) for a, b in cuts]
            unfinished = []
            if cuts and cuts[-1][1] > kept:
                unfinished, kept = [pieces.pop()], cuts[-1][0]
            yield from pieces
            rest, start = samples[kept:], start + kept / rate
        yield from unfinished
        start += len(rest) / rate


def windows(
    name: str, item: Input, featurizers: Sequence[Featurizer], window: float, channels: bool
) -> Iterator[Piece]:
    """An input's sound in pieces of at most `window` seconds, with its channels mixed or one after the other."""
    shortest, short = shortest_input(featurizers), False
    count = channel_count(name) if channels and not isinstance(item, tuple) and Path(item).is_file() else 1
    empty = set(range(count))
    for channel in range(count):
        for piece in _channel_windows(name, item, channel if channels else None, window, shortest):
            if is_silent(piece.samples):
                continue
            if piece.seconds < shortest:
                short = True
            else:
                empty.discard(channel)
                yield piece
    if len(empty) == count:
        problem = f"{name} has no signal: only silence, steady noise or sounds under 0.25 s. Check the recording."
        raise too_short(name, shortest) if short else AudioError(problem)
    say(*(f"{name}: channel {channel} holds no sound." for channel in sorted(empty)))
