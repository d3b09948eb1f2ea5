import numpy as np
import pytest
import torch
from scipy.signal import fftconvolve
from torch.func import functional_call

from mejaj.core.errors import FeaturizerError
from mejaj.featurizers import MFCC, Concat, MorletFilter, MorletFilterbank
from mejaj.featurizers.spectral import wavelets

RATE = 16_000


def by_convolution(bank, clip):
    """The definition: convolve with each wavelet, square, average and keep every hop-th sample."""
    reach, rows = bank.framing.size, []
    times = np.arange(-reach, reach + 1)
    for centre, bandwidth in zip(bank.centres.tolist(), bank.bandwidths.tolist(), strict=True):
        deviation = RATE / (2 * np.pi * bandwidth)
        envelope = np.exp(-(times**2) / (2 * deviation**2))
        power = np.abs(fftconvolve(clip, np.exp(2j * np.pi * centre * times / RATE) * envelope / envelope.sum())) ** 2
        if bank.smooth:
            bell = np.exp(-(times**2) / ((reach / 8) ** 2 - deviation**2))
            power = fftconvolve(power, bell / bell.sum(), "same")
        rows.append(power[reach : reach + len(clip) + 1 : bank.framing.hop])
    return np.stack(rows)


@pytest.mark.parametrize("trainable", [False, True])
@pytest.mark.parametrize(
    ("options", "tolerance"),
    [
        ({}, 1e-3),
        ({"scale": "log", "fmin": 200, "cycles": 6, "n_bands": 12, "hop_length": 100}, 1e-3),
        ({"smooth": False, "n_bands": 12}, 1e-4),
        ({"smooth": False, "n_bands": 12, "hop_length": 1}, 1e-4),
    ],
)
def test_the_scalogram_equals_convolution_with_the_wavelets(speech, batch, options, tolerance, trainable):
    bank = MorletFilterbank(sample_rate=RATE, log=False, trainable=trainable, **options)
    clips = [speech(0.9), speech(0.26, seed=1)]
    for clip, ours, frames in zip(clips, *bank(*batch(clips, padding=0.5)), strict=True):
        expected = by_convolution(bank, clip.double().numpy())
        assert not ours[:, frames:].any()
        assert (np.abs(ours[:, :frames].detach().numpy() - expected).max(1) < tolerance * expected.max(1)).all()


@pytest.mark.parametrize("seed", range(20))
def test_interpolated_bands_equal_the_whole_transform_for_any_parameters(monkeypatch, batch, seed):
    generator, random = torch.Generator().manual_seed(seed), np.random.default_rng(seed)
    for name in ("_CACHED_CLIPS", "_CACHED_BANDS"):
        monkeypatch.setattr(wavelets, name, int(random.integers(1, 30_000)))
    options = {"n_fft": int(random.choice([32, 40, 400, 1024, 1100])), "hop_length": int(random.choice([1, 1, 1, 7]))}
    bank = MorletFilterbank(sample_rate=RATE, n_bands=9, smooth=False, log=False, **options)
    bank.centre_logits.data, bank.bandwidth_logits.data = 4 * torch.randn(2, 9, generator=generator)
    waveforms, lengths = batch(
        [torch.randn(size, generator=generator).double() for size in random.integers(1, 8000, 3)]
    )
    ours, _ = bank(waveforms, lengths)
    whole, _ = bank(waveforms.requires_grad_(), lengths)  # Gradients select the plain transform.
    assert ((ours - whole).abs() <= 1e-5 * whole.amax((0, 2), keepdim=True)).all()


@pytest.mark.parametrize("smooth", [True, False])
def test_a_tone_at_a_centre_gives_its_power_in_decibels(smooth):
    bank = MorletFilterbank(sample_rate=RATE, smooth=smooth)
    middle = bank(torch.cos(2 * torch.pi * bank.centres[20] * torch.arange(4000) / RATE)[None])[0][0, :, 12]
    assert middle.argmax() == 20
    assert middle[20].item() == pytest.approx(10 * np.log10(1 / 4), abs=0.01)


def test_frames_stack_with_mfccs(speech):
    both = Concat(parts=[MFCC(sample_rate=RATE, hop_length=160), MorletFilterbank(sample_rate=RATE)])
    assert both(speech(0.5)[None])[0].shape == (1, 60, 51)


