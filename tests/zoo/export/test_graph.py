"""The recorded search for speech against the same code run by NumPy, on synthetic vowels."""

import numpy as np
import onnx_ir as ir
import pytest
import torch

from mejaj.core.listening import Listening
from mejaj.datamodules.listening.speech import stretch_times, stretches
from mejaj.datamodules.listening.vad import detect_in
from mejaj.zoo.export.arrays import inlined
from mejaj.zoo.export.checking import session_of
from mejaj.zoo.export.graph import detected, recorded
from mejaj.zoo.export.modules import converted

RATE = 16_000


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
    graph = recorded(lambda audio: stretch_times(detected(audio, RATE), listening), [None, 2])
    session, counts = session_of(ir.to_proto(graph).SerializeToString()), []
    for samples in recordings:
        expected = np.reshape(stretches(detect_in(samples, RATE), listening), (-1, 2))
        np.testing.assert_allclose(session.run(None, {"audio": samples})[0], expected, atol=0.002)
        counts.append(len(expected))
    assert max(counts) > 3 and min(counts) == (listening.sound != "speech")


def test_what_guards_against_silence_is_not_rounded_away():
    def guarded(samples):
        wide = samples.double()
        parts = (
            (samples + 1e-14).log(),
            wide.clamp(min=1e-60).log(),
            (torch.full_like(wide, 1 + 1e-10) - wide.exp()).log(),
        )
        return torch.cat([part.float() for part in parts])

    graph = recorded(lambda audio: inlined(converted(guarded, 100, {}), audio), [None])
    [found] = session_of(ir.to_proto(graph).SerializeToString()).run(None, {"audio": np.zeros(2, "f")})
    np.testing.assert_allclose(found, np.log([1e-14, 1e-60, 1e-10]).repeat(2), rtol=1e-5)


def test_a_question_about_a_recorded_value_is_refused():
    with pytest.raises(TypeError, match="has no values"):
        recorded(lambda audio: audio if audio.size > 3 else -audio, [None])
