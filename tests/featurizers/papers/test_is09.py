import shutil
from pathlib import Path

import numpy as np
import opensmile
import pytest
import torch
from opensmile import FeatureLevel

from mejaj.core.errors import FeaturizerError
from mejaj.featurizers import IS09Descriptors, IS09Functionals


def smile(clip, level, sample_rate=16_000, config=opensmile.FeatureSet.IS09):
    return opensmile.Smile(config, level)(clip.numpy(), sample_rate)[0]


def assert_rows_agree(ours, theirs):
    """Each row agrees to 5e-4 of its own largest value."""
    scales = np.abs(theirs).max(1, keepdims=True).clip(1e-6)
    np.testing.assert_allclose(ours.numpy() / scales, theirs / scales, rtol=0, atol=5e-4)


@pytest.mark.parametrize("sample_rate", [8000, 16_000, 22_050, 44_100])
def test_descriptors_and_deltas_equal_opensmile(speech, batch, sample_rate):
    clips = [speech(2.0, sample_rate), torch.cat([speech(0.7, sample_rate, seed=1), torch.zeros(2000)])]
    ours, frames = IS09Descriptors(sample_rate=sample_rate)(*batch(clips))
    for row, count, clip in zip(ours, frames, clips, strict=True):
        contours = smile(clip, FeatureLevel.LowLevelDescriptors, sample_rate)
        deltas = smile(clip, FeatureLevel.LowLevelDescriptors_Deltas, sample_rate)[:, :count]
        assert_rows_agree(row[:, :count], np.concatenate([contours, deltas]))


def test_pitch_equals_opensmile_over_many_runs_of_the_running_mean(speech):
    clip = torch.cat([speech(4.0, seed=seed) for seed in range(4)])
    theirs = smile(clip, FeatureLevel.LowLevelDescriptors)[15]
    assert (theirs > 0).sum() > 600
    np.testing.assert_allclose(IS09Descriptors(sample_rate=16_000)(clip[None])[0][0, 15], theirs, atol=1e-2)


def test_the_papers_step_and_both_measures_of_voicing_equal_opensmile(speech, tmp_path):
    configs = shutil.copytree(Path(opensmile.__file__).parent / "core" / "config", tmp_path / "config") / "is09-13"
    core = configs / "IS09_emotion_core.lld.conf.inc"
    core.write_text(core.read_text().replace("frameStep = 0.010", "frameStep = 0.015").replace("HNR = 0", "HNRdB = 1"))
    clip = speech(2.0)
    theirs = smile(clip, "lld", config=str(configs / "IS09_emotion.conf"))
    both = IS09Descriptors(sample_rate=16_000, step=0.015, voicing="both")
    assert both.columns[13:17] == ["zcr", "voicing", "hnr", "f0"]
    assert_rows_agree(both(clip[None])[0][0, :17], theirs)
    hnr, _ = IS09Descriptors(sample_rate=16_000, step=0.015, voicing="hnr")(clip[None])
    assert_rows_agree(hnr[0, :16], np.delete(theirs, 14, axis=0))


def test_functionals_equal_opensmile(speech, batch):
    clips = [speech(2.0), speech(0.9, seed=1), speech(0.05, seed=2)]
    ours, _ = IS09Functionals(sample_rate=16_000)(*batch(clips))
    assert ours.shape == (3, 384, 1)
    for row, clip in zip(ours, clips, strict=True):
        np.testing.assert_allclose(row, smile(clip, FeatureLevel.Functionals), rtol=1e-3, atol=1e-3)


def test_a_steady_voice_gets_its_pitch():
    pulses = (torch.arange(8000) % 100 == 0).float()
    module = IS09Descriptors(sample_rate=16_000)
    pitch = module(0.5 * pulses[None])[0][0, module.columns.index("f0")]
    assert pitch.median().item() == pytest.approx(160, abs=0.1)


@pytest.mark.parametrize("featurizer", [IS09Descriptors, IS09Functionals])
def test_gradcheck_of_energy_cepstrum_and_voicing(featurizer):
    module = featurizer(sample_rate=8000, voicing="both")
    stepwise = ("zcr", "f0", "position")
    smooth = [index for index, name in enumerate(module.columns) if not any(word in name for word in stepwise)]
    waveforms = torch.randn(1, 900, dtype=torch.float64, generator=torch.manual_seed(0), requires_grad=True)
    assert torch.autograd.gradcheck(lambda samples: module(samples)[0][:, smooth], waveforms, fast_mode=True)


@pytest.mark.parametrize("settings", [{"step": 0}, {"voicing": "jitter"}, {"sample_rate": 800}])
def test_a_bad_setting_is_named(settings):
    with pytest.raises(FeaturizerError, match=next(iter(settings))):
        IS09Functionals(**{"sample_rate": 16_000, **settings})
