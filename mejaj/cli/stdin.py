"""Live audio from standard input, for `mejaj predict -`."""

import itertools
import signal
import sys
from collections.abc import Iterator
from types import SimpleNamespace
from typing import Any

from mejaj.core.errors import AudioError
from mejaj.datamodules.files.audio.decoding import no_signal, piped
from mejaj.datamodules.listening.recordings import Chunk
from mejaj.zoo.predictions import Prediction
from mejaj.zoo.predictor import Predictor

NAME = "-"

_MOST_BYTES = 1 << 16
_HEADERS = (b"RIFF", b"RF64", b"FORM", b"OggS", b"fLaC", b"ID3", b"\x1aE\xdf\xa3")
_ADVICE = "For 16-bit mono samples without a header, add --sample-rate. An MP4 file needs its path."


class _Pipe:
    """Bytes as soon as they come. The first Ctrl+C ends them, so that the stretch that was open is still scored."""

    def __init__(self, file: Any) -> None:
        self.file, self.stopped = file, False

    def stop(self, *_: object) -> None:
        self.stopped = True
        signal.signal(signal.SIGINT, signal.default_int_handler)

    def read(self, size: int = _MOST_BYTES) -> bytes:
        return b"" if self.stopped else self.file.read1(size)


def _raw(pipe: _Pipe) -> Iterator[bytes]:
    if (first := pipe.read()).startswith(_HEADERS):
        raise AudioError("Standard input begins with a header, which gives its rate. Leave out --sample-rate.")
    return itertools.chain([first], iter(pipe.read, b""))


def _decoded(pipe: _Pipe) -> tuple[Iterator[Chunk], int]:
    # A file that was redirected may keep its index at its end.
    seeking = {"seek": pipe.file.seek, "tell": pipe.file.tell} if pipe.file.seekable() else {}
    parts = piped(SimpleNamespace(read=pipe.read, **seeking), "Standard input")
    try:
        samples, rate = next(parts)
    except StopIteration:
        raise AudioError(f"{no_signal('Standard input')} {_ADVICE}") from None
    except AudioError as error:
        raise AudioError(f"{error} {_ADVICE}") from None
    return itertools.chain([samples], (samples for samples, _ in parts)), rate


def listen_to_stdin(model: Predictor, sample_rate: int | None, window: float | None) -> Iterator[Prediction]:
    """The result of each stretch as it ends. Without a `sample_rate`, the stream is in a format that states it."""
    pipe = _Pipe(sys.stdin.buffer)
    chunks, rate = _decoded(pipe) if sample_rate is None else (_raw(pipe), sample_rate)
    results = model.listen(chunks, rate, window=window, name=NAME)

    def until_stopped() -> Iterator[Prediction]:
        before = signal.signal(signal.SIGINT, pipe.stop)
        try:
            yield from results
        finally:
            signal.signal(signal.SIGINT, before)

    return until_stopped()
