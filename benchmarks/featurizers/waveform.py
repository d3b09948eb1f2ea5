"""The cases that work on the waveform: linear prediction, the phase vocoder and the Morlet scalogram."""

import math
import multiprocessing
import os
from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
import torch
from torch import Tensor

from benchmarks.featurizers.harness import Batched, Case, Peer
from benchmarks.featurizers.workloads import SAMPLE_RATE, WORKLOADS
from mejaj import featurizers

PerClip = Callable[[np.ndarray], np.ndarray]
_SHORT = ("clips", "1 s")
_ORDER = 40
_RATE, _SEMITONES, _VOCODER_FFT = 0.8, 0.7, 2048
# The peers know only constant-Q wavelets, and ssqueezepy cuts them off at the Nyquist frequency.
_CENTRES, _CYCLES = np.geomspace(200, 4500, 40), 6
_DEVIATIONS = _CYCLES * SAMPLE_RATE / (2 * np.pi * _CENTRES)
_HOP, _MORLET_FFT = 160, 1024
_SEGMENT, _MARGIN = 18_000, 520


def root_mean_square_difference(ours: np.ndarray, theirs: np.ndarray) -> float:
    """The size of the difference between two waveforms, as a share of the peer's."""
    return float(np.linalg.norm(ours - theirs) / np.linalg.norm(theirs))


def librosa_lpc(dtype: type) -> PerClip:
    import librosa

    return lambda clip: librosa.lpc(clip.astype(dtype, copy=False), order=_ORDER)


def diffsptk_lpc(device: torch.device) -> Batched:
    import diffsptk

    # Its layers are built for one length, and its first output is the gain in place of the leading 1.
    layers: dict[int, torch.nn.Module] = {}

    def lpc(waveforms: Tensor, _: Tensor) -> Tensor:
        samples = waveforms.shape[1]
        if samples not in layers:
            layers[samples] = diffsptk.LPC(samples, _ORDER, eps=0).to(device)
        return torch.nn.functional.pad(layers[samples](waveforms)[:, 1:], (1, 0), value=1.0)

    return lpc


def librosa_stretch(dtype: type) -> PerClip:
    import librosa

    return lambda clip: librosa.effects.time_stretch(clip.astype(dtype, copy=False), rate=_RATE)


def librosa_pitch(dtype: type) -> PerClip:
    import librosa

    return lambda clip: librosa.effects.pitch_shift(clip.astype(dtype, copy=False), sr=SAMPLE_RATE, n_steps=_SEMITONES)


