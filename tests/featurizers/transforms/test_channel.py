import numpy as np
import pytest
import torch
from scipy.signal import welch

from mejaj.featurizers import Crop, PinkNoise, Reverb, Telephone

RATE = 16_000


def tone(hertz, seconds=1.0):
    return torch.sin(2 * torch.pi * hertz * torch.arange(int(seconds * RATE)) / RATE)[None] * 0.3


def decibels(signal, noise):
    return float(10 * torch.log10(signal.square().mean() / noise.square().mean()))


def test_a_telephone_keeps_the_voice_band_at_mu_laws_precision_and_drops_the_rest():
    line = Telephone(sample_rate=RATE, peak_db=-3)
    assert 35 < decibels(tone(997), (line(tone(997), seeds=[0])[0] - tone(997))[:, 500:-500]) < 41
    assert decibels(tone(6000), line(tone(6000), seeds=[0])[0][:, 500:-500]) > 50


def test_an_echo_has_the_asked_energy_and_decay():
    click = torch.zeros(1, RATE).index_fill(1, torch.tensor([0]), 1)
    echo = Reverb(sample_rate=RATE, seconds=0.5, direct_db=6)(click, seeds=[1])[0] - click
    assert float(echo.square().sum()) == pytest.approx(10**-0.6, rel=1e-3)
    assert decibels(echo[:, :800], echo[:, 4000:4800]) == pytest.approx(30, abs=1.5)


def test_pink_noise_falls_three_decibels_an_octave():
    clean = tone(440, 10)
    noise = PinkNoise(sample_rate=RATE, snr_db=10)(clean, seeds=[2])[0] - clean
    assert decibels(clean, noise) == pytest.approx(10, abs=0.5)
    hertz, power = welch(noise[0], RATE, nperseg=1024)
    band = (hertz > 60) & (hertz < 4000)
    assert np.polyfit(np.log2(hertz[band]), 10 * np.log10(power[band]), 1)[0] == pytest.approx(-3, abs=0.5)


def test_a_crop_is_one_stretch_inside_the_clip():
    ramps, lengths = torch.arange(2.0 * RATE).repeat(20, 1), torch.arange(1, 21) * RATE // 10
    cut, kept = Crop(sample_rate=RATE, seconds=1)(ramps, lengths, seeds=range(20))
    assert kept.tolist() == lengths.clamp(max=RATE).tolist() and len(cut[:, 0].unique()) > 5
    for row, count, length in zip(cut, kept, lengths, strict=True):
        assert (row[:count].diff() == 1).all() and row[count - 1] < length
