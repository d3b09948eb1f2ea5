"""The recorded search for speech against the same code run by NumPy, on synthetic vowels."""

import numpy as np
import onnx_ir as ir
import pytest

from mejaj.core.listening import Listening
from mejaj.datamodules.listening.speech import stretch_times, stretches
from mejaj.datamodules.listening.vad import detect_in
from mejaj.zoo.export.arrays import Array
from mejaj.zoo.export.listening import detected
from mejaj.zoo.export.tape import Tape, typed

RATE = 16_000


def recorded(function):
    import onnxruntime

    tape, dtype = Tape(), np.dtype("f")
    audio = Array(tape, typed(ir.Value(name="audio"), dtype, [None]), dtype, 1)
    result = function(audio)
    result.value.name = "result"
    model = tape.model(audio.value, typed(result.value, result.dtype, [None] * result.ndim))
    session = onnxruntime.InferenceSession(ir.to_proto(model).SerializeToString())
    return lambda samples: session.run(None, {"audio": samples})[0]


@pytest.fixture(scope="module")
def recordings(speech):
    """Talk at many levels between pauses of any length, from one frame to several of the detector's blocks."""
    made = [speech(1)[:count] for count in (160, 513, 1100, 3000, 16_000)]
    for seed, turns in enumerate((0, 1, 1, 2, 3, 5, 20)):
        random = np.random.default_rng(seed)
        parts = [np.zeros(random.integers(1, 2 * RATE))]
        for _ in range(turns):
            words = speech(2, pitch=(120, 330)[random.integers(2)], seed=int(random.integers(2)))
            parts.append(np.resize(words, int(random.uniform(0.1, 2.3) ** 2 * RATE)) * random.uniform(0.2, 1))
            parts.append(np.zeros(int(random.uniform(0, 2.5) * RATE)))
        made.append((talk := np.concatenate(parts)) + seed % 3 * 1e-3 * random.standard_normal(len(talk)))
    return [samples.astype("f") for samples in made]


@pytest.mark.parametrize(
    "listening",
    [Listening(sound="speech", window=3), Listening(sound="speech-or-any", pause=2, margin=0.6, ends=1.5)],
    ids=["speech", "speech-or-any"],
)
def test_a_graph_finds_the_stretches_that_predicting_does(recordings, listening):
    graph = recorded(lambda audio: stretch_times(detected(audio, RATE), listening))
    counts = []
    for samples in recordings:
        expected = np.reshape(stretches(detect_in(samples, RATE), listening), (-1, 2))
        np.testing.assert_allclose(graph(samples), expected, atol=0.002)
        counts.append(len(expected))
    assert max(counts) > 3 and min(counts) == (listening.sound != "speech")


def test_a_question_about_a_recorded_value_is_refused():
    with pytest.raises(TypeError, match="has no values"):
        recorded(lambda audio: audio if audio.size > 3 else -audio)
