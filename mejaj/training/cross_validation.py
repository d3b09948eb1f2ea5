"""A recipe's run: folds, the final fit and the run folder."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch

from mejaj.core.console import progress, say
from mejaj.core.errors import RecipeError, some
from mejaj.core.files import new_folder
from mejaj.core.recipes import dump_recipe
from mejaj.core.schema import Copies, Recipe
from mejaj.datamodules.corpus import Corpus, load_corpus
from mejaj.datamodules.features import FeatureSet
from mejaj.datamodules.sources import Data
from mejaj.datamodules.splits import Fold, Split, make_split, set_aside
from mejaj.datamodules.texts import feature_set
from mejaj.evaluation.report import model_card
from mejaj.evaluation.results import measure
from mejaj.featurizers.base import WaveformTransform
from mejaj.featurizers.text import Featurizer
from mejaj.training.runs import Run, collect, credits_of, score_rows, write_results
from mejaj.zoo.model import Featurizers, Model


def _chains(copies: Copies, featurizer: Featurizer) -> list[list[WaveformTransform]]:
    chains = [[step.build() for step in chain] for chain in copies]
    if any(step.sample_rate != featurizer.sample_rate for chain in chains for step in chain):
        raise RecipeError(f"augment: every sample_rate must be the featurizer's, {featurizer.sample_rate}.")
    return chains


def _feature_sets(recipe: Recipe, corpus: Corpus) -> dict[str, FeatureSet]:
    """Each member's input. Every component is built here, so that a bad option stops the run before it is long."""
    featurizers, sets = Featurizers(), {}
    for name, member in recipe.learners().items():
        assert member.featurizer and member.network
        with torch.random.fork_rng():
            torch.manual_seed(recipe.seed)
            featurizer = featurizers.build(member.featurizer)
            Model(corpus.task, featurizer, member.network)
        tests = recipe.paper.test_augment if recipe.paper and recipe.split == "paper" else []
        sets[name] = feature_set(
            corpus,
            featurizer,
            _chains(member.augment, featurizer),
            recipe.seed,
            test_augment=_chains(tests, featurizer),
        )
    return sets


def _folds_to_fit(recipe: Recipe, corpus: Corpus, split: Split) -> list[Fold]:
    everything = np.arange(len(corpus))
    folds = [*split.folds, *([Fold(everything, everything[:0])] if recipe.refit and len(split.folds) > 1 else [])]
    if recipe.vote == "fitted" or any(member.patience for member in recipe.learners().values()):
        for fold in folds:
            set_aside(corpus, fold, split.units, recipe.validation, recipe.seed)
    return folds


def run_recipe(recipe: Recipe, name: str, data: Sequence[Data], out: Path) -> Run:
    """Check everything, then score the recipe on each fold and fit it on all the data."""
    corpus = load_corpus(data, recipe, prefer_text=recipe.only_text())
    split = make_split(corpus, recipe)
    folds = _folds_to_fit(recipe, corpus, split)
    say(f"{len(corpus)} clips; {corpus.task.kind}: {some(corpus.task.labels)}; {split.protocol}")
    features = _feature_sets(recipe, corpus)
    with new_folder(out) as folder:
        for source in features.values():
            source.prepare()
        from mejaj.training.fitting import fit  # Lightning takes seconds to import, which no error should wait for.

        scores, curves, sets = [], [], list(features.values())
        with progress(
            "Training (epochs)", len(folds) * sum(item.epochs for item in recipe.learners().values())
        ) as advance:
            for fold in folds:
                model, history = fit(recipe, features, fold, split.units, advance)
                if len(fold.test):
                    copies = range(len(sets[0].test_copies))
                    scores.append(np.stack([score_rows(model, sets, fold.test, copy) for copy in copies]))
                    curves.append(history)
        results = collect(
            corpus, split, scores, list(recipe.members), [note for source in sets for note in source.notes()]
        )
        metrics = measure(results, recipe.seed) | {"curves": curves}
        say(*metrics["notes"])
        write_results(folder, results, metrics, name, corpus)
        addresses = [source.address for source in corpus.sources]
        resolved = recipe.model_copy(update={"data": addresses if all(addresses) else []})
        (folder / "recipe.yaml").write_text(dump_recipe(resolved), encoding="utf-8")
        keep = recipe.refit or len(split.folds) == 1
        if keep:
            model.save(folder / "model", model_card(results, metrics, recipe.description, credits_of(corpus)))
    return Run(out, metrics, model if keep else None)
