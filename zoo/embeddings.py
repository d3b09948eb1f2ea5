"""What embedding gives: a vector for each stretch, or for the whole recording, channel or speaker."""

import itertools
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from mejaj.core.console import say
from mejaj.core.errors import AudioError, DataError
from mejaj.core.escaping import terminal_text
from mejaj.datamodules.listening.pieces import Piece


@dataclass(frozen=True, eq=False)
class Embedding:
    """The vector of a recording, of one of its channels or speakers, or of one stretch of it.

    `np.array` makes a list of them into one array `[embeddings, size]`.

    Attributes:
        input: The file's path, or `input N` for audio that has none.
        vector: float32 values.
        start: Where a stretch begins, in seconds.
        end: Where it ends.
        channel: Counted from 0, or None for the mix.
        speaker: The name in the RTTM file, if one was given.
    """

    input: str
    vector: np.ndarray = field(repr=False)
    start: float | None = None
    end: float | None = None
    channel: int | None = None
    speaker: str | None = None

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.array(self.vector, dtype) if copy else np.asarray(self.vector, dtype)


def of_stretches(embedded: Iterable[tuple[Piece, Any]]) -> Iterator[tuple[Piece, Embedding]]:
    """Each piece with its embedding. A silent channel or speaker is named, and an input that failed raises."""
    for piece, vector in embedded:
        if piece.error and piece.channel is None and piece.speaker is None:
            raise DataError(piece.error)
        if piece.error:
            say(piece.error)
        else:
            start, end = (None, None) if piece.text else (round(piece.start, 3), round(piece.start + piece.seconds, 3))
            yield piece, Embedding(piece.name, vector, start, end, piece.channel, piece.speaker)


def of_recordings(stretches: Iterable[tuple[Piece, Embedding]]) -> Iterator[Embedding]:
    """For each input, or each of its channels or speakers, the mean of its stretches, weighted by their duration."""
    for _, own in itertools.groupby(stretches, lambda pair: pair[0].place):
        lanes: dict[tuple[int, str], tuple[Embedding, float]] = {}
        for piece, stretch in own:
            mean, seconds = lanes.get(lane := (piece.channel or 0, piece.speaker or ""), (stretch, 0.0))
            vector = mean.vector + (stretch.vector - mean.vector) * (piece.seconds / (seconds + piece.seconds))
            lanes[lane] = replace(mean, vector=vector, start=None, end=None), seconds + piece.seconds
        yield from (lanes[lane][0] for lane in sorted(lanes))


def write_embeddings(embeddings: Iterator[Embedding], out: Path) -> tuple[int, int]:
    """Write a row for each, with its `input`, any `start` and `end`, and `e0`, `e1`, .... Give their shape."""
    from mejaj.datamodules.features.export import write_features  # Predicting needs no Arrow.

    if (first := next(embeddings, None)) is None:
        raise AudioError("No input was given. Name audio files or folders.")
    times, counter = () if first.start is None else ("start", "end"), itertools.count()
    items = (
        ({"input": [terminal_text(own.input)], **{name: [getattr(own, name)] for name in times}}, own.vector[:, None])
        for own, _ in zip(itertools.chain([first], embeddings), counter, strict=False)
    )
    write_features(out, [f"e{place}" for place in range(len(first.vector))], items)
    return next(counter), len(first.vector)
