"""The features of the INTERSPEECH 2009 Emotion Challenge (Schuller et al.), as openSMILE computes them."""

import math
from typing import Literal

import numpy as np
import torch
from pydantic import PositiveFloat, PositiveInt
from torch import Tensor
from torch.nn.functional import pad

from mejaj.core.errors import FeaturizerError
from mejaj.featurizers.base import AudioFeaturizer
from mejaj.featurizers.ops.framing import Framing
from mejaj.featurizers.ops.masking import zero_padding
from mejaj.featurizers.ops.spectrum import Filterbank, dct_basis, magnitude, power_spectrum
from mejaj.featurizers.options import require_choice, require_positive
from mejaj.featurizers.papers.functionals import FUNCTIONALS, functionals
from mejaj.featurizers.spectral.pitch import harmonics_to_noise, pitch_lag, smooth_pitch, voicing_probability

_FRAME_SECONDS = 0.025
_PRE_EMPHASIS = 0.97
_BANDS, _HIGHEST_BAND_HZ, _N_MFCC, _LIFTER = 26, 8000, 12, 22
_FULL_SCALE = 32767
_HIGHEST_PITCH_HZ = 500
_VOICED = 0.55
_UNREAD_FRAMES = 3
_VOICING_COLUMNS = {"probability": ["voicing"], "hnr": ["hnr"], "both": ["voicing", "hnr"]}


def _samples(seconds: float, sample_rate: int) -> int:
    """Halves round up, and the division by the sampling period decides what is a half, as in openSMILE."""
    return max(math.floor(seconds / (1 / sample_rate) + 0.5), 1)


