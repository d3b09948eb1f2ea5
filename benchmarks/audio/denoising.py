"""Measure how much `Wiener`, with its defaults, raises the signal-to-noise ratio of real speech in white noise."""

import argparse
import json
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from benchmarks.featurizers.workloads import SAMPLE_RATE, real_clips
from mejaj.featurizers import Wiener

RESULTS = Path(__file__).parents[1] / "results" / "denoising.json"
INPUT_SNRS = (0, 10, 20)


def snr(clean: Tensor, estimate: Tensor) -> float:
    return float(10 * (clean.square().sum() / (clean - estimate).square().sum()).log10())


def trimmed(clip: Tensor) -> Tensor:
    """The clip from the first to the last 20 ms within 20 dB of its loudest, so that it opens and ends on speech."""
    size = SAMPLE_RATE // 50
    powers = clip.unfold(0, size, size).square().mean(1)
    loud = (powers >= powers.max() / 100).nonzero()
    return clip[int(loud[0]) * size : (int(loud[-1]) + 1) * size]


def summary(decibels: list[float]) -> dict[str, float]:
    values = {"mean": np.mean(decibels), "5th_percentile": np.percentile(decibels, 5), "worst": min(decibels)}
    return {name: round(float(value), 2) for name, value in values.items()}


def measure(wiener: Wiener, clips: list[Tensor]) -> dict[str, dict[str, float]]:
    """The gain in decibels at each input SNR, and the SNR of what is left of a clip with no noise added."""
    generator = torch.Generator().manual_seed(0)
    results = {}
    for level in INPUT_SNRS:
        gains = []
        for clean in clips:
            noise = torch.randn(clean.shape, generator=generator)
            noisy = clean + noise * (clean.norm() / noise.norm() * 10 ** (-level / 20))
            gains.append(snr(clean, wiener(noisy[None])[0][0]) - level)
        results[f"gain_db_at_{level}_db"] = summary(gains)
    return results | {"clean_snr_db": summary([snr(clean, wiener(clean[None])[0][0]) for clean in clips])}


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.audio.denoising", description=__doc__)
    parser.add_argument("--data", type=Path, action="append", required=True, help="a corpus's folder; may be repeated")
    parser.add_argument("--clips", type=int, default=200, help="how many clips of each corpus")
    parser.add_argument("--out", type=Path, default=RESULTS)
    options = parser.parse_args()

    wiener, corpora = Wiener(sample_rate=SAMPLE_RATE), {}
    for folder in options.data:
        clips = [torch.from_numpy(clip) for clip in real_clips([folder], options.clips)]
        corpora[folder.resolve().name] = {
            "clips": len(clips),
            "whole": measure(wiener, clips),
            "trimmed": measure(wiener, [trimmed(clip) for clip in clips]),
        }
    text = json.dumps({"wiener": wiener.spec().model_dump(), "corpora": corpora}, indent=2)
    options.out.parent.mkdir(parents=True, exist_ok=True)
    options.out.write_text(text + "\n")
    print(text)


if __name__ == "__main__":
    main()
