"""Finding speech, on synthetic vowels with simulated noise."""

import itertools
import warnings

import numpy as np
import pytest
import torch

from mejaj.core.errors import DataError
from mejaj.core.listening import Listening
from mejaj.datamodules.corpora.synthetic import synthetic_clip
from mejaj.datamodules.listening import vad
from mejaj.datamodules.listening.listener import Listener
from mejaj.datamodules.listening.speakers import Diarization
from mejaj.datamodules.listening.speech import find_speech, stretches
from mejaj.featurizers import MFCC
from mejaj.featurizers.ops.resampling import resample

RATE = 16_000
SPEECH = Listening(sound="speech", window=5)


def activity(samples, rate=RATE):
    return vad.detect_in(samples.astype("f"), rate)


def pieces(samples, listening=SPEECH, **options):
    return list(Listener(listening, [MFCC(sample_rate=RATE)], **options).pieces((samples, RATE)))


@pytest.fixture
def talk(speech):
    """Utterances between pauses of digital silence, and their times."""

    def make(random, turns=6, longest=3):
        parts, times = [np.zeros(RATE)], []
        for _ in range(turns):
            start = sum(map(len, parts)) / RATE
            parts.append(np.resize(speech(2, seed=int(random.integers(4))), int(random.uniform(1, longest) * RATE)))
            times.append((start, sum(map(len, parts)) / RATE))
            parts.append(np.zeros(int(random.uniform(1.2, 4) * RATE)))
        return np.concatenate(parts).astype(np.float32), np.array(times)

    return make


def noise(random, kind, count):
    white, time = random.standard_normal(count), np.arange(count) / RATE
    rumble = np.convolve(white, np.ones(50), "same")
    hum = sum(np.sin(2 * np.pi * 60 * harmonic * time) / harmonic for harmonic in range(1, 8)) + 0.05 * white
    clicks = 150 * (np.arange(count) % 9000 == 0)
    kinds = {"none": white * 1e-9, "white": white, "rumble": rumble / 7, "hum": hum, "fan": white * (time > 12.3)}
    return 0.003 * (kinds | {"clicks": clicks})[kind].astype(np.float32)


def test_the_detector_is_the_packages_own_model(speech):
    waveform = torch.tensor(np.concatenate([np.zeros(5000), speech(1), noise(np.random.default_rng(0), "hum", 4600)]))
    waveform = waveform.float()
    with warnings.catch_warnings(action="ignore"):
        stock = torch.jit.load(vad._weights_file().with_name("silero_vad.jit"))
    frames = torch.nn.functional.pad(waveform, (vad.CONTEXT, 0)).unfold(0, vad.CONTEXT + vad.HOP, vad.HOP)
    ours = vad.silero()(frames).sigmoid()
    torch.testing.assert_close(ours, stock.audio_forward(waveform[None], RATE)[0], atol=1e-3, rtol=0)
    assert ours.min() < 0.1 < 0.9 < ours.max()


@pytest.mark.parametrize("kind", ["none", "white", "rumble", "hum", "fan", "clicks"])
@pytest.mark.parametrize(("gain", "rate"), [(1, 16_000), (0.005, 8000), (32_768, 44_100)])
def test_speech_is_found_in_any_noise_at_any_volume_and_rate(talk, kind, gain, rate):
    random = np.random.default_rng([rate, len(kind)])
    samples, times = talk(random)
    noisy = resample(torch.from_numpy(samples + noise(random, kind, len(samples))), RATE, rate).numpy() * gain
    np.testing.assert_allclose(find_speech(activity(noisy, rate)), times, atol=0.3)


