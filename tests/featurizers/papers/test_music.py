import librosa
import numpy as np
import pytest
import torch
from scipy.stats import gmean

from mejaj.core.errors import FeaturizerError
from mejaj.featurizers import MFCCGram, MIRDescriptors


def by_definition(frame, sample_rate):
    n_fft = 2 ** int(np.ceil(np.log2(len(frame))))
    magnitudes = np.abs(np.fft.rfft(frame * np.hamming(len(frame)), n_fft))
    hertz, shares = np.fft.rfftfreq(n_fft, 1 / sample_rate), magnitudes / magnitudes.sum()
    centroid = shares @ hertz
    variance, third, fourth = (shares @ (hertz - centroid) ** order for order in (2, 3, 4))
    return [
        np.sqrt(np.mean(frame**2)),
        np.sum(frame[1:] * frame[:-1] < 0) / 2 / (len(frame) / sample_rate),
        centroid,
        third / variance**1.5,
        fourth / variance**2,
        gmean(magnitudes) / magnitudes.mean(),
        -shares @ np.log(shares + 1e-12) / np.log(len(shares)),
        shares[hertz > 1500].sum(),
        hertz[np.argmax(shares.cumsum() >= 0.85)],
    ]


@pytest.mark.parametrize(("seconds", "values"), [(2.0, 90), (4.0, 45)])
def test_descriptors_equal_their_definitions(speech, seconds, values):
    clip = speech(20.5, 22_050)
    ours, frames = MIRDescriptors(sample_rate=22_050, frame=seconds)(clip[None])
    assert ours.numel() == 9 * frames.item() == values
    rows = clip[:441_000].double().view(frames.item(), -1).numpy()
    np.testing.assert_allclose(ours[0].T, [by_definition(row, 22_050) for row in rows], rtol=1e-3)


def test_sub_frames_are_averaged_and_faint_ones_give_no_spectrum(speech):
    clip = speech(4.0)
    clip[8000:16_000] *= 1e-3
    ours, _ = MIRDescriptors(sample_rate=16_000, sub_frame=0.05)(clip[None])
    for column, frame in zip(ours[0].T, clip.double().view(2, -1), strict=True):
        parts = np.array([by_definition(part, 16_000) for part in frame.unfold(0, 800, 400).numpy()])
        audible = parts[:, 0] > 0.005 * parts[:, 0].max()
        np.testing.assert_allclose(column, [*parts[:, :2].mean(0), *parts[audible, 2:].mean(0)], rtol=1e-3)


@pytest.mark.parametrize("sub_frame", [None, 0.05])
def test_a_clip_shorter_than_a_frame_keeps_its_level_and_rate(sub_frame):
    tone = torch.sin(2 * torch.pi * 440 * torch.arange(8000) / 16_000 + 0.1)
    ours, frames = MIRDescriptors(sample_rate=16_000, sub_frame=sub_frame)(tone[None])
    assert frames.tolist() == [1]
    assert ours[0, :2, 0].tolist() == pytest.approx([0.5**0.5, 440], rel=1 / 40)  # A part holds 43 or 44 crossings.


def test_silence_gives_zeros():
    assert not MIRDescriptors(sample_rate=16_000)(torch.zeros(1, 40_000))[0].any()


@pytest.mark.parametrize("sub_frame", [None, 0.004])
def test_gradcheck_of_all_but_zero_crossings_and_roll_off(sub_frame):
    module = MIRDescriptors(sample_rate=4000, frame=0.008, sub_frame=sub_frame)
    waveforms = torch.randn(1, 70, dtype=torch.float64, generator=torch.manual_seed(0), requires_grad=True)
    assert torch.autograd.gradcheck(lambda samples: module(samples)[0][:, [0, 2, 3, 4, 5, 6, 7]], waveforms)


def test_the_mfcc_gram_is_librosas_first_twenty_seconds(speech, batch):
    clips = [speech(21.0, 22_050), speech(3.0, 22_050, seed=1)]
    ours, frames = MFCCGram(sample_rate=22_050)(*batch(clips))
    assert ours.shape == (2, 120, 510)
    assert frames.tolist() == [510, 510]
    for row, clip in zip(ours, clips, strict=True):
        excerpt = librosa.util.fix_length(clip.numpy(), size=441_000)
        np.testing.assert_allclose(row, librosa.feature.mfcc(y=excerpt, n_mfcc=120, hop_length=865), atol=2e-3)


@pytest.mark.parametrize(("sample_rate", "duration"), [(8000, 20.0), (16_000, 20.0), (44_100, 20.0), (16_000, 0.7)])
def test_the_mfcc_gram_has_its_size_at_any_rate(sample_rate, duration):
    assert MFCCGram(sample_rate=sample_rate, duration=duration)(torch.ones(1, 300))[0].shape == (1, 120, 510)


@pytest.mark.parametrize(
    ("featurizer", "settings", "message"),
    [
        (MIRDescriptors, {"brightness_cutoff": 9000}, "brightness_cutoff is 9000 Hz, above the Nyquist"),
        (MIRDescriptors, {"sub_frame": 3.0}, "sub_frame"),
        (MIRDescriptors, {"frame": 1e-5}, "frame"),
        (MFCCGram, {"n_mfcc": 200}, "n_mfcc"),
        (MFCCGram, {"duration": 0}, "duration"),
    ],
)
def test_a_bad_setting_is_named(featurizer, settings, message):
    with pytest.raises(FeaturizerError, match=message):
        featurizer(sample_rate=16_000, **settings)
