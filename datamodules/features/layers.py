"""Featurizers that read different layers of one frozen encoder, served by encoding each clip once."""

import re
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
_FIRST = re.compile("_0(_mean)?$")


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


def _groups(featurizer: Any) -> dict[str, np.ndarray]:
    """The places of each layer's tap among a featurizer's features, as `[statistics, width]`."""
    if type(featurizer) is Chain:
        return _groups(featurizer.featurizer)
    if type(featurizer) is Concat:
        starts = np.cumsum([0, *(part.size for part in featurizer.parts)])
        parts = enumerate(map(_groups, featurizer.parts))
        return {f"{part}/{name}": starts[part] + own for part, groups in parts for name, own in groups.items()}
    if not isinstance(featurizer, SpeechEncoder):
        return {"": np.arange(featurizer.size)[None]}
    # Columns are named like `layer3_output_17_mean`, and stand by statistic, then layer, then tap.
    places = np.arange(featurizer.size).reshape(1 + (featurizer.pooling == "mean_std"), -1)
    firsts = [place for place, column in enumerate(featurizer.columns[: places.shape[1]]) if _FIRST.search(column)]
    names = (_FIRST.sub("", featurizer.columns[first]) for first in firsts)
    return dict(zip(names, np.split(places, firsts[1:], 1), strict=True))


def _parts_read(wide: Any, spec: Spec, prefix: str = "") -> list[list[str]]:
    """For each part of `spec`, its `_groups` in the widest of its family, in its own order."""
    options = spec.model_extra or {}
    if type(wide) is Chain:
        return _parts_read(wide.featurizer, options["featurizer"], prefix)
    if type(wide) is Concat:
        parts = enumerate(zip(wide.parts, options["parts"], strict=True))
        return [names for place, (part, own) in parts for names in _parts_read(part, own, f"{prefix}{place}/")]
    if not _encoders(spec):
        return [[prefix + name for name in _groups(wide)]]
    layers, taps = sorted(set(options["layers"] or wide.layers)), dict.fromkeys(options.get("taps") or ["output"])
    return [[f"{prefix}layer{layer}_{tap}" for layer in layers for tap in taps]]


class Narrowed(AudioFeaturizer):
    """Stands in for the featurizer of `spec`, and spares loading it. A model that is saved needs the real one."""

    def __init__(self, *, wide: Any, spec: Spec) -> None:
        super().__init__(wide.sample_rate)
        self.wide, self._spec, self.groups, parts = wide, spec, _groups(wide), _parts_read(wide, spec)
        self.read = [name for names in parts for name in names]
        places = (np.hstack([self.groups[name] for name in names]).ravel() for names in parts)
        self.places = torch.from_numpy(np.concatenate(list(places)))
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


def uncut(source: FeatureSet) -> tuple[FeatureSet, dict[str, np.ndarray], list[str]]:
    """The set that another is cut from, its columns in the groups that sets may share, and the groups of this one."""
    if not isinstance(source, NarrowedSet):
        return source, {"": np.arange(source.featurizer.size)}, [""]
    return source.wide, {name: own.ravel() for name, own in source.cut.groups.items()}, source.cut.read
