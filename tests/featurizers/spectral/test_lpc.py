import librosa
import numpy as np
import pytest
import torch
from scipy.linalg import solve_toeplitz
from scipy.signal import get_window

from mejaj.core.errors import FeaturizerError
from mejaj.featurizers import LPC, MFCC, Concat

RATE = 16_000


def lpc(clip, **options):
    return LPC(sample_rate=RATE, **options)(torch.as_tensor(clip)[None])[0][0].double().numpy().squeeze()


def assert_near(ours, expected, share):
    np.testing.assert_allclose(ours, expected, rtol=0, atol=share * np.abs(expected).max())


@pytest.mark.parametrize("order", [1, 2, 16, 40])
@pytest.mark.parametrize("seconds", [0.01, 1.3])
def test_burg_matches_librosa(speech, order, seconds):
    clip = speech(1.3, seed=order)[-round(seconds * RATE) :]
    expected = librosa.lpc(clip.double().numpy(), order=order)
    assert_near(lpc(clip, order=order), expected, 1e-3)
    assert_near(lpc(clip.double(), order=order, regularization=1e-12), expected, 1e-5)


def test_autocorrelation_solves_the_yule_walker_equations(speech):
    clip = speech(0.5).double().numpy()
    lags = np.correlate(clip, clip, "full")[len(clip) - 1 :][:41]
    lags[0] *= 1 + 1e-10
    assert_near(lpc(clip, method="autocorrelation")[1:], solve_toeplitz(lags[:-1], -lags[1:]), 1e-7)


def test_reflections_are_the_last_coefficients_of_each_order(speech):
    clip = speech(0.5)
    expected = np.array([librosa.lpc(clip.double().numpy(), order=order)[-1] for order in range(1, 13)])
    assert_near(lpc(clip, order=12, output="reflection"), expected, 1e-3)
    assert_near(lpc(clip, order=12, output="log_area_ratios"), np.log((1 - expected) / (1 + expected)), 1e-3)


@pytest.mark.parametrize(("window", "size"), [("hann", 400), ("rectangular", 401)])
def test_frames_are_centred_and_match_librosa(speech, window, size):
    clip = speech(0.8).double().numpy()
    frames = librosa.util.frame(np.pad(clip, (size // 2, size - size // 2)), frame_length=size, hop_length=160)
    taper = get_window("hann" if window == "hann" else "boxcar", size)
    expected = np.stack([librosa.lpc(frame * taper, order=12) for frame in frames.T])
    ours = lpc(clip, order=12, hop_length=160, frame_length=size, window=window, regularization=1e-12)
    assert ours.shape == (13, 1 + len(clip) // 160)
    assert_near(ours, expected.T, 1e-4)


def test_frames_stack_with_mfccs(speech, batch):
    both = Concat(parts=[MFCC(sample_rate=RATE), LPC(sample_rate=RATE, order=12, hop_length=512)])
    features, frames = both(*batch([speech(0.64), speech(0.3)]))
    assert features.shape == (2, 33, 21)
    assert frames.tolist() == [21, 10]


@pytest.mark.parametrize("method", ["burg", "autocorrelation"])
@pytest.mark.parametrize("order", [2, 16, 40])
def test_tones_constants_and_band_limited_speech_give_stable_filters(speech, method, order):
    clips = [np.sin(2 * np.pi * hertz * np.arange(RATE) / RATE + 1) for hertz in (0, 50, 440, 4000, 7900)]
    clips += [librosa.resample(speech(1).numpy(), orig_sr=RATE, target_sr=rate) for rate in (22_050, 48_000)]
    for clip in clips:
        options = {"clip": clip.astype(np.float32), "order": order, "method": method}
        assert np.abs(np.roots(lpc(**options))).max() < 1
        assert np.abs(lpc(**options, output="reflection")).max() < 1


def test_silence_gives_the_identity_filter():
    assert lpc(torch.zeros(500), order=4).tolist() == [1, 0, 0, 0, 0]


@pytest.mark.parametrize("samples", [2, 3, 7])
def test_a_clip_shorter_than_the_order_gets_the_highest_order_it_can(samples):
    clip = np.random.default_rng(samples).standard_normal(samples)
    expected = np.pad(librosa.lpc(clip, order=samples - 1), (0, 9 - samples))
    assert_near(lpc(clip, order=8), expected, 1e-6)


@pytest.mark.parametrize("options", [{}, {"method": "autocorrelation"}, {"hop_length": 20, "frame_length": 24}])
def test_gradcheck(options):
    waveforms = torch.randn(2, 48, dtype=torch.float64, generator=torch.Generator().manual_seed(0), requires_grad=True)
    module = LPC(sample_rate=RATE, order=4, **options)
    assert torch.autograd.gradcheck(lambda x: module(x, torch.tensor([48, 35]))[0], waveforms, fast_mode=True)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"order": 0}, "order must be positive"),
        ({"method": "berg"}, "Did you mean 'burg'"),
        ({"output": "lsf"}, "Unknown output"),
        ({"hop_length": 16, "frame_length": 32}, "raise frame_length"),
        ({"regularization": 0}, "regularization must be from"),
    ],
)
def test_bad_options_are_named(options, message):
    with pytest.raises(FeaturizerError, match=message):
        LPC(sample_rate=RATE, **options)
