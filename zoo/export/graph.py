"""From a recording's samples to its scores, as `predict` goes, with a stand-in for the samples."""

from collections.abc import Callable
from typing import Any

import numpy as np
import onnx_ir as ir

from mejaj.datamodules.files.audio.decoding import SILENCE
from mejaj.datamodules.listening.flow import collect, when
from mejaj.datamodules.listening.listener import Listener
from mejaj.datamodules.listening.speech import equal_parts, excerpt, stretch_times
from mejaj.datamodules.listening.vad import SECONDS_AT_ONCE, Activity, Hearing, detect_block
from mejaj.zoo.export.arrays import Array, inlined, loop
from mejaj.zoo.export.tape import Tape, typed


def recorded(function: Callable[[Any], Any], shape: list[int | None]) -> ir.Model:
    """The model whose `scores`, of some shape, are a function of float32 `audio`."""
    tape, dtype = Tape(), np.dtype(np.float32)
    audio = Array(tape, typed(ir.Value(name="audio"), dtype, ["samples"]), dtype, 1)
    scores = function(audio)
    scores.value.name = "scores"
    return tape.model(audio.value, typed(scores.value, scores.dtype, shape))


def detected(audio: Any, rate: int) -> Activity:
    """What `detect_in` gives."""
    size = SECONDS_AT_ONCE * rate

    def step(start: Any, odds: Any, envelope: Any, *hearing: Any) -> list[Any]:
        own_odds, own_envelope, after = detect_block(audio[start : start + size], rate, Hearing(*hearing))
        return [start + size, np.concatenate([odds, own_odds]), np.concatenate([envelope, own_envelope]), *after]

    nothing = np.zeros(0, np.float16), np.zeros(0, np.float32)
    last: list[Any] = loop(audio, lambda start, *_: start < audio.size, step, 0, *nothing, *Hearing())
    return Activity(last[1], last[2], audio.size / rate)


def _has_signal(samples: Any, least: float) -> Any:
    """Whether there are enough samples, all finite and not silent."""

    def varies() -> Any:
        return (samples.max() - samples.min() >= SILENCE) & (abs(samples.sum()) < np.inf)

    return when(samples.size >= least, varies, lambda: False)


def whole_graph(stretch: ir.Graph, labels: int, listener: Listener, rate: int) -> ir.Model:
    """The mean of a graph's scores over a recording's stretches, weighted by duration. Without any it is NaN."""

    def spans(audio: Any) -> Any:
        if listener.music:
            found = equal_parts(audio.size / rate, listener.listening.window, listener.shortest)
        else:
            found = stretch_times(detected(audio, rate), listener.listening)
        return found[collect(found, lambda span: _has_signal(excerpt(audio, rate, span), 1)[None], np.zeros(0, bool))]

    def weighted(samples: Any) -> Any:
        return np.concatenate([inlined(stretch, samples), [1.0]])[None] * samples.size

    def scores(audio: Any) -> Any:
        # The model stays outside the branches, since each level of them makes a file slower to load.
        found = when(_has_signal(audio, listener.shortest * rate), lambda: spans(audio), lambda: np.zeros((0, 2)))
        rows = collect(found, lambda span: weighted(excerpt(audio, rate, span)), np.zeros((0, labels + 1)))
        sums = np.concatenate([np.zeros((1, labels + 1)), rows]).sum(0)
        return (sums[:-1] / sums[-1]).astype(np.float32)

    return recorded(scores, [labels])
