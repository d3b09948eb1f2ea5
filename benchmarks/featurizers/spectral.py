"""The cases built on a short-time Fourier transform."""

from collections.abc import Callable

import numpy as np
import torch

from benchmarks.featurizers.harness import Batched, Case, Peer, relative_difference
from benchmarks.featurizers.workloads import SAMPLE_RATE
from mejaj import featurizers

PerClip = Callable[[np.ndarray], np.ndarray]
_N_MFCC = 40


def torchaudio_mfcc(device: torch.device) -> Batched:
    from torchaudio.transforms import MFCC

    like_librosa = {"n_fft": 2048, "hop_length": 512, "pad_mode": "constant", "norm": "slaney", "mel_scale": "slaney"}
    mfcc = MFCC(SAMPLE_RATE, _N_MFCC, melkwargs=like_librosa).to(device)
    return lambda waveforms, _: mfcc(waveforms)


def nnaudio_mfcc(device: torch.device) -> Batched:
    from nnAudio.features import MFCC

    mfcc = MFCC(SAMPLE_RATE, _N_MFCC, pad_mode="constant", verbose=False).to(device)
    return lambda waveforms, _: mfcc(waveforms)


def librosa_mfcc() -> PerClip:
    import librosa

    return lambda clip: librosa.feature.mfcc(y=clip, sr=SAMPLE_RATE, n_mfcc=_N_MFCC)


def librosa_nine_features(sample_rate: int = SAMPLE_RATE) -> PerClip:
    import librosa
    from librosa import feature

    def features(clip: np.ndarray) -> np.ndarray:
        contours = [
            feature.zero_crossing_rate(clip),
            feature.chroma_stft(S=np.abs(librosa.stft(clip)), sr=sample_rate),
            feature.spectral_centroid(y=clip, sr=sample_rate),
            feature.spectral_rolloff(y=clip, sr=sample_rate),
            feature.spectral_contrast(y=clip, sr=sample_rate).mean(0, keepdims=True),
            feature.spectral_flatness(y=clip),
            feature.mfcc(y=clip, sr=sample_rate),
            feature.rms(y=clip),
            feature.melspectrogram(y=clip, sr=sample_rate),
        ]
        return np.concatenate(contours).mean(1, keepdims=True)

    return features


def nine_features_difference(ours: np.ndarray, theirs: np.ndarray) -> float:
    """The worst of the nine features, each on its own scale."""
    starts = np.cumsum([1, 12, 1, 1, 1, 1, 20, 1])
    return max(map(relative_difference, np.split(ours, starts), np.split(theirs, starts)))


def opensmile_descriptors() -> PerClip:
    """The 16 contours. The package gives their deltas only in a second run, which is not charged to it."""
    import opensmile

    smile = opensmile.Smile(opensmile.FeatureSet.IS09, opensmile.FeatureLevel.LowLevelDescriptors)
    return lambda clip: smile(clip, SAMPLE_RATE)[0]


def descriptors_difference(ours: np.ndarray, theirs: np.ndarray) -> float:
    """The worst contour, each on its own scale, without the worst 1% of its frames.

    Rounding can tip the choice of a peak, which moves the pitch of the next few frames.
    """
    errors = np.quantile(np.abs(ours[: len(theirs)] - theirs), 0.99, axis=1)
    return float((errors / np.abs(theirs).max(1).clip(1e-9)).max())


CASES = [
    Case(
        "mfcc",
        lambda: featurizers.MFCC(sample_rate=SAMPLE_RATE, n_mfcc=_N_MFCC),
        [
            Peer("torchaudio", "torchaudio", torchaudio_mfcc, batched=True),
            Peer("librosa", "librosa", librosa_mfcc, target=False),
            Peer("nnAudio", "nnAudio", nnaudio_mfcc, batched=True, target=False),
        ],
        floor=1.2,
        goal=2,
    ),
    Case(
        "nine-features",
        lambda: featurizers.NineFeatures(sample_rate=SAMPLE_RATE),
        [Peer("librosa", "librosa", librosa_nine_features, tolerance=1e-3, difference=nine_features_difference)],
        floor=3,
        goal=8,
    ),
    Case(
        "is09-descriptors",
        lambda: featurizers.IS09Descriptors(sample_rate=SAMPLE_RATE),
        [Peer("openSMILE", "opensmile", opensmile_descriptors, tolerance=1e-3, difference=descriptors_difference)],
        floor=2,
        goal=5,
    ),
]
