"""Fitting a recipe's model on one fold, with Lightning's Trainer."""

import copy
import logging
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

import lightning
import numpy as np
import torch

from mejaj.core.console import Advance
from mejaj.core.errors import RecipeError
from mejaj.core.schema import Member, Recipe
from mejaj.datamodules.datamodule import CorpusDataModule
from mejaj.datamodules.features import FeatureSet
from mejaj.datamodules.splits import Fold
from mejaj.zoo.model import Model
from mejaj.zoo.modules.ensemble import SoftVotingEnsemble
from mejaj.zoo.modules.supervised import MODULES, Supervised
from mejaj.zoo.predictor import Predictor

History = dict[str, list[float]]
"""Each logged value, such as `val_loss`, by epoch."""


class _Epochs(lightning.Callback):
    """Keeps each epoch's logged values. With `patience`, stops on a stalled validation loss and restores the best."""

    def __init__(self, advance: Advance, patience: int | None) -> None:
        self.advance, self.patience = advance, patience
        self.best: tuple[float, int, dict[str, torch.Tensor]] | None = None
        self.epochs = 0
        self.history: History = {}

    def on_train_epoch_start(self, trainer: lightning.Trainer, module: lightning.LightningModule) -> None:
        # A ridge start is a model in its own right, which an epoch must beat to be kept.
        if self.patience and not self.epochs and isinstance(module, Supervised) and module.ridge_head():
            self.best = module.mean_loss(trainer.val_dataloaders or ()), 0, copy.deepcopy(module.state_dict())
            self.history["start_val_loss"] = [round(self.best[0], 5)]

    def on_train_epoch_end(self, trainer: lightning.Trainer, module: lightning.LightningModule) -> None:
        self.advance()
        self.epochs += 1
        if not trainer.callback_metrics["train_loss"].isfinite():
            raise RecipeError("Training diverged: the loss is not finite. Lower lr.")
        for name, value in trainer.callback_metrics.items():
            self.history.setdefault(name, []).append(round(float(value), 5))
        if self.patience:
            loss = float(trainer.callback_metrics["val_loss"])
            if self.best is None or loss < self.best[0]:
                self.best = loss, self.epochs, copy.deepcopy(module.state_dict())
            trainer.should_stop = self.epochs - self.best[1] >= self.patience

    def on_train_end(self, trainer: lightning.Trainer, module: lightning.LightningModule) -> None:
        self.advance((trainer.max_epochs or 0) - self.epochs)
        if self.best:
            module.load_state_dict(self.best[2])


@contextmanager
def _quiet() -> Iterator[None]:
    """Without Lightning's banners and tips, which are about settings that a recipe's user does not have."""
    loggers = [logging.getLogger(f"lightning.{part}") for part in ("pytorch", "fabric")]
    levels = [logger.level for logger in loggers]
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", module=r"lightning\.")
        try:
            for logger in loggers:
                logger.setLevel(logging.ERROR)
            yield
        finally:
            for logger, level in zip(loggers, levels, strict=True):
                logger.setLevel(level)


def _fit_member(member: Member, data: CorpusDataModule, epochs: _Epochs) -> Supervised:
    source = data.features[0]
    # Each fit tunes a copy of its own, which shares the frozen weights.
    frozen = {id(buffer): buffer for buffer in source.featurizer.buffers()}
    featurizer = source.featurizer if source.cached else copy.deepcopy(source.featurizer, frozen)
    with _quiet(), torch.random.fork_rng():
        torch.manual_seed(data.seed)
        module = MODULES[data.task.kind](Model(data.task, featurizer, member.network or "linear"), **member.optimizer())
        trainer = lightning.Trainer(
            accelerator=source.device.type,
            devices=1,
            max_epochs=member.epochs,
            callbacks=[epochs],
            limit_val_batches=None if member.patience else 0,
            num_sanity_val_steps=0,
            logger=False,
            enable_checkpointing=False,
            enable_progress_bar=False,
            enable_model_summary=False,
        )
        trainer.fit(module, data)
    return module


def fit(
    recipe: Recipe, features: Mapping[str, FeatureSet], fold: Fold, units: np.ndarray, advance: Advance
) -> tuple[Predictor, dict[str, History]]:
    """Train each of the recipe's members in turn on the fold's training rows, and join them in its vote."""
    fitted = recipe.vote == "fitted" and bool(recipe.members)

    def data(sets: list[FeatureSet], batch_size: int, validate: bool) -> CorpusDataModule:
        share = recipe.validation if validate else None
        return CorpusDataModule(sets, fold, units, validation=share, batch_size=batch_size, seed=recipe.seed)

    watchers = {name: _Epochs(advance, member.patience) for name, member in recipe.learners().items()}
    modules = {
        name: _fit_member(
            member, data([features[name]], member.batch_size, fitted or bool(member.patience)), watchers[name]
        )
        for name, member in recipe.learners().items()
    }
    history = {name: watcher.history for name, watcher in watchers.items()}
    device = next(iter(features.values())).device
    if not recipe.members:
        return next(iter(modules.values())).model.to(device).eval(), history
    ensemble = SoftVotingEnsemble(modules, recipe.vote).to(device)
    if fitted:
        ensemble.fit_weights(data(list(features.values()), recipe.batch_size, True).val_dataloader())
    return ensemble.model.eval(), history
