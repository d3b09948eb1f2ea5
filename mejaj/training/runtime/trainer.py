"""One LightningModule's epochs on a Trainer: on every device, stopped early, logged, and continued after a kill."""

from typing import Any

import lightning
import numpy as np
import torch
from lightning.fabric.loggers import CSVLogger
from lightning.pytorch.callbacks import ProgressBar
from lightning.pytorch.loggers.logger import DummyLogger
from lightning.pytorch.plugins import TorchCheckpointIO
from lightning.pytorch.strategies import DDPStrategy

from mejaj.core.errors import RecipeError
from mejaj.core.schema import Training
from mejaj.datamodules.distributed import from_first, gathered, rank
from mejaj.training.runtime.context import History, RunContext
from mejaj.training.runtime.devices import quiet_lightning
from mejaj.training.runtime.randomness import reseed, seeded
from mejaj.training.workspace import Workspace
from mejaj.zoo.modules.base import ZooModule, cpu_state
from mejaj.zoo.modules.supervised import Supervised

_LATEST = "latest-epoch"


def _validation_loss(module: Supervised) -> float:
    return gathered(module.mean_loss(module.trainer.val_dataloaders or ()))[0]


class _Epochs(lightning.Callback):
    """What a continued fit needs to equal an unbroken one: a seed for each epoch, the logged values, and the best.

    With `patience` it stops on a stalled validation loss. Lightning's `EarlyStopping` keeps no weights to go back to.
    """

    def __init__(self, context: RunContext, patience: int | None, table: CSVLogger) -> None:
        self.context, self.patience, self.table = context, patience, table
        self.best: tuple[float, int, dict[str, torch.Tensor]] | None = None
        self.untuned: tuple[float, int, dict[str, torch.Tensor]] | None = None
        self.epochs = 0
        self.history: History = {}

    def _write(self, epoch: int) -> None:
        curves = {name: values for name, values in self.history.items() if name != "start_val_loss"}
        row = {name: values[epoch - 1] for name, values in curves.items() if len(values) >= epoch}
        self.table.log_metrics({"epoch": epoch, **row}, epoch)

    def state_dict(self) -> dict[str, Any]:
        return {"best": self.best, "untuned": self.untuned, "epochs": self.epochs, "history": self.history}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.best, self.epochs, self.history = state["best"], state["epochs"], state["history"]
        self.untuned = state["untuned"]
        self.context.advance(self.epochs)
        for epoch in range(self.epochs):  # The logger starts its file afresh, so no row of a killed epoch stays.
            self._write(epoch + 1)

    def on_train_epoch_start(self, trainer: lightning.Trainer, module: lightning.LightningModule) -> None:
        # A ridge start is a model in its own right, which an epoch must beat to be kept.
        if self.patience and not self.epochs and isinstance(module, Supervised) and module.ridge_head():
            start = _validation_loss(module), 0, cpu_state(module)
            self.history["start_val_loss"] = [round(start[0], 5)]
            # A tuned encoder's epochs show their worth only when finished, so the best meets the start at the end.
            self.best, self.untuned = (None, start) if module.tuned_parameters() else (start, None)
        # An epoch draws the same numbers whether or not the process ran the epochs before it.
        reseed(int(np.random.SeedSequence([self.context.seed, self.epochs, rank()]).generate_state(1)[0]))

    def on_train_epoch_end(self, trainer: lightning.Trainer, module: lightning.LightningModule) -> None:
        self.context.advance()
        self.epochs += 1
        if not trainer.callback_metrics["train_loss"].isfinite():
            raise RecipeError("Training diverged: the loss is not finite. Lower lr.")
        for name, value in trainer.callback_metrics.items():
            if self.epochs == 1 or name in self.history:  # A value that a callback logs only later has no curve.
                self.history.setdefault(name, []).append(round(float(value), 5))
        self._write(self.epochs)
        if self.patience:
            loss = float(trainer.callback_metrics["val_loss"])
            if self.best is None or loss < self.best[0]:
                self.best = loss, self.epochs, cpu_state(module)
            trainer.should_stop |= self.epochs - self.best[1] >= self.patience

    def on_train_end(self, trainer: lightning.Trainer, module: lightning.LightningModule) -> None:
        self.context.advance((trainer.max_epochs or 0) - self.epochs)
        if self.best:
            module.load_state_dict(self.best[2])
        if self.untuned and isinstance(module, Supervised):
            module.finish()
            if _validation_loss(module) >= self.untuned[0]:
                module.load_state_dict(self.untuned[2])