def test_training_draws_a_band_to_a_tone_and_lowers_the_loss():
    bank = MorletFilterbank(sample_rate=RATE, n_bands=1, fmin=1000, fmax=1000, cycles=6, trainable=True)
    tone = torch.sin(2 * torch.pi * 1300 * torch.arange(3200) / RATE)[None]
    clips = torch.cat([tone, torch.randn(tone.shape, generator=torch.Generator().manual_seed(0))])
    optimizer, losses = torch.optim.Adam(bank.parameters(), lr=0.03), []
    for _ in range(60):
        optimizer.zero_grad()
        of_tone, of_noise = bank(clips)[0].mean((1, 2))
        (of_noise - of_tone).backward()
        optimizer.step()
        losses.append((of_noise - of_tone).item())
    assert losses[-1] < losses[0] - 10
    assert bank.centres.item() == pytest.approx(1300, abs=30)
    assert bank.bandwidths.item() < 1000 / 6 - 30


@pytest.mark.parametrize("smooth", [True, False])
def test_any_parameters_give_valid_bands(speech, smooth):
    bank = MorletFilterbank(sample_rate=RATE, n_bands=4, smooth=smooth, trainable=True)
    bank.centre_logits.data = torch.tensor([-1e6, -1e6, 1e6, 1e6])
    bank.bandwidth_logits.data = torch.tensor([-1e6, 1e6, -1e6, 1e6])
    assert bank.centres.tolist() == [0, 0, 8000, 8000]
    assert bank.bandwidths.tolist() == pytest.approx([28.135, 2000] * 2, rel=1e-4)
    scalogram, _ = bank(speech(0.2)[None])
    assert scalogram.isfinite().all()
    assert all(gradient.isfinite().all() for gradient in torch.autograd.grad(scalogram.sum(), list(bank.parameters())))


@pytest.mark.parametrize("smooth", [True, False])
def test_gradcheck(smooth):
    bank = MorletFilterbank(
        sample_rate=RATE, n_bands=6, n_fft=64, hop_length=16, smooth=smooth, trainable=True
    ).double()
    waveforms = torch.randn(2, 90, dtype=torch.float64, generator=torch.Generator().manual_seed(0), requires_grad=True)

    def scalogram(waveforms, centres, bandwidths):
        parameters = {"centre_logits": centres, "bandwidth_logits": bandwidths}
        return functional_call(bank, parameters, (waveforms, torch.tensor([90, 50])))[0]

    assert torch.autograd.gradcheck(scalogram, (waveforms, *bank.parameters()), fast_mode=True)


def test_the_filter_is_equations_13_and_14(speech):
    clip, times = speech(0.2), np.arange(-15, 15)
    kernel = np.cos(2 * np.pi * 1000 * times / RATE) * np.exp(-(times**2) / 50)
    expected = np.convolve(clip, kernel)[15:][: len(clip)]
    np.testing.assert_allclose(MorletFilter(sample_rate=RATE)(clip[None])[0][0], expected, atol=1e-5)


@pytest.mark.parametrize(("time_unit", "band"), [("samples", (0, 589)), ("seconds", (657, 1264)), ("mixed", (0, 1572))])
def test_each_reading_has_its_pass_band(time_unit, band):
    impulse = torch.eye(1, 22_050).roll(100)
    gains = torch.fft.rfft(MorletFilter(sample_rate=22_050, time_unit=time_unit)(impulse)[0][0]).abs()
    passed = (gains >= gains.max() / 2**0.5).nonzero()
    assert (passed.min().item(), passed.max().item()) == pytest.approx(band, abs=3)


@pytest.mark.parametrize(
    ("module", "options", "message"),
    [
        (MorletFilterbank, {"fmax": 9000}, "fmax is 9000 Hz, above the Nyquist frequency of 8000 Hz"),
        (MorletFilterbank, {"fmin": 500, "fmax": 400}, "fmin .* must not exceed fmax"),
        (MorletFilterbank, {"cycles": 6}, "bandwidths run from 10.0 .* raise n_fft"),
        (MorletFilterbank, {"n_fft": 401}, "n_fft must be even"),
        (MorletFilterbank, {"scale": "bark"}, "Unknown scale"),
        (MorletFilter, {"centre": 8001}, "centre is 8001 Hz, above the Nyquist"),
        (MorletFilter, {"time_unit": "second"}, "Did you mean 'seconds'"),
    ],
)
def test_bad_options_are_named(module, options, message):
    with pytest.raises(FeaturizerError, match=message):
        module(sample_rate=RATE, **options)
