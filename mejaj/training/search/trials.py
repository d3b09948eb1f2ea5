"""Scoring some settings within a fold's training rows."""

import tempfile
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from lightning.pytorch.callbacks import Checkpoint, ProgressBar

from mejaj.core.errors import RecipeError
from mejaj.datamodules.splits import Fold
from mejaj.evaluation.scores.metrics import HEADLINE, overall, statistics
from mejaj.training.cross_validation import fit_stages
from mejaj.training.finetune import SourceModel
from mejaj.training.plan import Plan
from mejaj.training.runtime.callbacks import Callbacks
from mejaj.training.runtime.context import RunContext
from mejaj.training.runtime.devices import OwnDevice
from mejaj.training.runtime.loggers import Tracker
from mejaj.training.search.closed_form import ClosedForm, solvable
from mejaj.training.search.inputs import Features
from mejaj.training.workspace import Workspace


class Trials:
    """Runs trials on this process's device. They leave no log and no checkpoint."""

    def __init__(self, plan: Plan, callbacks: Sequence[Any], source_model: SourceModel | None) -> None:
        self._callbacks = Callbacks([own for own in callbacks if not isinstance(own, Checkpoint | ProgressBar)], Path())
        self._source_model, self._searched = source_model, list(plan.recipe.search or ())
        self._closed_form = ClosedForm()

    def _trained(self, plan: Plan, features: Features) -> tuple[np.ndarray, np.ndarray]:
        with tempfile.TemporaryDirectory() as folder:
            (workspace := Workspace(Path(folder), "trial")).folder.mkdir(parents=True)
            tracker, seed = Tracker(workspace, plan.recipe), plan.recipe.seed
            context = RunContext(
                workspace, OwnDevice(), tracker, self._callbacks, lambda _=1: None, seed, self._source_model
            )
            scores = [fold["scores"][0, ..., 0].numpy() for fold in fit_stages(plan, features, context)[1]]
        return np.concatenate([fold.test for fold in plan.split.folds]), np.concatenate(scores)

    def score(self, plan: Plan, features: Features, folds: list[Fold]) -> float:
        """The task's first score, over all that the inner folds test."""
        recipe, corpus = plan.recipe.model_copy(update={"refit": False, "adapt": False}), plan.corpus
        inner = replace(plan, recipe=recipe, split=replace(plan.split, folds=folds))
        predict = self._closed_form.predict if solvable(inner, features, self._searched) else self._trained
        rows, scores = predict(inner, features)
        if not np.isfinite(scores).all():
            raise RecipeError("The model's scores are not finite.")
        kind = corpus.task.kind
        return float(overall(kind, statistics(kind, corpus.targets[rows], scores).sum(0))[HEADLINE[kind][0]])
