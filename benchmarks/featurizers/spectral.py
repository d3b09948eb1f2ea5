"""The cases built on a short-time Fourier transform."""

from collections.abc import Callable

import numpy as np
import torch

from benchmarks.featurizers.harness import Batched, Case, Peer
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
]
