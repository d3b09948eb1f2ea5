import numpy as np
import pytest
import torch
from scipy import stats

from mejaj.core.errors import FeaturizerError
from mejaj.featurizers import Gain, Noise, PitchShift, Polarity, Shift, TimeStretch

RATE = 16_000
RANDOM = [
    Polarity(sample_rate=RATE, probability=0.5),
    Gain(sample_rate=RATE),
    Noise(sample_rate=RATE, snr_db=(0, 20)),
    Shift(sample_rate=RATE),
    TimeStretch(sample_rate=RATE, rate=(0.5, 2)),
    PitchShift(sample_rate=RATE, semitones=(-6, 6)),
]


@pytest.mark.parametrize("transform", RANDOM, ids=lambda transform: type(transform).__name__)
def test_a_copy_depends_on_its_seed_and_not_on_its_batch(speech, batch, transform):
    clips = [speech(0.3 + 0.2 * seed, seed=seed) for seed in range(4)]
    copies, lengths = transform(*batch(clips, padding=0.5), seeds=range(4))
    for seed, clip in enumerate(clips):
        alone, _ = transform(clip[None], seeds=[seed])
        torch.testing.assert_close(copies[seed, : lengths[seed]], alone[0], rtol=0, atol=1e-4)
    assert len(transform(clips[0].expand(8, -1), seeds=range(8))[0].unique(dim=0)) > 1


def test_without_seeds_torchs_generator_decides():
    gain, copies = Gain(sample_rate=RATE), []
    for seed in (0, 0, 1):
        torch.manual_seed(seed)
        copies.append(gain(torch.ones(1, 1))[0].item())
    assert copies[0] == copies[1] != copies[2]


def test_gains_are_uniform_and_independent_of_the_polarity_under_one_seed():
    ones, seeds = torch.ones(1000, 1), range(1000)
    gains = Gain(sample_rate=RATE)(ones, seeds=seeds)[0][:, 0]
    signs = Polarity(sample_rate=RATE, probability=0.25)(ones, seeds=seeds)[0][:, 0]
    assert stats.kstest(gains, stats.uniform(2, 2).cdf).pvalue > 0.01
    assert (signs == -1).float().mean().item() == pytest.approx(0.25, abs=0.04)
    assert abs(np.corrcoef(gains, signs)[0, 1]) < 0.1


def test_fixed_settings_give_exact_results(speech):
    clip = speech(0.1)[None]
    assert torch.equal(Polarity(sample_rate=RATE)(clip)[0], -clip)
    assert torch.equal(Gain(sample_rate=RATE, factor=(3, 3))(clip)[0], 3 * clip)
    for samples in (-5000, -1, 0, 700):
        assert torch.equal(Shift(sample_rate=RATE, samples=samples)(clip)[0], clip.roll(samples))


def test_a_shift_reaches_both_ends_of_its_range():
    shifted, _ = Shift(sample_rate=RATE, samples=(-1, 1))(torch.eye(5)[2].expand(50, -1), seeds=range(50))
    assert set(shifted.argmax(1).tolist()) == {1, 2, 3}


def test_noise_is_white_gaussian_and_at_the_papers_level(speech):
    clip = speech(2).double()
    first, second = (Noise(sample_rate=RATE)(clip.expand(2, -1), seeds=[0, 1])[0] - clip) / (0.005 * clip.std())
    assert stats.kstest(first, "norm").pvalue > 0.01
    correlations = np.corrcoef([first, second, first.roll(1), first.roll(2), first.roll(64)])
    np.testing.assert_allclose(correlations, np.eye(5), atol=0.025)


@pytest.mark.parametrize(
    ("module", "options"),
    [
        (Polarity, {"probability": 2}),
        (Gain, {"factor": (4, 2)}),
        (Gain, {"factor": -1}),
        (Noise, {"snr_db": float("nan")}),
        (Shift, {"samples": (1, 2, 3)}),
        (TimeStretch, {"rate": 0}),
        (TimeStretch, {"n_fft": 1022}),
        (PitchShift, {"semitones": (0, 100)}),
    ],
)
def test_bad_options_are_named(module, options):
    with pytest.raises(FeaturizerError, match=f"{next(iter(options))} must be"):
        module(sample_rate=RATE, **options)
