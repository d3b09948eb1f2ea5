"""Draws every featurizer on one recording.

python -m benchmarks.pictures.gallery RECORDING docs/featurizers/gallery.png
"""

import argparse

import matplotlib.pyplot as plt
import numpy as np
import torch

from mejaj import featurizers as f
from mejaj.datamodules import Clip, decode
from mejaj.featurizers.ops.resampling import resample

RATE = {"sample_rate": 16_000}
FINE = {"n_fft": 512, "hop_length": 160, **RATE}


def panels(clip: torch.Tensor) -> dict[str, torch.Tensor]:
    """Each panel's title, with `[C, frames]` for an image or `[C]` for a line."""
    mel, noisy = f.MelSpectrogram(n_mels=64, log=True, top_db=60, **FINE), f.Noise(**RATE)(clip, seeds=[0])[0]
    noisy = clip + (noisy - clip) * clip.std() / (noisy - clip).std() / 2

    def scaled(module: f.AudioFeaturizer) -> torch.Tensor:
        values = module(clip)[0][0]
        return ((values - values.mean(1, keepdim=True)) / (values.std(1, keepdim=True) + 1e-9)).clamp(-2.5, 2.5)

    vectors = {
        "lpc": f.LPC,
        "momf": f.MoMF,
        "melp": f.MELP,
        "mewlp": f.MEWLP,
        "nine-features": f.NineFeatures,
        "is09": f.IS09Functionals,
    }
    return {
        "waveform": clip[0],
        "mel (dB)": mel(clip)[0][0],
        "morlet (dB)": f.MorletFilterbank(**RATE)(clip)[0][0],
        "with white noise, then mel": mel(noisy)[0][0],
        "with white noise, wiener, then mel": mel(*f.Wiener(**RATE)(noisy))[0][0],
        "morlet-filter, then mel": mel(*f.MorletFilter(**RATE)(clip))[0][0],
        "mfcc *": scaled(f.MFCC(n_mels=40, **FINE)),
        "lpc by frame *": scaled(f.LPC(order=16, hop_length=160, output="log_area_ratios", **RATE)),
        "is09-descriptors *": scaled(f.IS09Descriptors(**RATE)),
        "mir, 50 ms frames *": scaled(f.MIRDescriptors(frame=0.05, **RATE)),
        "mfcc-gram *": scaled(f.MFCCGram(duration=clip.shape[1] / 16_000, **RATE)),
        "whisper, 64 units *": scaled(f.WhisperEncoder(layers=[4], pooling="none"))[:64],
        "wav2vec2, 64 units *": scaled(f.Wav2Vec2Encoder(layers=[4], pooling="none"))[:64],
        "time-stretch, then mel": mel(*f.TimeStretch(**RATE)(clip, seeds=[0]))[0][0],
        "pitch-shift, then mel": mel(*f.PitchShift(**RATE)(clip, seeds=[0]))[0][0],
        **{f"{name} (one vector)": kind(**RATE)(clip)[0][0, :, 0] for name, kind in vectors.items()},
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("recording")
    parser.add_argument("out")
    options = parser.parse_args()
    samples, rate = decode(Clip(options.recording))
    drawn = panels(resample(torch.from_numpy(samples), rate, 16_000)[None])
    figure, grid = plt.subplots(-(-len(drawn) // 3), 3, figsize=(11, 12), layout="constrained")
    for axes, (title, values) in zip(grid.flat, drawn.items(), strict=False):
        axes.set_title(title, fontsize=10, loc="left")
        axes.tick_params(labelsize=7)
        if values.ndim == 2:
            axes.imshow(
                values.clamp(min=values.max() - 60),
                origin="lower",
                aspect="auto",
                cmap="magma",
                interpolation="nearest",
            )
        else:
            axes.plot(np.asarray(values), linewidth=0.7)
            axes.set_yscale("symlog" if values.abs().max() > 50 else "linear")
    figure.savefig(options.out, dpi=90)


if __name__ == "__main__":
    main()