def torchaudio_stretch(device: torch.device) -> Batched:
    from torchaudio import transforms

    hop = _VOCODER_FFT // 4
    forward = transforms.Spectrogram(_VOCODER_FFT, hop_length=hop, power=None, pad_mode="constant").to(device)
    vocoder = transforms.TimeStretch(hop, _VOCODER_FFT // 2 + 1, _RATE).to(device)
    inverse = transforms.InverseSpectrogram(_VOCODER_FFT, hop_length=hop).to(device)
    return lambda waveforms, _: inverse(vocoder(forward(waveforms)), round(waveforms.shape[1] / _RATE))


def torchaudio_pitch(device: torch.device) -> Batched:
    from torchaudio.functional import phase_vocoder
    from torchaudio.transforms import Resample

    # torchaudio's own PitchShift builds a resampling kernel for the whole reduced ratio. Its parts are fastest at
    # 25/24, which is 0.707 semitones, so the waveforms drift apart.
    resample = Resample(25, 24).to(device)
    window = torch.hann_window(_VOCODER_FFT, device=device)
    advance = torch.linspace(0, math.pi * _VOCODER_FFT / 4, _VOCODER_FFT // 2 + 1, device=device)[:, None]

    def shift(waveforms: Tensor, _: Tensor) -> Tensor:
        samples = waveforms.shape[1]
        spectra = torch.stft(waveforms, _VOCODER_FFT, window=window, pad_mode="constant", return_complex=True)
        spectra = phase_vocoder(spectra, 24 / 25, advance)
        return resample(torch.istft(spectra, _VOCODER_FFT, window=window, length=samples * 25 // 24 + 1))[:, :samples]

    return shift


def _bells() -> np.ndarray:
    """The weights `[bands, samples]` that smooth each band's power, over a whole number of hops."""
    reach = (math.ceil(_MARGIN / _HOP) - 1) * _HOP
    bells = np.exp(-(np.arange(-reach, reach) ** 2) / ((_MORLET_FFT / 8) ** 2 - _DEVIATIONS[:, None] ** 2))
    return (bells / bells.sum(1, keepdims=True)).astype(np.float32)


def _scalogram(transform: PerClip, smooth: bool) -> PerClip:
    """A scalogram from a peer's wavelet transform of one segment.

    Segments of one length let a peer keep its wavelets, and a long file fit in memory; both make it faster.
    """
    step = _SEGMENT - 2 * _MARGIN
    bells = _bells().reshape(len(_CENTRES), -1, _HOP).transpose(0, 2, 1)
    reach = bells.shape[2] // 2

    def of_segment(segment: np.ndarray) -> np.ndarray:
        power = np.abs(transform(segment))
        power *= power
        if not smooth:
            return power[:, _MARGIN:-_MARGIN]
        spare = _MARGIN - reach * _HOP
        sums = power[:, spare:-spare].reshape(len(power), -1, _HOP) @ bells
        return sum(sums[:, part : part + step // _HOP, part] for part in range(2 * reach))

    def scalogram(clip: np.ndarray) -> np.ndarray:
        padded = np.pad(clip, (_MARGIN, _SEGMENT))
        pieces = [of_segment(padded[start : start + _SEGMENT]) for start in range(0, len(clip) + 1, step)]
        return np.concatenate(pieces, axis=1)[:, : 1 + len(clip) // (_HOP if smooth else 1)]

    return scalogram


def ssqueezepy_scalogram(smooth: bool) -> PerClip:
    if multiprocessing.parent_process():
        os.environ["SSQ_PARALLEL"] = "0"  # Each worker has one core.
    from ssqueezepy import Wavelet, cwt

    wavelet = Wavelet(("morlet", {"mu": _CYCLES, "dtype": "float32"}), N=_SEGMENT)
    scales = _DEVIATIONS[::-1].astype(np.float32)
    gain = np.float32(math.sqrt(2) * math.pi**0.25)
    return _scalogram(lambda x: cwt(x / gain, wavelet, scales, padtype=None, nan_checks=False)[0][::-1], smooth)


def ptwt_scalogram(smooth: bool, device: torch.device) -> Batched:
    import ptwt

    wavelet = f"cmor2.0-{_CYCLES / (2 * math.pi):.8f}"
    gains = torch.tensor(1 / _DEVIATIONS, dtype=torch.float32, device=device)[:, None]
    bells = torch.tensor(_bells(), device=device)[:, None]

    def scalogram(waveforms: Tensor, _: Tensor) -> Tensor:
        reach = bells.shape[2] // 2
        padded = torch.nn.functional.pad(waveforms, (reach, reach) if smooth else (0, 1))
        power = ptwt.cwt(padded, _DEVIATIONS, wavelet)[0].abs().square().float().transpose(0, 1) * gains
        return torch.nn.functional.conv1d(power, bells, stride=_HOP, groups=len(bells)) if smooth else power

    return scalogram


def _librosa_peers(
    build: Callable[[type], PerClip], tolerance: float, compared: Sequence[str] = WORKLOADS, **options: object
) -> list[Peer]:
    """In float32 librosa's own rounding outweighs any difference, so float64 is compared and float32 is the rival."""
    exact = partial(build, np.float64)
    return [
        Peer("librosa", "librosa", partial(build, np.float32), tolerance=None, **options),
        Peer("librosa float64", "librosa", exact, tolerance=tolerance, target=False, workloads=compared, **options),
    ]


def _vocoder_case(name: str, module: Callable[[], torch.nn.Module], librosa: Callable, torchaudio: Callable) -> Case:
    waveforms = {"difference": root_mean_square_difference}
    batched = Peer("torchaudio", "torchaudio", torchaudio, batched=True, tolerance=None, target=False, **waveforms)
    return Case(name, module, [*_librosa_peers(librosa, 1e-2, **waveforms), batched], floor=1.2, goal=3)


def _scalogram_case(name: str, smooth: bool) -> Case:
    module = partial(
        featurizers.MorletFilterbank,
        sample_rate=SAMPLE_RATE,
        n_bands=len(_CENTRES),
        fmin=_CENTRES[0],
        fmax=_CENTRES[-1],
        scale="log",
        cycles=_CYCLES,
        hop_length=_HOP if smooth else 1,
        n_fft=_MORLET_FFT,
        smooth=smooth,
        log=False,
    )
    timed = WORKLOADS if smooth else _SHORT  # At every sample, ten minutes are 1.5 GB for each contender.
    peers = [
        Peer("ssqueezepy", "ssqueezepy", partial(ssqueezepy_scalogram, smooth), tolerance=1e-3, workloads=timed),
        # ptwt differences a tabulated integral of the wavelet, which only approximates it.
        Peer("ptwt", "ptwt", partial(ptwt_scalogram, smooth), batched=True, tolerance=None, workloads=("1 s",)),
    ]
    return Case(name, module, peers, floor=2, goal=4)


CASES = [
    Case(
        "lpc",
        lambda: featurizers.LPC(sample_rate=SAMPLE_RATE, order=_ORDER),
        [
            *_librosa_peers(librosa_lpc, 1e-3, _SHORT),
            # It has only the autocorrelation method.
            Peer("diffsptk", "diffsptk", diffsptk_lpc, batched=True, tolerance=None, target=False),
        ],
        floor=3,
        goal=6,
    ),
    _vocoder_case(
        "time-stretch",
        lambda: featurizers.TimeStretch(sample_rate=SAMPLE_RATE, rate=_RATE, n_fft=_VOCODER_FFT),
        librosa_stretch,
        torchaudio_stretch,
    ),
    _vocoder_case(
        "pitch-shift",
        lambda: featurizers.PitchShift(sample_rate=SAMPLE_RATE, semitones=_SEMITONES, n_fft=_VOCODER_FFT),
        librosa_pitch,
        torchaudio_pitch,
    ),
    _scalogram_case("morlet", smooth=True),
    _scalogram_case("morlet-every-sample", smooth=False),
]
