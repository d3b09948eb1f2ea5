import librosa
import numpy as np
import pytest
import torch

from mejaj.core.errors import FeaturizerError
from mejaj.featurizers import MFCC, MelSpectrogram

SETTINGS = [
    {},
    {"n_fft": 400, "hop_length": 160, "n_mels": 80},
    {"n_fft": 512, "win_length": 401, "hop_length": 100, "n_mels": 40, "fmin": 80.0, "fmax": 7000.0, "htk": True},
    {"n_fft": 511, "hop_length": 800, "n_mels": 24},
]


@pytest.mark.parametrize("settings", SETTINGS)
def test_mel_power_equals_librosa(speech, settings):
    clip = speech(1.3)
    ours, frames = MelSpectrogram(sample_rate=16_000, **settings)(clip[None])
    theirs = librosa.feature.melspectrogram(y=clip.numpy(), sr=16_000, **settings)
    assert frames.tolist() == [theirs.shape[1]]
    np.testing.assert_allclose(ours[0], theirs, rtol=1e-3, atol=1e-7 * theirs.max())


@pytest.mark.parametrize("settings", SETTINGS)
@pytest.mark.parametrize("sample_rate", [16_000, 22_050])
def test_mfcc_equals_librosa(speech, settings, sample_rate):
    clip = speech(1.3, sample_rate)
    ours, _ = MFCC(sample_rate=sample_rate, **settings)(clip[None])
    np.testing.assert_allclose(ours[0], librosa.feature.mfcc(y=clip.numpy(), sr=sample_rate, **settings), atol=2e-3)


@pytest.mark.parametrize("top_db", [None, 30.0])
def test_decibels_are_limited_by_each_clips_own_peak(speech, batch, top_db):
    clips = [speech(1.0), 1e-3 * speech(0.6, seed=1)]
    ours, frames = MelSpectrogram(sample_rate=16_000, log=True, top_db=top_db)(*batch(clips))
    for row, count, clip in zip(ours, frames, clips, strict=True):
        theirs = librosa.power_to_db(librosa.feature.melspectrogram(y=clip.numpy(), sr=16_000), top_db=top_db)
        np.testing.assert_allclose(row[:, :count], theirs, atol=2e-3)


@pytest.mark.parametrize(
    ("trainable", "learned"),
    [(True, {"kernels", "filterbank.weights"}), ("kernels", {"kernels"}), ("mel", {"filterbank.weights"})],
)
def test_trainable_parts_start_as_the_frozen_ones_and_learn(speech, trainable, learned):
    settings = {"sample_rate": 16_000, "n_fft": 256, "hop_length": 128, "n_mels": 20}
    clip = speech(0.5)[None]
    frozen, module = MFCC(**settings), MFCC(**settings, trainable=trainable)
    assert not frozen.trainable
    assert not frozen.state_dict()
    assert set(module.mel.state_dict()) == learned
    torch.testing.assert_close(module(clip)[0], frozen(clip)[0], atol=1e-2, rtol=0)

    target = frozen(1.5 * clip)[0]
    optimizer = torch.optim.Adam(module.parameters(), lr=1e-5)
    losses = []
    for _ in range(10):
        optimizer.zero_grad()
        loss = (module(clip)[0] - target).square().mean()
        loss.backward()
        optimizer.step()
        losses.append(loss.item())
    assert losses[-1] < losses[0]
    assert all(parameter.grad.any() for parameter in module.parameters())


def test_a_mel_basis_trained_below_zero_gives_no_negative_power(speech):
    module = MelSpectrogram(sample_rate=16_000, trainable="mel")
    module.filterbank.weights.data -= 0.005
    assert module(speech(0.3)[None])[0].min() >= 0


@pytest.mark.parametrize("trainable", [False, True])
def test_gradcheck(trainable):
    module = MFCC(sample_rate=8000, n_fft=32, hop_length=16, n_mels=6, n_mfcc=4, trainable=trainable)
    waveforms = torch.randn(2, 60, dtype=torch.float64, generator=torch.manual_seed(0), requires_grad=True)
    assert torch.autograd.gradcheck(lambda samples: module(samples, torch.tensor([60, 35]))[0], waveforms)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"fmax": 9000}, "fmax is 9000 Hz, above the Nyquist frequency of 8000 Hz"),
        ({"fmin": 8000}, "fmin"),
        ({"fmin": -1}, "fmin"),
        ({"win_length": 4096}, "win_length"),
        ({"hop_length": 0}, "hop_length"),
        ({"n_mfcc": 129}, "n_mfcc"),
        ({"top_db": -3}, "top_db"),
        ({"trainable": "window"}, "trainable"),
    ],
)
def test_a_bad_setting_is_named(settings, message):
    with pytest.raises(FeaturizerError, match=message):
        MFCC(sample_rate=16_000, **settings)
