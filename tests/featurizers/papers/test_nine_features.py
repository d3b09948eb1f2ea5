import librosa
import numpy as np
import pytest
import torch
from librosa import feature

from mejaj.core.errors import FeaturizerError
from mejaj.featurizers import NineFeatures
from mejaj.featurizers.ops import framing

pytestmark = pytest.mark.filterwarnings("ignore:n_fft=2048 is too large", "ignore:Trying to estimate tuning")


def assert_equals_librosa(ours, clip, sample_rate):
    """Each feature agrees to 1e-3 of its own largest value."""
    clip = clip.numpy()
    contours = {
        "zcr": feature.zero_crossing_rate(clip),
        "chroma": feature.chroma_stft(S=np.abs(librosa.stft(clip)), sr=sample_rate),
        "centroid": feature.spectral_centroid(y=clip, sr=sample_rate),
        "roll_off": feature.spectral_rolloff(y=clip, sr=sample_rate),
        "contrast": feature.spectral_contrast(y=clip, sr=sample_rate).mean(0, keepdims=True),
        "flatness": feature.spectral_flatness(y=clip),
        "mfcc": feature.mfcc(y=clip, sr=sample_rate),
        "rms": feature.rms(y=clip),
        "mel": feature.melspectrogram(y=clip, sr=sample_rate),
    }
    parts = ours[:, 0].split([len(contour) for contour in contours.values()])
    for part, (name, contour) in zip(parts, contours.items(), strict=True):
        theirs = contour.mean(1)
        np.testing.assert_allclose(part, theirs, rtol=0, atol=1e-3 * np.abs(theirs).max(), err_msg=name)


@pytest.mark.parametrize("sample_rate", [16_000, 22_050, 44_100])
def test_a_batch_equals_librosa_clip_by_clip(speech, batch, sample_rate):
    clips = [speech(seconds, sample_rate, seed) for seed, seconds in enumerate([1.5, 0.8, 0.02, 1.1])]
    module = NineFeatures(sample_rate=sample_rate)
    ours, frames = module(*batch(clips))
    assert ours.shape == (4, 166, 1)
    assert frames.tolist() == [1] * 4
    for row, clip in zip(ours, clips, strict=True):
        assert_equals_librosa(row, clip, sample_rate)


def test_tuning_is_estimated_for_each_clip_across_blocks(monkeypatch, batch):
    monkeypatch.setattr(framing, "_CACHED_BLOCK", 2048 * 8)
    time = torch.arange(22_050) / 22_050
    noise = 1e-3 * torch.randn(len(time), generator=torch.manual_seed(0))
    clips = [0.3 * torch.sin(2 * torch.pi * 440 * 2 ** (cents / 1200) * time) + noise for cents in (-35, 0, 42)]
    assert len({librosa.estimate_tuning(y=clip.numpy()) for clip in clips}) == 3
    for row, clip in zip(NineFeatures(sample_rate=22_050)(*batch(clips))[0], clips, strict=True):
        assert_equals_librosa(row, clip, 22_050)


def test_silence_and_silent_stretches_equal_librosa(speech, batch):
    clips = [torch.zeros(5000), torch.cat([speech(0.4), torch.zeros(6000)])]
    for row, clip in zip(NineFeatures(sample_rate=16_000)(*batch(clips))[0], clips, strict=True):
        assert_equals_librosa(row, clip, 16_000)


@pytest.mark.parametrize("length", [1, 511, 512, 1023, 1024, 1025, 2047, 2048, 4607])
def test_a_clips_ends_are_not_zero_crossings(length):
    assert NineFeatures(sample_rate=16_000)(torch.full((1, length), -0.1))[0][0, 0, 0] == 0


def test_the_papers_excerpt_and_clips_too_short_for_it(speech, batch):
    clips = [speech(seconds, 22_050, seed) for seed, seconds in enumerate([3.5, 1.5, 0.5, 0.61])]
    ours, _ = NineFeatures(sample_rate=22_050, offset=0.6, duration=2.5)(*batch(clips))
    excerpts = [clips[0][13_230:][:55_125], clips[1][13_230:], clips[2], clips[3]]
    for row, excerpt in zip(ours, excerpts, strict=True):
        assert_equals_librosa(row, excerpt, 22_050)


def test_polarity_changes_nothing_but_the_sign_of_zeros(speech):
    clip = speech(1.0)[None] + 1e-6
    module = NineFeatures(sample_rate=16_000)
    assert torch.equal(module(clip)[0], module(-clip)[0])


def test_gradcheck_of_all_but_zero_crossings_and_roll_off():
    module = NineFeatures(sample_rate=16_000)
    smooth = [index for index, name in enumerate(module.columns) if name not in ("zcr", "roll_off")]
    waveforms = torch.randn(1, 1500, dtype=torch.float64, generator=torch.manual_seed(0), requires_grad=True)
    assert torch.autograd.gradcheck(lambda samples: module(samples)[0][:, smooth], waveforms, fast_mode=True)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"sample_rate": 8000}, "contrast starts at 6400 Hz, above the Nyquist frequency of 4000 Hz"),
        ({"sample_rate": 16_000, "offset": -1}, "offset"),
        ({"sample_rate": 16_000, "duration": 0}, "duration"),
    ],
)
def test_a_bad_setting_is_named(settings, message):
    with pytest.raises(FeaturizerError, match=message):
        NineFeatures(**settings)
