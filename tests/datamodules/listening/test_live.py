"""A stream against its recording, on synthetic vowels with simulated noise."""

import itertools
import tracemalloc

import numpy as np
import pytest
import torch

from mejaj.core.errors import AudioError, MejajError
from mejaj.core.listening import MUSIC, Listening
from mejaj.datamodules.listening.listener import Listener
from mejaj.datamodules.listening.live import live_pieces
from mejaj.featurizers import MFCC

RATE = 16_000
SPEECH = Listening(sound="speech", window=4)


def live(chunks, listening=SPEECH, rate=RATE):
    return live_pieces(Listener(listening, [MFCC(sample_rate=RATE)]), chunks, rate, "input 0")


def assert_as_recorded(chunks, samples, listening=SPEECH, rate=RATE):
    expected = list(Listener(listening, [MFCC(sample_rate=RATE)]).pieces((samples, rate)))
    pieces = list(live(chunks, listening, rate))
    assert [(piece.start, piece.error) for piece in pieces] == [(piece.start, piece.error) for piece in expected]
    assert all(np.array_equal(one.samples, other.samples) for one, other in zip(pieces, expected, strict=True))
    return pieces


def talk(speech, random, turns, rate=RATE):
    """Turns of up to 16 s at many levels, pauses of any length, and now and then a tone or a click."""
    parts = [np.zeros(random.integers(rate))]
    for _ in range(turns):
        words = speech(2, seed=int(random.integers(3)), rate=rate)
        sound = words if random.random() < 0.85 else np.sin(np.arange(rate) / 5) / 9
        parts.append(np.resize(sound, int(random.uniform(0.1, 2.5) ** 3 * rate)) * random.uniform(0.1, 1))
        parts.append(np.zeros(int(random.uniform(0, 1.7) ** 2 * rate)))
    samples = np.concatenate(parts)
    samples[random.integers(len(samples), size=turns)] = 1
    return (samples + 0.01 + 1e-3 * random.standard_normal(len(samples))).astype("f")


@pytest.mark.parametrize(
    ("listening", "rate", "turns"),
    [
        (SPEECH, 16_000, 30),
        (Listening(sound="any", window=5), 8000, 30),
        (Listening(sound="speech", pause=2, margin=1.2), 22_050, 5),
        (Listening(sound="speech-or-any", window=1, pause=0, margin=0), 8000, 5),
    ],
)
def test_a_stream_in_chunks_of_any_size_gives_the_pieces_of_its_recording(speech, listening, rate, turns):
    random = np.random.default_rng(turns)
    samples = talk(speech, random, turns, rate)
    cuts = np.cumsum((random.uniform(0, 1, len(samples) // 100) ** 8 * 5 * rate).astype(int))
    pieces = assert_as_recorded(np.split(samples, cuts[cuts < len(samples)]), samples, listening, rate)
    assert len(pieces) > turns / 3 and (turns < 20 or pieces[-1].start > 100)


@pytest.mark.parametrize(("after", "whole"), [(1.4, True), (2.5, False)])
def test_a_model_that_scores_short_recordings_whole_waits_to_see_if_it_is_one(speech, after, whole):
    samples = np.concatenate([np.zeros(RATE), speech(1), np.zeros(int(after * RATE))]).astype("f")
    [piece] = assert_as_recorded(np.array_split(samples, 50), samples, Listening(sound="speech", window=10, ends=1.5))
    assert (piece.start == 0) == whole


@pytest.mark.parametrize("sound", ["speech", "any"])
def test_a_piece_comes_soon_after_its_closing_pause(speech, sound):
    turn = np.concatenate([speech(1), np.zeros(21_760)])
    samples, read = np.tile(turn, 3) + np.random.default_rng(0).normal(0, 1e-3, 3 * len(turn)), itertools.count(1)
    seconds = [0.0]

    def chunks():
        for chunk in samples.reshape(-1, 320):
            seconds[0] = next(read) * 0.02
            yield chunk

    waits = [
        seconds[0] - 1 - place * len(turn) / RATE for place, _ in enumerate(live(chunks(), Listening(sound=sound)))
    ]
    assert len(waits) == 3 and min(waits) > 0.7 and max(waits) < 0.75 + 0.25


@pytest.mark.parametrize("sound", ["speech", "any"])
def test_memory_is_constant_in_speech_without_a_pause_and_in_silence(speech, sound):
    held = []

    def chunks():
        for chunk in (np.tile(speech(2, rate=8000), 2), np.zeros(32_000)):
            for _ in range(50):
                yield chunk
                held.append(tracemalloc.get_traced_memory()[0])

    stream = live(chunks(), Listening(sound=sound, window=4), 8000)
    next(stream)
    tracemalloc.start()
    try:
        count = sum(1 for _ in stream)
    finally:
        tracemalloc.stop()
    assert count > 35 and max(held) < 4_000_000  # Each half is 6.4 MB of samples.


def test_chunks_come_in_the_forms_that_sound_libraries_give(speech):
    mono = (np.concatenate([speech(1), np.zeros(RATE), speech(1, 200)]) * 2**14).astype("<i2")
    stereo, data = np.stack([mono, mono // 2], 1), mono.tobytes()

    def reused():
        buffer = np.zeros(1000, "f")
        for part in mono.reshape(-1, 1000):
            yield np.divide(part, 2**15, out=buffer, dtype="f")

    for chunks in (
        [data[first : first + 999] for first in range(0, len(data), 999)],
        [part.tolist() for part in np.array_split(mono, 9)],
        torch.from_numpy(mono)[:, None].split(5000),
        reused(),
    ):
        assert len(assert_as_recorded(chunks, mono)) == 2
    for axis, samples in enumerate((stereo, stereo.T)):
        assert len(assert_as_recorded(np.split(samples, [900, 901, 903, 903], axis), samples)) == 2


def test_a_stream_with_nothing_to_score_ends_with_the_reason_that_its_recording_gets(speech):
    for samples in (np.zeros(0), np.zeros(RATE), np.random.default_rng(0).normal(0, 0.1, 6 * RATE), speech(1)[:99]):
        [piece] = assert_as_recorded(np.array_split(samples, 7), samples)
        assert piece.error


@pytest.mark.parametrize(
    ("chunks", "message"),
    [
        (np.zeros(9), "chunk of type float64"),
        (["a.wav"], "chunk of type str"),
        ([np.array([0, np.nan])], "NaN"),
        ([np.zeros((9, 2)), np.zeros(9)], "began with 2 channel"),
    ],
)
def test_a_wrong_chunk_is_named(chunks, message):
    with pytest.raises(AudioError, match=message):
        list(live(chunks))


def test_a_wrong_rate_or_a_model_of_music_is_refused_before_anything_is_read():
    with pytest.raises(AudioError, match="sample rate of 16 Hz"):
        live(None, rate=16)
    with pytest.raises(MejajError, match="cannot listen live"):
        live(None, MUSIC)
