"""The nine time-averaged features of Shakil et al. (J. Imaging 11(8):273), from one short-time Fourier transform."""

import math

import torch
from pydantic import NonNegativeFloat, PositiveFloat, PositiveInt
from torch import Tensor
from torch.nn.functional import pad

from mejaj.core.errors import FeaturizerError
from mejaj.featurizers.base import AudioFeaturizer
from mejaj.featurizers.ops.masking import masked_mean, valid
from mejaj.featurizers.ops.selection import extremes
from mejaj.featurizers.ops.spectrum import TINY, centroid_and_roll_off, dct_basis, decibels, magnitude
from mejaj.featurizers.options import require_positive
from mejaj.featurizers.spectral.chroma import ChromaFilters
from mejaj.featurizers.spectral.mel import MelSpectrogram

_N_MFCC = 20
_PITCH_CLASSES = ("c", "c_sharp", "d", "d_sharp", "e", "f", "f_sharp", "g", "g_sharp", "a", "a_sharp", "b")
_CONTRAST_EDGES_HZ = (0, 200, 400, 800, 1600, 3200, 6400)
_CONTRAST_QUANTILE = 0.02
_LEAST_NEGATIVE = -1e-10
_LEAST_MAGNITUDE = 1e-5


def _contrast_bands(bin_hz: float, bins: int) -> list[tuple[slice, int]]:
    """librosa's octave bands, each with the number of bins that are averaged for its peak and for its valley."""
    bands = []
    for low, high in zip(_CONTRAST_EDGES_HZ, (*_CONTRAST_EDGES_HZ[1:], None), strict=True):
        first = max(math.ceil(low / bin_hz) - 1, 0)
        last = bins - 1 if high is None else math.floor(high / bin_hz)
        count = max(round(_CONTRAST_QUANTILE * (last + 1 - first)), 1)
        bands.append((slice(first, bins if high is None else last), count))
    return bands


