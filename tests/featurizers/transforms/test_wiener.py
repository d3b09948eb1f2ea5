import pytest
import torch
from torch.func import functional_call

from mejaj.core.errors import FeaturizerError
from mejaj.featurizers import Wiener

RATE = 16_000


def snr(clean, estimate):
    return 10 * (clean.square().sum() / (clean - estimate).square().sum()).log10()


def with_noise(clean, seed=0):
    return clean + clean.std() * torch.randn(clean.shape, generator=torch.Generator().manual_seed(seed))


@pytest.mark.parametrize("seed", range(3))
def test_it_gains_5_db_in_white_noise_without_leading_silence(speech, seed):
    clean = speech(2, seed=seed)[None]
    noisy = with_noise(clean, seed)
    assert snr(clean, Wiener(sample_rate=RATE)(noisy)[0]) - snr(clean, noisy) > 5


@pytest.mark.parametrize("seed", range(3))
def test_it_is_gentle_on_clean_speech(speech, seed):
    unbroken, wiener = speech(2, seed=seed)[None], Wiener(sample_rate=RATE)
    pause = 3e-4 * torch.randn(1, RATE // 4, generator=torch.Generator().manual_seed(seed))
    with_pause = torch.cat([unbroken[:, :RATE], pause, unbroken[:, RATE:]], dim=1)
    assert snr(with_pause, wiener(with_pause)[0]) > 30
    # With no pause at all, the weakest speech passes for noise.
    assert snr(unbroken, wiener(unbroken)[0]) > 20


def test_a_held_vowel_is_not_taken_for_noise():
    phase = 2 * torch.pi * 220 * torch.arange(RATE) / RATE
    vowel = sum(torch.sin(harmonic * phase) / harmonic for harmonic in range(1, 15))[None]
    assert snr(vowel, Wiener(sample_rate=RATE)(vowel)[0]) > 20


def test_digital_silence_does_not_hide_the_noise(speech):
    clean = speech(2)[None]
    denoised, _ = Wiener(sample_rate=RATE)(torch.nn.functional.pad(with_noise(clean), (3 * RATE, 0)))
    assert snr(clean, denoised[:, 3 * RATE :]) > 5


def test_the_volume_does_not_matter(speech):
    noisy, wiener = with_noise(speech(1)[None]), Wiener(sample_rate=RATE)
    torch.testing.assert_close(wiener(noisy / 1000)[0] * 1000, wiener(noisy)[0], rtol=0, atol=1e-4)


@pytest.mark.parametrize("samples", [1, 127, 128, 5001])
def test_a_floor_of_0_db_gives_the_clip_back(speech, samples):
    clip = speech(1)[None, -samples:]
    torch.testing.assert_close(Wiener(sample_rate=RATE, floor_db=0)(clip)[0], clip, rtol=0, atol=1e-6)


def test_training_moves_every_parameter_and_lowers_the_loss(speech):
    assert not Wiener(sample_rate=RATE).trainable
    clean = torch.stack([speech(1, seed=seed) for seed in range(2)])
    noisy, wiener = with_noise(clean), Wiener(sample_rate=RATE, trainable=True)
    before, first = [parameter.clone() for parameter in wiener.parameters()], snr(clean, wiener(noisy)[0])
    optimizer = torch.optim.Adam(wiener.parameters(), lr=0.1)
    for _ in range(10):
        optimizer.zero_grad()
        (-snr(clean, wiener(noisy)[0])).backward()
        optimizer.step()
    assert snr(clean, wiener(noisy)[0]) > first + 1
    assert all((new - old).abs().max() > 0.1 for new, old in zip(wiener.parameters(), before, strict=True))


def test_gradcheck():
    wiener = Wiener(sample_rate=RATE, n_fft=16, trainable=True).double()
    waveforms = torch.randn(2, 60, dtype=torch.float64, generator=torch.Generator().manual_seed(0), requires_grad=True)
    names, parameters = zip(*wiener.named_parameters(), strict=True)

    def denoise(waveforms, *values):
        return functional_call(wiener, dict(zip(names, values, strict=True)), (waveforms, torch.tensor([60, 41])))[0]

    assert torch.autograd.gradcheck(denoise, (waveforms, *parameters), fast_mode=True)


@pytest.mark.parametrize("options", [{"n_fft": 510}, {"floor_db": 3}, {"oversubtraction": 0}])
def test_bad_options_are_named(options):
    with pytest.raises(FeaturizerError, match=f"{next(iter(options))} must be"):
        Wiener(sample_rate=RATE, **options)