@pytest.mark.parametrize("kind", ["white", "rumble", "hum", "clicks", "tone", "chords"])
def test_other_sounds_have_no_speech_but_a_model_of_any_sound_hears_them(kind):
    time = np.arange(6 * RATE) / RATE
    chords = sum(np.sin(2 * np.pi * 220 * 2 ** ((step + 2 * (time // 0.5 % 3)) / 12) * time) for step in (0, 4, 7))
    made = {"tone": np.sin(2 * np.pi * 440 * time) / 5, "chords": chords / 9}
    samples = made[kind] if kind in made else noise(np.random.default_rng(0), kind, len(time))
    assert "has no speech" in pieces(samples)[0].error
    for sound in ("any", "speech-or-any", "music"):
        assert sum(piece.seconds for piece in pieces(samples, Listening(sound=sound))) == pytest.approx(6, abs=0.1)


def test_too_little_speech_is_told_the_minimum(speech):
    assert "too little speech to score. The minimum is 0.15 s" in pieces(speech(1)[:1600])[0].error


def test_a_model_of_any_sound_skips_the_pauses():
    clip, pause = synthetic_clip("angry", 0), noise(np.random.default_rng(0), "white", 3 * RATE) / 3
    found = pieces(np.concatenate([pause, clip, pause, clip]), Listening(sound="any"))
    assert [piece.start for piece in found] == pytest.approx([2.8, 5.8 + len(clip) / RATE], abs=0.1)


@pytest.mark.parametrize("seed", range(6))
def test_pieces_hold_all_the_speech_once_whatever_the_length_and_the_settings(talk, seed):
    random = np.random.default_rng(seed)
    samples, times = talk(random, turns=(4, 24)[seed % 2], longest=9)
    samples += noise(random, "white", len(samples))
    window, margin = random.uniform(1, 6), random.uniform(0, 1)
    covered = np.zeros(len(samples), int)
    for piece in pieces(samples, Listening(sound="speech", window=window, margin=margin)):
        span = slice(first := round(piece.start * RATE), first + len(piece.samples))
        assert np.array_equal(piece.samples, samples[span]) and min(window / 4, 0.9) < piece.seconds <= window + 0.03
        covered[span] += 1
    assert covered.max() == 1
    for start, end in times:
        assert covered[int((start + 0.2) * RATE) : int((end - 0.2) * RATE)].all()
    assert covered.sum() / RATE < np.diff(times).sum() + (2 * margin + 0.3) * len(times)


def test_a_long_pause_setting_keeps_pauses_and_short_ends_keep_a_clip_whole(speech):
    gap = np.zeros(round(1.5 * RATE))
    two = activity(np.concatenate([gap, speech(1), gap, speech(1), gap]))
    assert [len(stretches(two, Listening(sound="speech", pause=pause))) for pause in (0.75, 2)] == [2, 1]
    one = activity(np.concatenate([gap, speech(1), gap]))
    assert stretches(one, Listening(sound="speech", ends=1.5)) == [(0, 4)]
    np.testing.assert_allclose(stretches(one, Listening(sound="speech", ends=1)), [(1.3, 2.7)], atol=0.15)


def rttm(path, *turns):
    path.write_text("".join(f"SPEAKER {name} 1 {a} {b - a} <NA> <NA> {who} <NA> <NA>\r\n" for name, a, b, who in turns))
    return path


@pytest.mark.parametrize("seed", range(5))
def test_a_speakers_parts_hold_their_own_turns_and_nobody_elses(tmp_path, seed):
    random = np.random.default_rng(seed)
    turns = [("my call", a, a + random.integers(1, 9), random.choice(["A", "B", "C D"])) for a in range(0, 90, 4)]
    diarization = Diarization(rttm(tmp_path / "a.rttm", *turns, ("other", 0, 5, "E")))
    diarization.match(["calls/my call.wav"])
    solos = diarization.solo_spans("calls/my call.wav", 100)
    assert set(solos) == {"A", "B", "C D"}
    for time in np.arange(0.5, 100):
        speaking = {who for _, start, end, who in turns if start < time < end}
        heard = {who for who, spans in solos.items() if any(start < time < end for start, end in spans)}
        assert heard == speaking if len(speaking) == 1 else not (heard and speaking)
    assert all(one[1] <= other[0] for spans in solos.values() for one, other in itertools.pairwise(spans))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "no line that begins with SPEAKER"),
        ("SPEAKER a 1 0.5\n", "Line 1 of"),
        (";; remark\nSPEAKER a 1 0 soon <NA> <NA> A <NA> <NA>", "Line 2 of"),
        ("SPEAKER a 1 1500 900 <NA> <NA> A <NA> <NA>", "has a turn at 1500 s"),
        ("SPEAKER b 1 0 1 <NA> <NA> A <NA> <NA>\nSPEAKER c 1 0 1 <NA> <NA> A <NA> <NA>", "no turns for a.wav"),
    ],
)
def test_a_wrong_rttm_file_is_named(tmp_path, text, message):
    (tmp_path / "a.rttm").write_text(text)
    with pytest.raises(DataError, match=message):
        diarization = Diarization(tmp_path / "a.rttm")
        diarization.match(["a.wav"])
        diarization.solo_spans("a.wav", 10)