class _EachEpoch(lightning.pytorch.callbacks.Checkpoint):
    """Asks for a checkpoint after each epoch but the last."""

    def on_train_epoch_end(self, trainer: lightning.Trainer, module: lightning.LightningModule) -> None:
        if not trainer.should_stop and trainer.current_epoch + 1 != trainer.max_epochs:
            trainer.save_checkpoint(_LATEST, weights_only=False)


class _Checkpoints(TorchCheckpointIO):
    """Keeps the latest checkpoint in the workspace, which other nodes need not see. A user's go where they ask."""

    def __init__(self, workspace: Workspace, name: str) -> None:
        self.workspace, self.name = workspace, name
        self.last = workspace.load(name)

    def save_checkpoint(self, checkpoint: dict[str, Any], path: Any, storage_options: Any = None) -> None:
        if path == _LATEST:
            self.workspace.save(self.name, checkpoint)
        else:
            super().save_checkpoint(checkpoint, path, storage_options)

    def load_checkpoint(self, path: Any, map_location: Any = None, weights_only: bool | None = None) -> dict[str, Any]:
        last, self.last = self.last, None
        return last or {}


def run_epochs(
    module: lightning.LightningModule, data: Any, training: Training, context: RunContext, stage: str, member: str
) -> History:
    """Train a module that logs `train_loss`, or give it the weights that it reached in an earlier process.

    Args:
        module: It ends with the same weights on every rank.
        data: A LightningDataModule, or a DataLoader to train on.
        training: The recipe's keys for the Trainer.
        context: The run.
        stage: A name for the fold or other stage, such as `fold-0`.
        member: A name for the module within the stage.
    """
    name = f"{stage}.{member}"
    done: dict[str, Any] | None = context.workspace.load(f"{name}.done")
    if done is None:
        epochs = _Epochs(
            context,
            training.patience,
            CSVLogger(context.workspace.out / "logs", stage, member, flush_logs_every_n_steps=1),
        )
        validates = bool(training.patience) or (context.callbacks.validate and isinstance(module, ZooModule))
        checkpoints = _Checkpoints(context.workspace, f"{name}.epoch")
        with quiet_lightning(), seeded(context.seed), context.callbacks.for_fit(stage, member, validates) as own:
            options = context.devices.options(DDPStrategy, find_unused_parameters=True)
            options["plugins"].append(checkpoints)
            lightning.Trainer(
                **options,
                max_epochs=training.epochs,
                precision=training.precision,
                accumulate_grad_batches=training.accumulate,
                callbacks=[*own, epochs, _EachEpoch()],
                limit_val_batches=None if validates else 0,
                num_sanity_val_steps=0,
                logger=context.tracker.loggers(stage, member) or DummyLogger(),
                enable_progress_bar=any(isinstance(callback, ProgressBar) for callback in own),
                enable_model_summary=False,
                default_root_dir=context.workspace.folder,
            ).fit(module, data, ckpt_path=checkpoints.name if checkpoints.last else None)
        done = from_first(lambda: dict[str, Any](state=cpu_state(module), history=epochs.history))
        context.workspace.save(f"{name}.done", done)
        context.workspace.discard(checkpoints.name)
    else:
        context.advance(training.epochs)
    module.load_state_dict(done["state"])
    return done["history"]
