"""What a model scores at once: inputs as a stream of pieces, and pieces as batches."""

import itertools
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from mejaj.core.console import say
from mejaj.core.errors import DataError
from mejaj.core.files import read_text
from mejaj.datamodules.batches import Batch, pad
from mejaj.datamodules.features.inputs import input_key, spoken_seconds, transcript
from mejaj.datamodules.files.decoding import is_silent, no_signal
from mejaj.datamodules.files.walking import is_audio_name
from mejaj.datamodules.listening.recordings import Input, expand, input_pieces, too_short
from mejaj.featurizers.ops.resampling import resample
from mejaj.featurizers.ops.threads import map_on_cores
from mejaj.featurizers.pretrained.text import Featurizer, TextEncoder, only_text
from mejaj.featurizers.segments import shortest_input

_SHORTEST = 0.01


@dataclass(frozen=True)
class Piece:
    """A stretch of a recording, a text, or the error that ended an input. `place` counts the inputs."""

    name: str
    samples: np.ndarray = field(default_factory=lambda: np.zeros(0))
    rate: int = 1
    start: float = 0.0
    channel: int | None = None
    text: str | None = None
    error: str | None = None
    place: int = 0

    @property
    def seconds(self) -> float:
        return len(self.samples) / self.rate if self.text is None else spoken_seconds(self.text)


def _text_of(name: str, item: Input) -> str | None:
    """The content of a `.txt` file, or a string itself unless it names a file or ends like an audio file."""
    if isinstance(item, tuple):
        return None
    if name.lower().endswith(".txt"):
        return read_text(Path(name))
    return item if isinstance(item, str) and not (is_audio_name(name) or os.path.exists(name)) else None  # noqa: PTH110


def whole(name: str, item: Input, featurizers: Sequence[Featurizer]) -> Iterator[Piece]:
    """All of an input, in as few pieces as memory allows. Silent pieces and a last scrap are passed over."""
    if only_text(featurizers) and (text := _text_of(name, item)) is not None:
        if not text.strip():
            raise DataError(f"'{name}' is an empty text. Give some words.")
        yield Piece(name, text=text)
        return
    shortest, found, error = max(_SHORTEST, shortest_input(featurizers)), False, no_signal(name)
    for samples, rate in input_pieces(name, item):
        if is_silent(samples):
            continue
        if len(samples) < shortest * rate:
            error = too_short(name, shortest)
        else:
            found = True
            yield Piece(name, samples, rate)
    if not found:
        raise error


def read_pieces(inputs: Input | Iterable[Input], cut: Callable[[str, Input], Iterator[Piece]]) -> Iterator[Piece]:
    """The pieces that `cut` makes of each input, in order. Inputs are opened on every core, and read on as needed."""

    def pieces(place: int, name: str, item: Input) -> Iterator[Piece]:
        try:
            yield from (replace(piece, place=place) for piece in cut(name, item))
        except DataError as error:
            yield Piece(name, error=str(error), place=place)

    def opened(stream: Iterator[Piece]) -> Iterator[Piece]:
        return itertools.chain([next(stream)], stream)

    streams = (pieces(place, *named) for place, named in enumerate(expand(inputs)))
    return itertools.chain.from_iterable(map_on_cores(opened, streams))


def in_groups(pieces: Iterable[Piece], most_seconds: float) -> Iterator[list[Piece]]:
    """Consecutive pieces, as many as fit in `most_seconds` with their padding. A longer one is a group of its own."""
    group: list[Piece] = []
    longest = 0.0
    for piece in pieces:
        if group and (len(group) + 1) * max(longest, piece.seconds) > most_seconds:
            yield group
            group, longest = [], 0.0
        group.append(piece)
        longest = max(longest, piece.seconds)
    if group:
        yield group


def _tokens(encoder: TextEncoder, text: str, name: str) -> Tensor:
    ids, cut = encoder.tokenize(text)
    if cut or not text:
        say(f"{name[:60]}: " + (f"only the first {encoder.limit} tokens are read." if cut else "no words were heard."))
    return ids


def as_batch(pieces: Sequence[Piece], featurizers: Sequence[Featurizer], device: torch.device) -> Batch:
    """Texts or stretches of audio, each resampled or transcribed as the featurizers need."""
    readers = {input_key(featurizer): featurizer for featurizer in featurizers}

    def read(piece: Piece, reader: Featurizer) -> Tensor:
        if isinstance(reader, TextEncoder) and piece.text is not None:
            return _tokens(reader, piece.text, piece.name)
        waveform = resample(torch.from_numpy(piece.samples), piece.rate, reader.sample_rate)
        if isinstance(reader, TextEncoder):
            return _tokens(reader, transcript(reader, waveform, device), piece.name)
        return waveform

    rows = list(map_on_cores(lambda piece: {key: read(piece, reader) for key, reader in readers.items()}, pieces))
    return Batch({key: pad([row[key] for row in rows]) for key in readers}).to(device)
