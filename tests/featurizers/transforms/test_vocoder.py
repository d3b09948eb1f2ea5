import librosa
import numpy as np
import pytest
import torch

from mejaj.featurizers import PitchShift, TimeStretch
from mejaj.featurizers.transforms import vocoder

RATE = 16_000


def difference(ours, expected):
    return np.linalg.norm(ours.numpy() - expected) / np.linalg.norm(expected)


@pytest.mark.parametrize(("rate", "seconds"), [(0.8, 1), (0.8, 14), (0.3, 0.7), (1, 0.5), (1.37, 1.024), (4, 1)])
def test_time_stretch_matches_librosa(speech, rate, seconds):
    clip = speech(seconds)
    expected = librosa.effects.time_stretch(clip.double().numpy(), rate=rate)
    ours, lengths = TimeStretch(sample_rate=RATE, rate=rate)(clip[None])
    assert lengths.item() == len(expected)
    assert difference(ours[0], expected) < 1e-3


@pytest.mark.parametrize(("semitones", "seconds"), [(0.7, 1), (0.7, 9), (-3.3, 1), (12, 0.6)])
def test_pitch_shift_matches_librosa(speech, semitones, seconds):
    clip = speech(seconds)
    expected = librosa.effects.pitch_shift(clip.double().numpy(), sr=RATE, n_steps=semitones)
    assert difference(PitchShift(sample_rate=RATE, semitones=semitones)(clip[None])[0][0], expected) < 2e-3


def test_a_tone_shifted_past_the_nyquist_frequency_does_not_alias():
    tone = torch.sin(2 * torch.pi * 7000 * torch.arange(RATE, dtype=torch.float64) / RATE).float()
    assert PitchShift(sample_rate=RATE, semitones=4)(tone[None])[0][0, 4000:-4000].abs().max() < 1e-3


@pytest.mark.parametrize(
    "transform",
    [
        TimeStretch(sample_rate=RATE, rate=(0.3, 4), n_fft=256),
        PitchShift(sample_rate=RATE, semitones=(-9, 9), n_fft=256),
        PitchShift(sample_rate=RATE, semitones=3, n_fft=256),
    ],
)
def test_the_size_of_a_span_does_not_matter(speech, batch, monkeypatch, transform):
    clips = batch([speech(seconds) for seconds in (0.5, 0.2, 0.41)])
    whole, _ = transform(*clips, seeds=range(3))
    monkeypatch.setattr(vocoder, "_CACHED_SPAN", 1000)
    torch.testing.assert_close(transform(*clips, seeds=range(3))[0], whole, rtol=0, atol=1e-4)


@pytest.mark.parametrize("module", [TimeStretch, PitchShift])
def test_gradcheck(module):
    transform = module(sample_rate=RATE, n_fft=16)
    waveforms = torch.randn(2, 60, dtype=torch.float64, generator=torch.Generator().manual_seed(0), requires_grad=True)
    assert torch.autograd.gradcheck(
        lambda x: transform(x, torch.tensor([60, 41]), seeds=[0, 1])[0], waveforms, fast_mode=True
    )
