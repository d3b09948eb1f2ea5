"""Featurizers that read different layers of one frozen encoder, served by encoding each clip once."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from mejaj.core.components.registry import resolve
from mejaj.core.components.specs import Spec
from mejaj.datamodules.features.inputs import feature_key
from mejaj.datamodules.features.sets import FeatureSet
from mejaj.featurizers.base import AudioFeaturizer
from mejaj.featurizers.compose import Chain, Concat
from mejaj.featurizers.pretrained.encoder import SpeechEncoder
from mejaj.featurizers.pretrained.text import Featurizer

_READ = ("layers", "taps")


def _encoders(spec: Spec) -> list[dict[str, Any]]:
    """The options of each frozen speech encoder whose output is among a featurizer's."""
    kind, options = resolve(spec.kind, spec.name), spec.model_extra or {}
    if kind in (Concat, Chain):
        return [own for part in options.get("parts") or [options["featurizer"]] for own in _encoders(part)]
    built_in = issubclass(kind, SpeechEncoder) and kind.__module__.startswith("mejaj.")
    return [options] if built_in and options["tune"] == "none" and not options["digest"] else []


def family_of(spec: Spec) -> str:
    """What featurizers have in common if they differ only in the layers and taps that they read."""
    for options in _encoders(spec := spec.model_copy(deep=True)):
        options |= {key: True for key in _READ if options.get(key)}
    return spec.model_dump_json()


def depth_of(spec: Spec) -> int:
    """How many layers a featurizer's encoders run, where it names them."""
    return sum(max(options["layers"] or [0]) for options in _encoders(spec))


def widest(family: Sequence[Spec]) -> Spec:
    """The featurizer that reads all that any of a family reads."""
    if all(spec == family[0] for spec in family):
        return family[0]
    for options, *others in zip(
        _encoders(wide := family[0].model_copy(deep=True)), *map(_encoders, family), strict=True
    ):
        options |= {key: sorted({item for own in others for item in own[key]}) for key in _READ if options.get(key)}
    return wide


def _places(wide: Any, spec: Spec) -> np.ndarray:
    """`[2, features]`: each feature's place in the widest of its family, and the first place of its layer's tap."""
    options = spec.model_extra or {}
    if not _encoders(spec):
        return np.stack([np.arange(wide.size), np.zeros(wide.size, int)])
    if isinstance(wide, Chain):
        return _places(wide.featurizer, options["featurizer"])
    if isinstance(wide, Concat):
        starts = np.cumsum([0, *(part.size for part in wide.parts)])
        return np.hstack([starts[i] + _places(wide.parts[i], own) for i, own in enumerate(options["parts"])])
    # Columns are named like `layer3_output_17_mean`, and stand by statistic, then layer, then tap.
    half, fields = wide.size // (1 + (wide.pooling == "mean_std")), 1 + (wide.pooling != "none")
    owners = np.array([column.rsplit("_", fields)[0] for column in wide.columns[:half]])
    layers, taps = sorted(set(options["layers"] or wide.layers)), dict.fromkeys(options.get("taps") or ["output"])
    groups = [np.flatnonzero(owners == f"layer{layer}_{tap}") for layer in layers for tap in taps]
    return np.hstack(
        [[own + start, np.full_like(own, own[0])] for start in range(0, wide.size, half) for own in groups]
    )


class Narrowed(AudioFeaturizer):
    """Stands in for the featurizer of `spec`, and spares loading it. A model that is saved needs the real one."""

    def __init__(self, *, wide: Any, spec: Spec) -> None:
        super().__init__(wide.sample_rate)
        self.wide, self._spec = wide, spec
        self.places, self.groups = torch.from_numpy(_places(wide, spec))
        self.columns = [wide.columns[place] for place in self.places.tolist()]

    def spec(self) -> Spec:
        return self._spec

    def compute(self, waveforms: Tensor, lengths: Tensor) -> tuple[Tensor, Tensor]:
        features, frames = self.wide.compute(waveforms, lengths)
        return features[:, self.places], frames


class NarrowedSet(FeatureSet):
    """The features of `spec`, cut from those of a `wide` set. `real` is its featurizer, if that has been built."""

    def __init__(self, wide: FeatureSet, spec: Spec, real: Featurizer | None = None) -> None:
        vars(self).update(vars(wide))
        self.wide, self.cut = wide, Narrowed(wide=wide.featurizer, spec=spec)
        self.featurizer = real or self.cut
        self.key = feature_key(self.featurizer)

    def prepare(self) -> None:
        self.wide.prepare()

    def get(self, part: int, copy: int = 0) -> Tensor:
        return self.wide.get(part, copy).index_select(0, self.cut.places)


def column_groups(source: FeatureSet) -> tuple[str, dict[int, Tensor]]:
    """The key of the features that a set is cut from, and its columns in the groups that it may share with others."""
    if not isinstance(source, NarrowedSet):
        return source.key, {-1: torch.arange(source.featurizer.size)}
    groups = source.cut.groups
    return source.wide.key, {int(group): (groups == group).nonzero()[:, 0] for group in groups.unique()}
