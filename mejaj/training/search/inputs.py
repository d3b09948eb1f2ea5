"""The features of a search's trials, each computed once."""

from dataclasses import replace
from functools import lru_cache
from typing import Any

from mejaj.core.errors import FeaturizerError
from mejaj.core.schema import Recipe
from mejaj.datamodules.features.cache import key_of
from mejaj.datamodules.features.layers import NarrowedSet, depth_of, family_of, widest
from mejaj.datamodules.features.sets import FeatureSet
from mejaj.training.finetune import SourceModel
from mejaj.training.plan import Plan
from mejaj.training.search.space import Settings, Space

Features = dict[str, FeatureSet]

_HELD = 3
"""How many trials' featurizers stay loaded."""


def _specs(recipe: Recipe) -> dict[str, Any]:
    return {name: member.featurizer for name, member in recipe.learners().items()}


def _with_specs(recipe: Recipe, specs: dict[str, Any]) -> Recipe:
    members = {name: member.model_copy(update={"featurizer": specs[name]}) for name, member in recipe.members.items()}
    return recipe.model_copy(update={"members": members} if members else {"featurizer": specs["model"]})


def _key(recipe: Recipe) -> str:
    """Of all that decides a recipe's features."""
    inputs = [
        member.model_dump(mode="json", include={"featurizer", "augment"}) for member in recipe.learners().values()
    ]
    return key_of(inputs, recipe.model_dump(mode="json", include={"listening", "depth"}))


class Inputs:
    """Gives the plan and the features of some settings. Layers of one encoder are cut from a single encoding."""

    def __init__(self, plan: Plan, space: Space, source_model: SourceModel | None) -> None:
        self._plan, self._space, self._source_model = plan, space, source_model
        self._keys = [key for key in space.dimensions if key.startswith(("featurizer", "members")) and not source_model]
        self._recipes: dict[str, Recipe] = {}
        self._widths: dict[str, list[str]] = {}
        self._unbuilt: set[str] = set()
        self._corpora = {repr(plan.corpus.listening): plan.corpus}
        self._sets = lru_cache(_HELD)(lambda key: self._plan_of(self._recipes[key]).feature_sets(source_model))
        self._narrowed = lru_cache(_HELD)(self._narrow)

    def _plan_of(self, recipe: Recipe) -> Plan:
        corpus = self._plan.corpus
        heard = corpus.listening and corpus.listening.model_copy(update=recipe.listening.model_dump(exclude_none=True))
        corpus = self._corpora.setdefault(repr(heard), replace(corpus, listening=heard))
        return replace(self._plan, recipe=recipe, corpus=corpus)

    def plan(self, settings: Settings) -> Plan:
        """The run's plan, with the recipe and the way of listening of some settings."""
        recipe = self._space.recipe(settings)
        if self._source_model:
            self._source_model.check(recipe)
        return self._plan_of(recipe)

    def _known(self, recipe: Recipe) -> str:
        self._recipes.setdefault(key := _key(recipe), recipe)
        return key

    def _wider(self, settings: Settings) -> list[str]:
        """The keys of the inputs that hold those of some settings, from the widest to their own."""
        recipe = self._space.recipe(settings)
        if (key := self._known(recipe)) not in self._widths:
            own, others = _specs(recipe), map(_specs, self._space.neighbours(settings, self._keys))
            family = [specs for specs in others if all(family_of(specs[name]) == family_of(own[name]) for name in own)]
            depths = [sum(map(depth_of, specs.values())) for specs in family]
            self._widths[key] = []
            for most in sorted({depth for depth in depths if depth >= sum(map(depth_of, own.values()))}, reverse=True):
                within = [specs for specs, depth in zip(family, depths, strict=True) if depth <= most]
                wide = {name: widest([specs[name] for specs in within]) for name in own}
                self._widths[key].append(self._known(_with_specs(recipe, wide)))
        return [*self._widths[key], key]

    def _can_be_cut(self, wide: str, own: str) -> bool:
        """An encoder's features are not stored if they are joined with trainable ones."""
        sets, specs = self._sets(wide), _specs(self._recipes[wide])
        return all(sets[name].cached or spec == specs[name] for name, spec in _specs(self._recipes[own]).items())

    def _source(self, settings: Settings) -> str:
        """The widest of those that can be built: a choice of layers that the checkpoint lacks fails alone."""
        *wider, own = self._wider(settings)
        for key in wider:
            try:
                if key not in self._unbuilt and self._can_be_cut(key, own):
                    return key
            except FeaturizerError:
                pass
            self._unbuilt.add(key)
        return own

    def _narrow(self, source: str, key: str, saved: bool) -> Features:
        sets, wide, recipe = self._sets(source), _specs(self._recipes[source]), self._recipes[key]
        return {
            name: sets[name] if spec == wide[name] else NarrowedSet(sets[name], spec, spec.build() if saved else None)
            for name, spec in _specs(recipe).items()
        }

    def computed(self, settings: Settings) -> Features:
        """The features that are computed for some settings, which may be more than they use."""
        return self._sets(self._source(settings))

    def features(self, settings: Settings, saved: bool = False) -> Features:
        """Each member's input, prepared by all the ranks. `saved` says that a model of them will be saved."""
        source, key = self._source(settings), self._known(self._space.recipe(settings))
        features = self._narrowed(source, key, saved)
        for own in features.values():
            own.prepare()
        return features
