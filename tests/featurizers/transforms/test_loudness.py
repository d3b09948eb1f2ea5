import numpy as np
import pyloudnorm
import pytest
import torch

from mejaj.core.errors import FeaturizerError
from mejaj.featurizers import Loudness


@pytest.mark.parametrize("rate", [8000, 11_025, 16_000, 44_100])
def test_it_matches_pyloudnorm_under_padding(speech, batch, rate):
    loud = speech(1.27, rate)
    # The quiet part falls to the relative gate, and the silence to the absolute one.
    clips = [torch.cat([loud, 0.03 * loud, 0 * loud]), loud, 0.05 * speech(0.43, rate, seed=1)]
    meter, loudness = pyloudnorm.Meter(rate), Loudness(sample_rate=rate, lufs=-19)
    expected = [meter.integrated_loudness(clip.double().numpy()) for clip in clips]
    np.testing.assert_allclose(loudness.measure(*batch(clips, padding=0.9)), expected, rtol=0, atol=1e-3)
    for ours, clip, level in zip(loudness(*batch(clips, padding=0.9))[0], clips, expected, strict=True):
        np.testing.assert_allclose(ours[: len(clip)], pyloudnorm.normalize.loudness(clip.numpy(), level, -19), 2e-4)


@pytest.mark.parametrize("seconds", [0.1, 2])
def test_a_full_scale_tone_at_997_hz_reads_minus_3_lufs_even_under_one_block(seconds):
    tone = torch.sin(2 * torch.pi * 997 * torch.arange(int(seconds * 48_000)) / 48_000)
    assert Loudness(sample_rate=48_000).measure(tone[None]).item() == pytest.approx(-3.01, abs=0.1)


def test_a_clip_below_the_absolute_gate_is_left_as_it_is(speech):
    clips, loudness = torch.stack([torch.zeros(8000), 1e-4 * speech(0.5)]), Loudness(sample_rate=16_000)
    assert loudness.measure(clips).tolist() == [-np.inf, -np.inf]
    assert torch.equal(loudness(clips)[0], clips)


def test_gradcheck(speech):
    loudness = Loudness(sample_rate=4000)
    waveforms = speech(0.6, 4000)[None].double().requires_grad_()
    assert torch.autograd.gradcheck(lambda x: loudness(x)[0], waveforms, fast_mode=True)


@pytest.mark.parametrize(
    ("options", "message"), [({"sample_rate": 16_000, "lufs": 19}, "lufs must be"), ({"sample_rate": 2000}, "Nyquist")]
)
def test_bad_options_are_named(options, message):
    with pytest.raises(FeaturizerError, match=message):
        Loudness(**options)
