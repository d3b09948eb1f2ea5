"""All that a run is made from, checked before any long work."""

import importlib.metadata
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

from mejaj.core.components.corpora import CORPORA
from mejaj.core.components.plugins import imported
from mejaj.core.components.registry import class_attribute
from mejaj.core.components.specs import specs_in
from mejaj.core.errors import DataError, RecipeError, some
from mejaj.core.listening import MUSIC
from mejaj.core.schema import Copies, Recipe
from mejaj.datamodules.everyday import divided, read_everyday
from mejaj.datamodules.features.cache import key_of
from mejaj.datamodules.features.sets import FeatureSet, feature_set
from mejaj.datamodules.heard.overlap import find_unheard
from mejaj.datamodules.heard.record import Heard, joined
from mejaj.datamodules.listening.corpora import listen
from mejaj.datamodules.manifest.corpus import Corpus, load_corpus
from mejaj.datamodules.manifest.sources import Data
from mejaj.datamodules.splits import Fold, Split, make_split, natural_units, set_aside, shares_speakers, trainable_rows
from mejaj.featurizers.base import WaveformTransform
from mejaj.featurizers.pretrained.frozen import digest_of
from mejaj.featurizers.pretrained.text import Featurizer
from mejaj.training.adaptation import speakers_of
from mejaj.training.cross_validation import Outcome, cross_validate
from mejaj.training.finetune import SourceModel
from mejaj.training.runtime.context import RunContext
from mejaj.training.runtime.randomness import seeded
from mejaj.training.search.space import variants
from mejaj.zoo.model import FeaturizerCache, Model
from mejaj.zoo.predictor import Predictor
from mejaj.zoo.storage.loading import find_model, read_heard


def _hooks(recipe: Recipe, attribute: str) -> list[Any]:
    """The values that the classes of the members' components give an attribute, where they give it one."""
    values = (class_attribute(spec.kind, spec.name, attribute) for spec in specs_in(recipe.learners()))
    return [value for value in values if value]


def _chains(copies: Copies, featurizer: Featurizer) -> list[list[WaveformTransform]]:
    chains = [[step.build() for step in chain] for chain in copies]
    if any(step.sample_rate != featurizer.sample_rate for chain in chains for step in chain):
        raise RecipeError(f"augment: every sample_rate must be the featurizer's, {featurizer.sample_rate}.")
    return chains


def _split(recipe: Recipe, corpus: Corpus, heard: Heard) -> Split:
    """The recipe's split. Fine-tuning on data that the default one cannot divide goes on with no folds."""
    unheard = find_unheard(heard, corpus, vouched=recipe.unheard, by_speaker=not shares_speakers(recipe))
    try:
        split = make_split(corpus, recipe, unheard)
    except DataError:
        one_class = corpus.task.kind == "classes" and len(corpus.task.labels) < 2
        if not recipe.source or recipe.split not in ("auto", "speaker") or not recipe.refit or one_class:
            raise
        notes = (*unheard.notes, "For a score, each class needs two speakers.")
        return Split("no score: too few clips or speakers to hold any out", [], natural_units(corpus)[1], notes)
    if not split.folds and not recipe.refit:
        raise DataError(" ".join(["With refit=false there would be neither a score nor a model.", *split.notes]))
    return split


