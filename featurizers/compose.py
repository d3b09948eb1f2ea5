"""Featurizers made of other featurizers."""

from collections.abc import Sequence
from typing import Literal

import torch
from torch import Tensor, nn

from mejaj.core.errors import FeaturizerError
from mejaj.featurizers.base import AudioFeaturizer, AudioModule, WaveformTransform
from mejaj.featurizers.ops.masking import masked_mean, masked_mean_std
from mejaj.featurizers.ops.tracing import is_traced


def _shared_rate(parts: Sequence[AudioModule]) -> int:
    if not all(isinstance(part, AudioModule) for part in parts):
        raise FeaturizerError("Only audio featurizers can be composed. Give a text encoder a member of its own.")
    rates = {part.sample_rate for part in parts}
    if len(rates) != 1:
        raise FeaturizerError(f"The parts must share one sample_rate, but have {sorted(rates)}.")
    return rates.pop()


class Chain(AudioFeaturizer):
    """Waveform transforms, in order, and then a featurizer."""

    def __init__(self, *, transforms: Sequence[WaveformTransform], featurizer: AudioFeaturizer) -> None:
        super().__init__(_shared_rate([*transforms, featurizer]))
        self.transforms = nn.ModuleList(transforms)
        self.featurizer = featurizer
        self.columns = featurizer.columns

    def compute(self, waveforms: Tensor, lengths: Tensor) -> tuple[Tensor, Tensor]:
        for transform in self.transforms:
            waveforms, lengths = transform(waveforms, lengths)
        return self.featurizer.compute(waveforms, lengths)


class Concat(AudioFeaturizer):
    """The features of several featurizers, stacked. The parts must give the same frames."""

    def __init__(self, *, parts: Sequence[AudioFeaturizer]) -> None:
        super().__init__(_shared_rate(parts))
        self.parts = nn.ModuleList(parts)
        self.columns = [column for part in parts for column in part.columns]
        if len(set(self.columns)) < len(self.columns):
            self.columns = [f"{index}_{column}" for index, part in enumerate(parts) for column in part.columns]

    def compute(self, waveforms: Tensor, lengths: Tensor) -> tuple[Tensor, Tensor]:
        features, frames = zip(*(part(waveforms, lengths) for part in self.parts), strict=True)
        counts = [part.shape[-1] for part in features]
        if not is_traced() and len(set(counts)) > 1:
            raise FeaturizerError(f"The parts give {counts} frames. Give them one hop length, or pool each of them.")
        return torch.cat(features, dim=1), frames[0]


class Pool(AudioFeaturizer):
    """One vector for each clip: the mean, or the mean and standard deviation, of another featurizer's frames.

    Args:
        featurizer: Gives `[B, C, frames]`.
        statistics: `mean` gives `[B, C, 1]`, and `mean_std` gives `[B, 2 * C, 1]`.
    """

    def __init__(self, *, featurizer: AudioFeaturizer, statistics: Literal["mean", "mean_std"] = "mean_std") -> None:
        super().__init__(_shared_rate([featurizer]))
        self.featurizer = featurizer
        self.statistics = statistics
        self.columns = [f"{column}_{name}" for name in statistics.split("_") for column in featurizer.columns]

    def compute(self, waveforms: Tensor, lengths: Tensor) -> tuple[Tensor, Tensor]:
        features, frames = self.featurizer.compute(waveforms, lengths)
        if self.statistics == "mean":
            return masked_mean(features, frames), torch.ones_like(frames)
        return torch.cat(masked_mean_std(features, frames), dim=1), torch.ones_like(frames)