def _htk_filters(sample_rate: float, n_fft: int) -> Tensor:
    """Triangles of height 1 that are straight on the mel scale (HTK Book, section 5.4), `[bands, bins]`."""
    mels = torch.log1p(torch.arange(n_fft // 2 + 1, dtype=torch.float64) * (sample_rate / n_fft / 700))
    spacing = math.log1p(min(_HIGHEST_BAND_HZ, sample_rate / 2) / 700) / (_BANDS + 1)
    return (1 - (mels / spacing - torch.arange(1, _BANDS + 1)[:, None]).abs()).clamp(min=0).float()


def _even_transform(spectrum: Tensor) -> Tensor:
    """The first half of the inverse FFT of a real spectrum, unscaled, since only its ratios are used."""
    return torch.fft.irfft(spectrum, norm="forward")[..., : spectrum.shape[-1] - 1]


def _held(contours: Tensor, frames: Tensor, before: int, after: int) -> Tensor:
    """The contours, widened by repeating each clip's own first and last frame."""
    places = torch.arange(-before, contours.shape[-1] + after, device=frames.device).clamp(min=0)
    places = torch.minimum(places, frames[:, None] - 1)
    return contours.gather(-1, places[:, None].expand(-1, contours.shape[1], -1))


class IS09Descriptors(AudioFeaturizer):
    """openSMILE's IS09 frame descriptors: RMS, 12 MFCCs, zero crossings, voicing and pitch, with their deltas.

    Frames are 25 ms long and start at the first sample. The 16 contours are averaged over three frames, and their
    deltas are regressions over five. As in openSMILE, that smoothing adds one frame at the end. The output is
    `[B, 32, frames]`, or `[B, 34, frames]` with both measures of voicing. Pitch is in Hz, and zero where unvoiced.

    Args:
        sample_rate: In Hz.
        step: Seconds between frames. The BFI paper gives 0.015.
        voicing: The `"probability"` of voicing, as in IS09; the harmonics-to-noise ratio in dB (`"hnr"`), which the
            BFI paper names; or `"both"`.
    """

    window: Tensor
    dct: Tensor

    def __init__(
        self,
        *,
        sample_rate: PositiveInt,
        step: PositiveFloat = 0.01,
        voicing: Literal["probability", "hnr", "both"] = "probability",
    ) -> None:
        super().__init__(sample_rate)
        require_positive(step=step)
        require_choice("voicing", voicing, *_VOICING_COLUMNS)
        if sample_rate < 4 * _HIGHEST_PITCH_HZ:
            raise FeaturizerError(f"Pitch needs a sample_rate of at least {4 * _HIGHEST_PITCH_HZ}, not {sample_rate}.")
        size = _samples(_FRAME_SECONDS, sample_rate)
        self.framing = Framing(size, _samples(step, sample_rate))
        self.n_fft = 1 << (size - 1).bit_length()
        # openSMILE derives the sampling period from the frame's nominal length, in float32. At 16 kHz that rounding
        # makes the shortest lag 31 samples instead of 32.
        self.period = float(np.float32(_FRAME_SECONDS * self.n_fft / size)) / self.n_fft
        self.shortest_lag = int(1 / (_HIGHEST_PITCH_HZ * self.period))
        self.measures = _VOICING_COLUMNS[voicing]
        names = ["rms", *(f"mfcc_{index + 1}" for index in range(_N_MFCC)), "zcr", *self.measures, "f0"]
        self.columns = [*names, *(f"{name}_delta" for name in names)]
        window = torch.hamming_window(size, periodic=False, dtype=torch.float64).float()
        self.register_buffer("window", pad(window, (0, self.n_fft - size)), persistent=False)
        self.filterbank = Filterbank(_htk_filters(1 / self.period, self.n_fft) * _FULL_SCALE)
        lifter = 1 + _LIFTER / 2 * torch.sin(torch.arange(1, _N_MFCC + 1) * (math.pi / _LIFTER))
        self.register_buffer("dct", dct_basis(_N_MFCC + 1, _BANDS)[1:].T * lifter, persistent=False)

    def compute(self, waveforms: Tensor, lengths: Tensor) -> tuple[Tensor, Tensor]:
        raw, frames = self.framing.map(self._describe, waveforms, lengths)
        raw[:, -1] = smooth_pitch(raw[:, -1].detach())
        held = _held(raw, frames, 1, 2)
        smooth, frames = (held[..., :-2] + held[..., 1:-1] + held[..., 2:]) / 3, frames + 1
        held = _held(smooth, frames, 2, 2)
        deltas = (held[..., 3:-1] - held[..., 1:-3]).add_(held[..., 4:] - held[..., :-4], alpha=2).div_(10)
        return zero_padding(torch.cat([smooth, deltas], dim=1), frames, in_place=True), frames

    def _describe(self, signal: Tensor) -> Tensor:
        """The contours before any smoothing, `[clips, contours, frames]`."""
        frames = self._windowed(signal)
        power = power_spectrum(frames)
        rms = torch.linalg.vector_norm(frames, dim=-1) / math.sqrt(self.framing.size)
        del frames  # Its memory is still in the cache for the next step to use.
        mfcc = self.filterbank(magnitude(power)).clamp(min=1).log() @ self.dct.to(power.dtype)
        autocorrelation = _even_transform(power).abs()
        voicing = voicing_probability(autocorrelation, self.shortest_lag)
        lag = pitch_lag(_even_transform(power.detach().log1p()), self.shortest_lag)
        pitch = torch.where((lag > 0) & (voicing >= _VOICED), 1 / (lag * self.period), 0)
        measures = [harmonics_to_noise(autocorrelation, lag) if name == "hnr" else voicing for name in self.measures]
        rest = torch.stack([self._crossing_rate(signal.detach()), *measures, pitch], dim=1)
        return torch.cat([rms[:, None], mfcc.mT, rest], dim=1)

    def _windowed(self, signal: Tensor) -> Tensor:
        """Pre-emphasised, windowed frames, with zeros up to the FFT's size."""
        size, hop = self.framing.size, self.framing.hop
        longer = pad(signal, (1, self.n_fft - size))
        frames = longer[:, 1:].sub(longer[:, :-1], alpha=_PRE_EMPHASIS).unfold(-1, self.n_fft, hop) * self.window
        # Pre-emphasis starts again in each frame, with the first sample as its own predecessor.
        frames[..., 0] = self.framing.cut(signal)[..., 0] * ((1 - _PRE_EMPHASIS) * self.window[0])
        return frames

    def _crossing_rate(self, signal: Tensor) -> Tensor:
        """Sign changes per sample. A zero counts unless its neighbours share a sign, and the last pair is not read."""
        signs = signal.sign()
        before, at, after = signs[:, :-2], signs[:, 1:-1], signs[:, 2:]
        crossings = (before * after).le_(0).mul_(at.clone().eq_(0)).add_((before * at).lt_(0))
        return crossings.unfold(-1, self.framing.size - 2, self.framing.hop).sum(-1) / self.framing.size


class IS09Functionals(AudioFeaturizer):
    """openSMILE's 384 IS09 features: twelve statistics of each frame descriptor over the clip.

    The statistics are the maximum, minimum and range; the positions of the maximum and minimum, in frames; the mean;
    the slope, offset and mean squared error of a straight line; and the standard deviation, skewness and kurtosis.
    Like the `opensmile` package, they leave out the last three frames, whose deltas reach past the clip. The output
    is `[B, 384, 1]` in openSMILE's order. `IS09Descriptors` describes the options.
    """

    needs_float64 = True

    def __init__(
        self,
        *,
        sample_rate: PositiveInt,
        step: PositiveFloat = 0.01,
        voicing: Literal["probability", "hnr", "both"] = "probability",
    ) -> None:
        super().__init__(sample_rate)
        self.descriptors = IS09Descriptors(sample_rate=sample_rate, step=step, voicing=voicing)
        self.columns = [f"{column}_{name}" for column in self.descriptors.columns for name in FUNCTIONALS]

    def compute(self, waveforms: Tensor, lengths: Tensor) -> tuple[Tensor, Tensor]:
        contours, frames = self.descriptors.compute(waveforms, lengths)
        read = (frames - _UNREAD_FRAMES).clamp(min=1)
        return functionals(zero_padding(contours, read), read).flatten(1)[..., None], torch.ones_like(frames)