@dataclass(frozen=True)
class Plan:
    """A recipe with its data and its split. A component that needs another kind of run names a subclass as its `plan`.

    A subclass overrides `read`, `heard`, `fold_features`, `protocol`, `sections` or, to do without cross-validation,
    `train`.
    """

    unscored_page: ClassVar[str] = "unscored.html.jinja"
    """The report's template for a run without held-out predictions."""

    recipe: Recipe
    name: str
    corpus: Corpus
    split: Split
    everyday: Corpus | None = None

    @classmethod
    def read(cls, recipe: Recipe, data: Sequence[Data]) -> Corpus:
        """The clips, before they are split."""
        return load_corpus(data, recipe, prefer_text=recipe.only_text())

    @classmethod
    def heard(cls, recipe: Recipe) -> Heard:
        """What the run's model has heard before it starts, and so is not scored on."""
        return read_heard(find_model(recipe.source)) if recipe.source else ()

    @classmethod
    def make(cls, recipe: Recipe, name: str, data: Sequence[Data]) -> Self:
        """Read, check and divide the data."""
        corpus = cls.read(recipe, data)
        like = MUSIC if corpus.spoken and _hooks(recipe, "reads_music") else corpus.listening
        corpus = listen(corpus, recipe, like=like, reads_text=recipe.only_text())
        plan = cls(recipe, name, corpus, _split(recipe, corpus, joined(*map(cls.heard, variants(recipe)))))
        if recipe.adapt:
            speakers_of(corpus)
        if any(map(recipe.validates, recipe.learners().values())):
            for fold in plan.stages().values():
                set_aside(corpus, fold, plan.split.units, recipe.validation, recipe.seed)
        return replace(plan, everyday=read_everyday(recipe, corpus)) if recipe.everyday else plan

    def stages(self) -> dict[str, Fold]:
        """The folds by name and, unless a single one was asked for, the final fit on all that may be trained on."""
        rows, folds = trainable_rows(self.corpus, self.recipe), self.split.folds
        final = {"final": Fold(rows, rows[:0])} if self.recipe.refit and not (self.split.single and folds) else {}
        return {f"fold-{place}": fold for place, fold in enumerate(folds)} | final

    def feature_sets(self, source_model: SourceModel | None) -> dict[str, FeatureSet]:
        """Each member's input. Every component is built here, so that a bad option stops the run before it is long."""
        recipe, featurizers, sets = self.recipe, FeaturizerCache(), {}
        tests = recipe.paper.test_augment if recipe.paper and recipe.split == "paper" else []
        shared: dict[str, FeatureSet] = {}
        for name, member in recipe.learners().items():
            assert member.featurizer and member.network
            with seeded(recipe.seed):
                spec = source_model.spec(member.featurizer, recipe.depth) if source_model else member.featurizer
                featurizer = featurizers.build(spec)
                if source_model:
                    source_model.load_featurizer(name, featurizer, recipe.depth)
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

    def everyday_sets(self, features: dict[str, FeatureSet]) -> dict[str, FeatureSet]:
        """Each member's input of the `everyday` speech, if there is any."""
        if self.everyday is None:
            return {}
        if not all(source.cached for source in features.values()):
            raise RecipeError("everyday needs a frozen featurizer. Leave out tune=, depth= and trainable=.")
        copies, seed = self.recipe.everyday_augment, self.recipe.seed
        return {
            name: feature_set(self.everyday, source.featurizer, _chains(copies, source.featurizer), seed)
            for name, source in features.items()
        }

    def train(self, features: dict[str, FeatureSet], context: RunContext) -> Outcome:
        """The run's model and scores, from each member's prepared input. Every rank calls it."""
        return cross_validate(self, features, context)

    def fold_features(self, features: dict[str, FeatureSet], stage: str, context: RunContext) -> dict[str, FeatureSet]:
        """Each member's input in one of the `stages`. A featurizer may first learn from that fold's training rows."""
        return features

    def protocol(self, features: dict[str, FeatureSet]) -> str:
        """How the scores were obtained, which is printed beside them."""
        return self.split.protocol

    def sections(self, model: Predictor | None) -> list[tuple[str, str]]:
        """`(heading, escaped HTML)` for the end of the report: by default, what the known corpora add."""
        known = [(CORPORA[source.corpus].sections, source.rows) for source in self.corpus.sources if source.corpus]
        return [section for sections, rows in known if sections for section in imported(sections)(rows)]

    def fingerprint(self, features: dict[str, FeatureSet], source_model: SourceModel | None) -> str:
        """A digest of all that decides the results, wherever the files are."""
        corpus, featurizers = self.corpus, [source.featurizer for source in features.values()]
        return key_of(
            importlib.metadata.version("mejaj"),
            self.recipe.model_dump(
                mode="json", exclude={"data", "everyday", "audio_root", "description", "logger", "source"}
            ),
            {name: sorted(member.model_fields_set) for name, member in self.recipe.members.items()},
            [[part.spec().model_dump(mode="json"), digest_of(part.state_dict())] for part in featurizers],
            source_model and source_model.digest(),
            corpus.task.model_dump(mode="json"),
            corpus.dataset.remove_columns(["audio"] if corpus.spoken else []).with_format("arrow")[:].to_pydict(),
            [scan.digest for scan in corpus.scans],
            corpus.stretches.spans,
            self.everyday
            and [[scan.digest for scan in self.everyday.scans], divided(self.everyday, self.recipe.seed)[1].tolist()],
            [[fold.train.tolist(), fold.test.tolist()] for fold in self.stages().values()],
        )


def plan_class(recipe: Recipe) -> type[Plan]:
    """The kind of plan that a recipe's components name, or one that is a subclass of all that they name."""
    if unlabelled := recipe.unlabelled_plan():
        return imported(unlabelled)
    named = list(dict.fromkeys(map(imported, _hooks(recipe, "plan"))))
    for plan in named or [Plan]:
        if all(issubclass(plan, other) for other in named):
            return plan
    plans = some([plan.__name__ for plan in named])
    raise RecipeError(f"The recipe's components need different plans: {plans}. Train them in separate runs.")
