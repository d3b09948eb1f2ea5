"""The run of a recipe with no network: a VAE alone, on music without labels."""

import functools
from collections.abc import Sequence
from typing import Self

import numpy as np
import torch

from mejaj.core.errors import DataError
from mejaj.core.schema import Recipe
from mejaj.datamodules.features.sets import FeatureSet
from mejaj.datamodules.manifest.sources import Data
from mejaj.datamodules.music.grams import CodeSet, GramSet, unlabelled_songs
from mejaj.datamodules.splits import Fold, Split, assign, natural_units
from mejaj.evaluation.scores.bootstrap import bootstrap, interval
from mejaj.evaluation.scores.metrics import sums_by
from mejaj.training.cross_validation import Outcome
from mejaj.training.finetune import SourceModel
from mejaj.training.music.autoencoding import fit_vae
from mejaj.training.plan import Plan
from mejaj.training.runtime.context import RunContext
from mejaj.training.runtime.randomness import seeded


class UnlabelledPlan(Plan):
    """Songs, of which the share `validation` is held out to score the reconstruction."""

    unscored_page = "music/vae.html.jinja"

    @classmethod
    def make(cls, recipe: Recipe, name: str, data: Sequence[Data]) -> Self:
        assert recipe.featurizer
        corpus = unlabelled_songs(data, recipe.featurizer.build(), recipe)
        (by, units), rows = natural_units(corpus), np.arange(len(corpus))
        held = assign(corpus, rows, units, [1 - recipe.validation, recipe.validation], recipe.seed) == 1
        if (~held).sum() < 2 or not held.any():
            raise DataError("A VAE needs at least three different songs: one is held out to score it. Add more.")
        protocol = f"reconstruction of MFCC-grams, holdout by {by}"
        return cls(recipe, name, corpus, Split(protocol, [Fold(rows[~held], rows[held])], units, single=True))

    def feature_sets(self, source_model: SourceModel | None) -> dict[str, FeatureSet]:
        assert self.recipe.featurizer
        with seeded(self.recipe.seed):
            return {"vae": CodeSet(self.corpus, self.recipe.featurizer.build())}

    def train(self, features: dict[str, FeatureSet], context: RunContext) -> Outcome:
        """Train the VAE, and set its error on the held-out songs beside that of their own mean gram."""
        from mejaj.zoo.modules.vae import code_model, squared_errors

        source, (fold,) = features["vae"], self.split.folds
        assert isinstance(source, CodeSet)
        training, held = GramSet(source.grams, fold.train), GramSet(source.grams, fold.test)
        featurizer, history = fit_vae(source.featurizer, training, self.recipe, context, "fold-0")
        mean = functools.reduce(torch.add, (grams.sum(0) for grams in held.in_order(source.device))) / len(held)
        errors = squared_errors(featurizer.to(source.device).network, held.in_order(source.device), mean).cpu().numpy()
        sums = sums_by(self.split.units[held.rows], np.column_stack([errors, np.ones(len(held))]))[1]
        draws = np.concatenate([*bootstrap(sums, np.random.default_rng(context.seed))])
        ours, trivial = np.sqrt(errors.mean(0)).tolist()
        notes = [
            *self.corpus.notes,
            f"The VAE heard {len(training)} segments of {len(fold.train)} recordings, and not the {len(fold.test)} "
            "that are scored. The baseline is the mean gram of the scored ones, which is hard to beat when they are "
            "few.",
        ]
        metrics = {
            "protocol": self.split.protocol,
            "task": "reconstruction",
            "labels": list(featurizer.columns),
            "clips": len(fold.test),
            "scores": {"rmse": ours},
            "intervals": {"rmse": interval(np.sqrt(draws[:, 0] / draws[:, 2]))},
            "resampled": {"unit": natural_units(self.corpus)[0], "count": len(sums)},
            "baseline": {"rmse": trivial},
            "held_out": [self.corpus.ids[row] for row in fold.test],
            "curves": [{"vae": history}],
            "notes": notes,
        }
        return Outcome(code_model(featurizer), None, metrics)
