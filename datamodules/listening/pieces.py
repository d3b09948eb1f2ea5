"""What a model scores at once: pieces of inputs, and batches of them."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
import torch
from torch import Tensor

from mejaj.core.console import say
from mejaj.datamodules.batches import Batch, pad
from mejaj.datamodules.features.inputs import input_key, spoken_seconds, transcript
from mejaj.featurizers.ops.resampling import resample
from mejaj.featurizers.ops.threads import map_on_cores
from mejaj.featurizers.pretrained.text import Featurizer, TextEncoder


@dataclass(frozen=True)
class Piece:
    """A stretch of a recording, a text, or why an input, channel or speaker has neither. `place` counts the inputs."""

    name: str
    samples: np.ndarray = field(default_factory=lambda: np.zeros(0))
    rate: int = 1
    start: float = 0.0
    channel: int | None = None
    speaker: str | None = None
    text: str | None = None
    error: str | None = None
    place: int = 0

    @property
    def seconds(self) -> float:
        return len(self.samples) / self.rate if self.text is None else spoken_seconds(self.text)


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
