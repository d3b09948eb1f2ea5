"""On synthetic speech, with simulated noise."""

import numpy as np
import pytest
import torch

from mejaj.datamodules.corpora.synthetic import synthetic_clip
from mejaj.datamodules.listening import windows as module
from mejaj.datamodules.listening.speech import sound_spans
from mejaj.datamodules.listening.windows import windows
from mejaj.featurizers.ops.resampling import resample

RATE = 16_000


def talk(random, turns=8, longest=3):
    """Utterances between pauses of digital silence, and their times."""
    parts, times = [np.zeros(RATE)], []
    for _ in range(turns):
        start = sum(map(len, parts)) / RATE
        parts += [synthetic_clip("happy", 0, take) for take in random.integers(99, size=random.integers(1, longest))]
        times.append((start, sum(map(len, parts)) / RATE))
        parts.append(np.zeros(int(random.uniform(1, 4) * RATE)))
    return np.concatenate(parts).astype(np.float32), np.array(times)


def noise(random, kind, count):
    white, time = random.standard_normal(count), np.arange(count) / RATE
    rumble = np.convolve(white, np.ones(50), "same")
    hum = sum(np.sin(2 * np.pi * 60 * harmonic * time) / harmonic for harmonic in range(1, 8)) + 0.05 * white
    chosen = {"none": white * 1e-9, "white": white, "rumble": rumble / 7, "hum": hum, "fan": white * (time > 12.3)}
    return 0.005 * chosen[kind].astype(np.float32)


@pytest.mark.parametrize("kind", ["none", "white", "rumble", "hum", "fan"])
@pytest.mark.parametrize(("gain", "rate"), [(1, 16_000), (0.02, 8000), (32_768, 44_100)])
def test_pauses_are_found_in_any_noise_at_any_volume_and_rate(kind, gain, rate):
    random = np.random.default_rng([rate, len(kind)])
    samples, times = talk(random)
    noisy = resample(torch.from_numpy(samples + noise(random, kind, len(samples))), RATE, rate).numpy() * gain
    np.testing.assert_allclose(np.array(sound_spans(noisy, rate)) / rate, times, atol=0.25)


def test_noise_and_clicks_are_no_sound_but_a_held_tone_is():
    room = noise(np.random.default_rng(0), "rumble", 10 * RATE)
    clicks = room.copy()
    clicks[::RATE] = 0.9
    assert sound_spans(room, RATE) == sound_spans(clicks, RATE) == sound_spans(room[:10], RATE) == []
    tone = room + 0.2 * np.sin(np.arange(len(room), dtype=np.float32) / 4)
    assert sound_spans(tone, RATE) == [(0, len(tone))]


@pytest.mark.parametrize("seed", range(6))
def test_windows_hold_the_right_samples_once_wherever_blocks_end(seed, monkeypatch):
    random = np.random.default_rng(seed)
    samples, times = talk(random, longest=9)
    samples += noise(random, "white", len(samples))
    monkeypatch.setattr(module, "_SECONDS_AT_ONCE", int(random.integers(4, 15)))
    window = random.uniform(1, 6)
    covered = np.zeros(len(samples), int)
    for piece in windows("talk", (samples, RATE), [], window, channels=False):
        span = slice(first := round(piece.start * RATE), first + len(piece.samples))
        assert np.array_equal(piece.samples, samples[span]) and piece.seconds <= window + 1e-3
        covered[span] += 1
    assert covered.max() == 1
    for start, end in times:
        assert covered[int((start + 0.2) * RATE) : int((end - 0.25) * RATE)].mean() > 0.97
    assert covered.sum() / RATE < np.diff(times).sum() + 0.4 * len(times)