class NineFeatures(AudioFeaturizer):
    """The Bangla emotion paper's nine features, averaged over time: 166 values for each clip.

    They equal the means of librosa's functions at their defaults (frames of 2,048 samples, 512 apart), in this order:
    zero-crossing rate (1), chroma of the magnitudes at the clip's estimated tuning (12), spectral centroid in Hz (1),
    85% roll-off in Hz (1), spectral contrast in dB, averaged over its seven bands (1), flatness (1), MFCCs (20),
    RMS (1) and mel power (128). The output is `[B, 166, 1]`.

    Args:
        sample_rate: In Hz, at least 12,800, because the top contrast band starts at 6,400 Hz. The paper uses 22,050.
        offset: Seconds skipped at the start; 0.6 in the paper. A clip that would be left with less than one frame
            is read from its start.
        duration: The most seconds that are read; 2.5 in the paper. By default, all.
    """

    dct: Tensor
    averages: Tensor

    def __init__(
        self, *, sample_rate: PositiveInt, offset: NonNegativeFloat = 0.0, duration: PositiveFloat | None = None
    ) -> None:
        super().__init__(sample_rate)
        require_positive(duration=duration)
        if sample_rate < 2 * _CONTRAST_EDGES_HZ[-1]:
            raise FeaturizerError(
                f"The top band of spectral contrast starts at {_CONTRAST_EDGES_HZ[-1]} Hz, above the Nyquist frequency "
                f"of {sample_rate / 2:g} Hz. Use a sample_rate of 16000 or more."
            )
        if not offset >= 0:
            raise FeaturizerError(f"offset must be 0 s or more, not {offset}.")
        self.skipped = int(offset * sample_rate)
        self.longest = None if duration is None else max(int(duration * sample_rate), 1)
        self.mel = MelSpectrogram(sample_rate=sample_rate)
        self.framing = self.mel.framing
        n_fft = self.framing.size
        self.chroma = ChromaFilters(sample_rate, n_fft)
        self.bin_hz = sample_rate / n_fft
        self.bands = _contrast_bands(self.bin_hz, n_fft // 2 + 1)
        averages = torch.block_diag(*(torch.full((count, 1), 1 / count) for _, count in self.bands for _ in range(2)))
        self.register_buffer("averages", averages, persistent=False)
        self.register_buffer("dct", dct_basis(_N_MFCC, self.mel.size), persistent=False)
        self.columns = [
            "zcr",
            *(f"chroma_{name}" for name in _PITCH_CLASSES),
            *("centroid", "roll_off", "contrast", "flatness"),
            *(f"mfcc_{index}" for index in range(_N_MFCC)),
            "rms",
            *self.mel.columns,
        ]

    def compute(self, waveforms: Tensor, lengths: Tensor) -> tuple[Tensor, Tensor]:
        waveforms, lengths = self._excerpt(waveforms, lengths)
        frames = self.framing.count(lengths)
        width = self.framing.width(waveforms.shape[-1])
        padding = ~valid(frames, width)
        blocks = list(self.framing.blocks(waveforms, frames))
        described, spectra, peaks = [], [], []
        for block in blocks:
            power = self.mel.power(block.signal)
            spectra.append(magnitude(power))
            described.append(self._describe(block.signal, power, spectra[-1]))
            peaks.append(self.chroma.candidates(spectra[-1], padding[block.clips, block.frames], block.clips.start))
        filters = self.chroma(peaks, waveforms.shape[0]).to(waveforms.dtype)
        chromas = (filters[block.clips] @ spectrum.mT for block, spectrum in zip(blocks, spectra, strict=True))
        chroma = self.framing.join(zip(blocks, chromas, strict=True), frames, width)
        chroma = chroma / chroma.amax(1, keepdim=True).clamp(min=TINY)

        joined = self.framing.join(zip(blocks, described, strict=True), frames, width)
        means = joined.sum(-1, keepdim=True) / frames[:, None, None]
        sizes = [1, 2, 1, 1, 2 * len(self.bands), self.mel.size]
        crossings, position, flat, rms, _, mel = means.split(sizes, dim=1)
        *_, levels, bands = joined.split(sizes, dim=1)
        valleys, tops = levels[:, 0::2], levels[:, 1::2]
        contrast = masked_mean(decibels(tops) - decibels(valleys), frames).mean(1, keepdim=True)
        mfcc = self.dct.to(bands.dtype) @ masked_mean(decibels(bands), frames)
        zcr = (crossings - self._edge_crossings(waveforms, lengths, frames)) / self.framing.size
        features = [zcr, masked_mean(chroma, frames), position, contrast, flat, mfcc, rms, mel]
        return torch.cat(features, dim=1), torch.ones_like(frames)

    def _excerpt(self, waveforms: Tensor, lengths: Tensor) -> tuple[Tensor, Tensor]:
        head = waveforms[:, : self.longest]
        if self.skipped:
            skips = lengths >= self.skipped + self.framing.size
            rest = waveforms[:, self.skipped :][:, : self.longest]
            head = torch.where(skips[:, None], pad(rest, (0, head.shape[-1] - rest.shape[-1])), head)
            lengths = lengths - skips * self.skipped
        return head, lengths.clamp(max=head.shape[-1])

    def _describe(self, signal: Tensor, power: Tensor, spectrum: Tensor) -> Tensor:
        """Everything that a frame gives by itself, as `[clips, values, frames]`."""
        size, hop = self.framing.size, self.framing.hop
        negative = torch.lt(signal.detach(), _LEAST_NEGATIVE, out=torch.empty_like(signal))
        centroid, roll_off = centroid_and_roll_off(spectrum)
        values = [
            negative.diff().abs_().unfold(-1, size - 1, hop).sum(-1),
            centroid * self.bin_hz,
            roll_off * self.bin_hz,
            _flatness(spectrum),
            torch.linalg.vector_norm(self.framing.cut(signal), dim=-1) / math.sqrt(size),
        ]
        levels = extremes(spectrum, self.bands) @ self.averages.to(spectrum.dtype)
        return torch.cat([torch.stack(values, dim=-1), levels, self.mel.filterbank(power)], dim=-1).mT

    def _edge_crossings(self, waveforms: Tensor, lengths: Tensor, frames: Tensor) -> Tensor:
        """The crossings per frame that arise between a clip and the zeros around it, where librosa repeats its ends."""
        edges = torch.stack([torch.zeros_like(lengths), lengths], dim=1)
        negative = waveforms.gather(1, (edges - 1).clamp(min=0)) < _LEAST_NEGATIVE
        hop, margin = self.framing.hop, self.framing.margin
        last = torch.minimum((edges + margin - 1) // hop, frames[:, None] - 1)
        first = ((edges - margin) // hop + 1).clamp(min=0)
        return ((negative * (last + 1 - first)).sum(1).to(waveforms.dtype) / frames)[:, None, None]


def _flatness(spectrum: Tensor) -> Tensor:
    """The geometric over the arithmetic mean of the power, from 4k + 1 magnitudes."""
    floored, bins = spectrum.clamp(min=_LEAST_MAGNITUDE), spectrum.shape[-1]
    # Logarithms are the slow part, and a product of four magnitudes still fits a float32.
    first, second, third, fourth = floored[..., 1:].chunk(4, dim=-1)
    logarithms = (first * second).mul_(third).mul_(fourth).log_().sum(-1) + floored[..., 0].log()
    return (logarithms * (2 / bins)).exp() * bins / torch.linalg.vector_norm(floored, dim=-1).square()
