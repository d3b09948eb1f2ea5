"""The trained model that a fine-tuning run starts from."""

import os
import re
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from mejaj.core.components.registry import builtin_models
from mejaj.core.components.specs import FeaturizerSpec
from mejaj.core.errors import RecipeError, some
from mejaj.core.files import cache_folder, made_once
from mejaj.core.recipes import checked, override
from mejaj.core.schema import Recipe
from mejaj.core.tuning import tuning_keys
from mejaj.datamodules.features.cache import key_of
from mejaj.datamodules.features.sets import feature_set
from mejaj.datamodules.heard.hearings import completed
from mejaj.datamodules.heard.record import to_json
from mejaj.datamodules.manifest.corpus import Corpus
from mejaj.evaluation.reports.card import Parent
from mejaj.evaluation.scores.contrasts import contrast
from mejaj.evaluation.scores.results import Results
from mejaj.featurizers.pretrained.frozen import digest_of
from mejaj.featurizers.pretrained.text import Featurizer
from mejaj.featurizers.pretrained.tuning import carry_over
from mejaj.training.scoring import score_rows
from mejaj.zoo.model import Model
from mejaj.zoo.predictor import Predictor
from mejaj.zoo.storage.loading import find_model, hub_address, load
from mejaj.zoo.vote import SoftVote

# For all but a pretrained encoder under a linear head, which takes `tuning_keys`.
_DEPTHS = {
    "lora": {"epochs": 3, "featurizer_lr": 2e-5, "batch_size": 16},
    "full": {"epochs": 3, "featurizer_lr": 2e-6, "batch_size": 16},
}


def _voters(model: Predictor, name: str = "", weight: float = 1.0) -> Iterator[tuple[str, Model, float]]:
    if isinstance(model, Model):
        yield re.sub(r"[^\w-]", "_", name) or "model", model, weight
    elif isinstance(model, SoftVote):
        for (own, member), share in zip(model.voters().items(), model.weights.tolist(), strict=True):
            yield from _voters(member, f"{name}-{own}" if name else own, weight * share)


def _at_depth(settings: Any, depth: str) -> Any:
    """A featurizer's settings with each pretrained encoder in them opened to a depth."""
    if isinstance(settings, list):
        return [_at_depth(part, depth) for part in settings]
    if isinstance(settings, dict):
        return {key: depth if key == "tune" else _at_depth(value, depth) for key, value in settings.items()}
    return settings


def address_of(model: str | os.PathLike[str] | Predictor) -> str:
    """What finds a model again from any process and directory. One that is only in memory is saved to the cache."""
    if not isinstance(model, Predictor):
        if isinstance(model, str) and (hub_address(model) or find_model(model) == builtin_models().get(model)):
            return model
        return str(find_model(model).resolve())
    key = key_of(model.config().model_dump(mode="json"), digest_of(model.state_dict()), to_json(model.heard))
    folder = cache_folder() / "models" / key
    return str(made_once(folder, lambda: model.save(folder)))


class SourceModel:
    """A loaded copy of the source model, whose folder is only ever read. Votes within votes are flattened.

    It stays on the CPU until it is scored, since a rank loads it before it has its GPU.
    """

    def __init__(self, source: str) -> None:
        self.source, self.model = source, load(source, device="cpu")
        self.heard = completed(self.model.heard)
        self.parent = Parent.of(source, self.model)
        self.members = {name: member for name, member, _ in _voters(self.model)}

    def digest(self) -> str:
        """Of its labels and weights."""
        return repr(self.model.labels) + digest_of(self.model.state_dict())

    def recipe(self, overrides: Mapping[str, Any]) -> Recipe:
        """The recipe that fine-tunes it: its own members and vote, with settings that suit the depth."""
        members, depth = {}, str(overrides.get("depth"))
        for name, member in self.members.items():
            own = member.config().model_dump(mode="json", exclude={"task", "listening", "heard"})
            deeper = tuning_keys(_at_depth(own["featurizer"], depth), own["network"]) or _DEPTHS.get(depth, {})
            training = member.network.finetune_settings() | deeper
            members[name] = own | {key: value for key, value in training.items() if key in own or key not in overrides}
        weights = {name: weight for name, _, weight in _voters(self.model)}
        own = {"members": members, "vote": weights} if isinstance(self.model, SoftVote) else members["model"]
        # The new clips decide the rest. A featurizer may count on the margin, as one that skips a clip's start does.
        listening = {"margin": self.model.listening.margin}
        return checked(Recipe, override({"source": self.source, "listening": listening, **own}, overrides))

    def spec(self, spec: FeaturizerSpec, depth: str) -> FeaturizerSpec:
        """A member's featurizer at a depth."""
        return spec if depth == "head" else checked(FeaturizerSpec, _at_depth(spec.model_dump(mode="json"), depth))

    def check(self, recipe: Recipe) -> None:
        """Raise if the recipe is not of this model's shape, or asks for a depth that it does not have."""
        learners = recipe.learners()
        if set(learners) != set(self.members):
            raise RecipeError(f"The members must be those of {self.source}: {some(list(self.members))}.")
        specs = [member.featurizer for member in learners.values() if member.featurizer]
        if recipe.depth == "lora" and all(self.spec(spec, "lora") == self.spec(spec, "full") for spec in specs):
            raise RecipeError(f"depth=lora adapts a pretrained encoder, and {self.source} has none. Use depth=full.")

    def load_featurizer(self, name: str, featurizer: Featurizer, depth: str) -> None:
        """Give a member's newly built featurizer what the source's has learned."""
        learned = self.members[name].featurizer
        if list(learned.columns) != list(featurizer.columns):
            raise RecipeError(f"'{name}' must keep its features to keep what it learned. For others, use mejaj train.")
        carry_over(learned, featurizer)
        if depth == "head":
            featurizer.requires_grad_(False)

    def before_and_after(self, corpus: Corpus, results: Results) -> dict[str, Any] | None:
        """The source's scores beside the fine-tuned ones, on the labels that both know; None if those are too few."""
        known, kind = self.model.task.positions(), corpus.task.kind
        shared = {place: known[label] for label, place in corpus.task.positions().items() if label in known}
        if kind != self.model.task.kind or len(shared) < (2 if kind == "classes" else 1) or results.rows is None:
            return None
        corpus = replace(corpus, listening=self.model.listening)
        features = [feature_set(corpus, featurizer) for featurizer in self.model.featurizers()]
        for source in features:
            source.prepare()
        rows, places = np.unique(results.rows, return_inverse=True)
        before = score_rows(self.model.to(features[0].device), features, rows)[places][:, list(shared.values()), 0]
        note = "The same held-out clips; each model chooses among the labels that both know."
        return contrast(results, before, results.scores[:, list(shared)], list(shared), note)
