"""All that a run is made from, checked before any long work."""

import importlib.metadata
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

from mejaj.core.errors import DataError, RecipeError
from mejaj.core.schema import Copies, Recipe
from mejaj.datamodules.features.cache import key_of
from mejaj.datamodules.features.sets import FeatureSet
from mejaj.datamodules.features.texts import feature_set
from mejaj.datamodules.listening.corpora import listen
from mejaj.datamodules.manifest.corpus import Corpus, load_corpus
from mejaj.datamodules.manifest.sources import Data
from mejaj.datamodules.splits import Fold, Split, make_split, natural_units, set_aside, trainable_rows
from mejaj.featurizers.base import WaveformTransform
from mejaj.featurizers.pretrained.frozen import digest_of
from mejaj.featurizers.pretrained.text import Featurizer
from mejaj.training.adaptation import speakers_of
from mejaj.training.finetune import Origin
from mejaj.training.music.songs import songs_for
from mejaj.training.runtime.randomness import seeded
from mejaj.zoo.model import Featurizers, Model


def _chains(copies: Copies, featurizer: Featurizer) -> list[list[WaveformTransform]]:
    chains = [[step.build() for step in chain] for chain in copies]
    if any(step.sample_rate != featurizer.sample_rate for chain in chains for step in chain):
        raise RecipeError(f"augment: every sample_rate must be the featurizer's, {featurizer.sample_rate}.")
    return chains


def _split(recipe: Recipe, corpus: Corpus) -> Split:
    """The recipe's split. Fine-tuning on data that the default one cannot divide goes on with no folds."""
    try:
        return make_split(corpus, recipe)
    except DataError:
        one_class = corpus.task.kind == "classes" and len(corpus.task.labels) < 2
        if not recipe.source or recipe.split not in ("auto", "speaker") or not recipe.refit or one_class:
            raise
    return Split("no score: too few clips or speakers to hold any out", [], natural_units(corpus)[1])


@dataclass(frozen=True)
class Plan:
    """A recipe with its data and its split, which every rank is handed."""

    recipe: Recipe
    name: str
    corpus: Corpus
    split: Split

    @classmethod
    def make(cls, recipe: Recipe, name: str, data: Sequence[Data]) -> Self:
        """Read, check and divide the data."""
        corpus = songs_for(recipe, load_corpus(data, recipe, prefer_text=recipe.only_text()))
        corpus = listen(corpus, recipe, like=corpus.listening, reads_text=recipe.only_text())
        plan = cls(recipe, name, corpus, _split(recipe, corpus))
        if recipe.adapt:
            speakers_of(corpus)
        if any(map(recipe.validates, recipe.learners().values())):
            for fold in plan.stages().values():
                set_aside(corpus, fold, plan.split.units, recipe.validation, recipe.seed)
        return plan

    def stages(self) -> dict[str, Fold]:
        """The folds by name and, unless there is just one, the final fit on all that may be trained on."""
        rows, folds = trainable_rows(self.corpus, self.recipe), self.split.folds
        final = {"final": Fold(rows, rows[:0])} if self.recipe.refit and len(folds) != 1 else {}
        return {f"fold-{place}": fold for place, fold in enumerate(folds)} | final

    def feature_sets(self, origin: Origin | None) -> dict[str, FeatureSet]:
        """Each member's input. Every component is built here, so that a bad option stops the run before it is long."""
        recipe, featurizers, sets = self.recipe, Featurizers(), {}
        tests = recipe.paper.test_augment if recipe.paper and recipe.split == "paper" else []
        shared: dict[str, FeatureSet] = {}
        for name, member in recipe.learners().items():
            assert member.featurizer and member.network
            with seeded(recipe.seed):
                spec = origin.spec(member.featurizer, recipe.depth) if origin else member.featurizer
                featurizer = featurizers.build(spec)
                if origin:
                    origin.hand_on(name, featurizer, recipe.depth)
                Model(self.corpus.task, featurizer, member.network)
            # Members with one input share it, and with it the memory that it holds.
            key = key_of(id(featurizer), member.model_dump(mode="json", include={"augment"}))
            sets[name] = shared[key] = shared.get(key) or feature_set(
                self.corpus,
                featurizer,
                _chains(member.augment, featurizer),
                recipe.seed,
                test_augment=_chains(tests, featurizer),
            )
        return sets

    def fingerprint(self, features: dict[str, FeatureSet], origin: Origin | None) -> str:
        """A digest of all that decides the results, wherever the files are."""
        corpus, featurizers = self.corpus, [source.featurizer for source in features.values()]
        return key_of(
            importlib.metadata.version("mejaj"),
            self.recipe.model_dump(mode="json", exclude={"data", "audio_root", "description", "logger", "source"}),
            {name: sorted(member.model_fields_set) for name, member in self.recipe.members.items()},
            [[part.spec().model_dump(mode="json"), digest_of(part.state_dict())] for part in featurizers],
            origin and origin.digest(),
            corpus.task.model_dump(mode="json"),
            corpus.dataset.remove_columns(["audio"] if corpus.spoken else []).with_format("arrow")[:].to_pydict(),
            [scan.digest for scan in corpus.scans],
            corpus.stretches.spans,
            [[fold.train.tolist(), fold.test.tolist()] for fold in self.stages().values()],
        )
