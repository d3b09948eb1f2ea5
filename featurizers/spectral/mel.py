"""Mel spectrograms and MFCCs on nnAudio's kernels, with librosa's defaults and values."""

from typing import Literal

import torch
from nnAudio.librosa_functions import get_mel
from pydantic import NonNegativeFloat, PositiveFloat, PositiveInt
from torch import Tensor, nn

from mejaj.core.errors import FeaturizerError
from mejaj.featurizers.base import AudioFeaturizer
from mejaj.featurizers.ops.framing import Framing
from mejaj.featurizers.ops.masking import zero_padding
from mejaj.featurizers.ops.spectrum import Filterbank, TrainableFilterbank, dct_basis, decibels, power_spectrum
from mejaj.featurizers.options import require_below_nyquist, require_positive


def _fourier_kernels(n_fft: int) -> Tensor:
    """nnAudio's cosine kernels above its sine kernels, `[2 * bins, n_fft]`."""
    from nnAudio.utils import create_fourier_kernels  # It imports SciPy, which takes a second.

    sines, cosines, *_ = create_fourier_kernels(n_fft, freq_scale="no", verbose=False)
    return torch.cat([torch.from_numpy(cosines), torch.from_numpy(sines)])[:, 0]


class MelSpectrogram(AudioFeaturizer):
    """Power in mel bands, as `librosa.feature.melspectrogram`, with optionally trainable kernels.

    Frames are centred on multiples of `hop_length` with zeros beyond the clip, so a clip has
    `1 + length // hop_length` of them. The window is a periodic Hann. The bands are triangles of equal area on
    Slaney's scale (Auditory Toolbox, 1998). The output is `[B, n_mels, frames]`.

    Args:
        sample_rate: In Hz.
        n_fft: The frame's length in samples.
        hop_length: Samples between frames.
        win_length: The window's length in samples, centred in the frame; by default `n_fft`.
        n_mels: The number of bands.
        fmin: The lowest band's lower edge in Hz.
        fmax: The highest band's upper edge in Hz; by default the Nyquist frequency.
        htk: Use HTK's mel scale, `2595 log10(1 + f / 700)`.
        log: Give decibels, as `librosa.power_to_db`.
        top_db: With `log`, the range kept below each clip's own peak.
        trainable: Learn the Fourier `"kernels"`, the `"mel"` basis, or both (`True`). Kernels that are not learned
            are applied by an FFT.
    """

    window: Tensor

    def __init__(
        self,
        *,
        sample_rate: PositiveInt,
        n_fft: PositiveInt = 2048,
        hop_length: PositiveInt = 512,
        win_length: PositiveInt | None = None,
        n_mels: PositiveInt = 128,
        fmin: NonNegativeFloat = 0.0,
        fmax: PositiveFloat | None = None,
        htk: bool = False,
        log: bool = False,
        top_db: PositiveFloat | None = 80.0,
        trainable: bool | Literal["kernels", "mel"] = False,
    ) -> None:
        super().__init__(sample_rate)
        win_length = n_fft if win_length is None else win_length
        fmax = sample_rate / 2 if fmax is None else fmax
        require_positive(n_fft=n_fft, hop_length=hop_length, win_length=win_length, n_mels=n_mels, top_db=top_db)
        require_below_nyquist(sample_rate, fmax=fmax)
        if not 0 <= fmin < fmax:
            raise FeaturizerError(f"fmin must be from 0 Hz to below fmax ({fmax:g} Hz), not {fmin:g} Hz.")
        if win_length > n_fft:
            raise FeaturizerError(f"win_length ({win_length}) must not exceed n_fft ({n_fft}).")
        if trainable not in (False, True, "kernels", "mel"):
            raise FeaturizerError(f"trainable must be True, False, 'kernels' or 'mel', not {trainable!r}.")
        self.framing = Framing(n_fft, hop_length, margin=n_fft // 2)
        self.log, self.top_db = log, top_db
        self.columns = [f"mel_{band}" for band in range(n_mels)]
        spare = n_fft - win_length
        window = torch.hann_window(win_length, dtype=torch.float64).float()
        self.register_buffer("window", nn.functional.pad(window, (spare // 2, spare - spare // 2)), persistent=False)
        self.kernels = nn.Parameter(_fourier_kernels(n_fft)) if trainable in (True, "kernels") else None
        # nnAudio puts the last bin at half the rate it is given, which for an odd n_fft is not the Nyquist frequency.
        basis = torch.from_numpy(get_mel(sample_rate * (n_fft - n_fft % 2) / n_fft, n_fft, n_mels, fmin, fmax, htk=htk))
        self.filterbank = TrainableFilterbank(basis) if trainable in (True, "mel") else Filterbank(basis)

    def power(self, signal: Tensor) -> Tensor:
        """The power spectra of a block's signal, `[clips, frames, bins]`."""
        frames = self.framing.cut(signal) * self.window
        if self.kernels is None:
            return power_spectrum(frames)
        real, imaginary = (frames @ self.kernels.to(frames.dtype).T).square().chunk(2, dim=-1)
        return real + imaginary

    def compute(self, waveforms: Tensor, lengths: Tensor) -> tuple[Tensor, Tensor]:
        bands, frames = self.framing.map(lambda signal: self.filterbank(self.power(signal)).mT, waveforms, lengths)
        if self.log:
            bands = zero_padding(decibels(bands, self.top_db), frames, in_place=True)
        return bands, frames


class MFCC(AudioFeaturizer):
    """Mel-frequency cepstral coefficients, as `librosa.feature.mfcc`, with optionally trainable kernels.

    They are the first `n_mfcc` values of the orthonormal DCT-II of a `MelSpectrogram` in decibels (Davis and
    Mermelstein, 1980), which describes the other options. The output is `[B, n_mfcc, frames]`.
    """

    dct: Tensor

    def __init__(
        self,
        *,
        sample_rate: PositiveInt,
        n_mfcc: PositiveInt = 20,
        n_fft: PositiveInt = 2048,
        hop_length: PositiveInt = 512,
        win_length: PositiveInt | None = None,
        n_mels: PositiveInt = 128,
        fmin: NonNegativeFloat = 0.0,
        fmax: PositiveFloat | None = None,
        htk: bool = False,
        top_db: PositiveFloat | None = 80.0,
        trainable: bool | Literal["kernels", "mel"] = False,
    ) -> None:
        super().__init__(sample_rate)
        self.mel = MelSpectrogram(
            sample_rate=sample_rate,
            n_fft=n_fft,
            hop_length=hop_length,
            win_length=win_length,
            n_mels=n_mels,
            fmin=fmin,
            fmax=fmax,
            htk=htk,
            log=True,
            top_db=top_db,
            trainable=trainable,
        )
        if not 0 < n_mfcc <= n_mels:
            raise FeaturizerError(f"n_mfcc must be from 1 to n_mels ({n_mels}), not {n_mfcc}.")
        self.columns = [f"mfcc_{index}" for index in range(n_mfcc)]
        self.register_buffer("dct", dct_basis(n_mfcc, n_mels), persistent=False)

    def compute(self, waveforms: Tensor, lengths: Tensor) -> tuple[Tensor, Tensor]:
        bands, frames = self.mel.compute(waveforms, lengths)
        return self.dct.to(bands.dtype).expand(bands.shape[0], -1, -1).bmm(bands), frames
