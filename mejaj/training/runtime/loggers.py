"""A run's Lightning loggers: the recipe's and the user's own. Only rank 0 has any."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Self

from lightning.pytorch.loggers import Logger, TensorBoardLogger, WandbLogger

from mejaj.core.errors import MejajError
from mejaj.core.schema import Recipe
from mejaj.datamodules.distributed import rank
from mejaj.evaluation.scores.metrics import decide
from mejaj.evaluation.scores.results import Results
from mejaj.training.workspace import Workspace
from mejaj.zoo.storage.saving import public_files


class _Prefixed(Logger):
    """One fit's view of a logger that several share. Its values get a prefix, and its end does not end the logger."""

    def __init__(self, logger: Logger, prefix: str) -> None:
        self.logger, self.prefix = logger, prefix

    def __getattr__(self, name: str) -> Any:
        return getattr(self.logger, name)

    @property
    def name(self) -> str | None:
        return self.logger.name

    @property
    def version(self) -> int | str | None:
        return self.logger.version

    def log_metrics(self, metrics: Mapping[str, float], step: int | None = None) -> None:
        self.logger.log_metrics({f"{self.prefix}/{name}": value for name, value in metrics.items()}, step)

    def log_hyperparams(self, *_: Any, **__: Any) -> None:
        """The logger has the whole recipe."""

    def save(self) -> None:
        self.logger.save()


class Tracker:
    """Gives each fit the user's loggers, with its values as `STAGE/MEMBER/NAME`, and gives them the run's scores."""

    def __init__(self, workspace: Workspace, recipe: Recipe, own: Sequence[Logger] = ()) -> None:
        self.workspace, self.own = workspace, own
        self.settings = recipe.model_dump(mode="json", exclude={"data", "audio_root"})
        for logger in own:
            logger.log_hyperparams(self.settings)

    def loggers(self, stage: str, member: str) -> list[Logger]:
        """Those of one fit's Trainer."""
        return [_Prefixed(logger, f"{stage}/{member}") for logger in self.own]

    def report(self, results: Results | None, metrics: dict[str, Any], model: Path) -> None:
        """Take the finished run."""
        for logger in self.own if metrics["scores"] else ():
            logger.log_metrics({name: value for name, value in metrics["scores"].items() if value is not None}, 0)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, failure: type[BaseException] | None, *_: object) -> None:
        for logger in self.own:
            logger.finalize("failed" if failure else "success")


class TensorBoardTracker(Tracker):
    """Events beside each fit's CSV file."""

    def __init__(self, workspace: Workspace, recipe: Recipe, own: Sequence[Logger] = ()) -> None:
        super().__init__(workspace, recipe, own)
        try:
            self.loggers("", "")  # Before the long work. It writes nothing yet.
        except ModuleNotFoundError:
            raise MejajError("logger=tensorboard needs the package tensorboard. Install it with pip.") from None

    def loggers(self, stage: str, member: str) -> list[Logger]:
        events = TensorBoardLogger(self.workspace.out / "logs", stage, member, default_hp_metric=False)
        return [*super().loggers(stage, member), events]


class WandbTracker(Tracker):
    """One wandb run for each stage and one for the result, in a group of their own."""

    def __init__(self, workspace: Workspace, recipe: Recipe, own: Sequence[Logger] = ()) -> None:
        super().__init__(workspace, recipe, own)
        os.environ.setdefault("WANDB_ERROR_REPORTING", "false")
        self.runs: dict[str, Any] = {}
        self._open("result")  # Before the long work, so that a missing key stops the run at once.

    def _open(self, stage: str) -> Any:
        import wandb

        if stage not in self.runs:
            self._finish(self.runs.keys() - {"result"})
            try:
                self.runs[stage] = wandb.init(
                    project=os.environ.get("WANDB_PROJECT", "mejaj"),
                    group=f"{self.workspace.out.resolve().name}-{self.workspace.fingerprint[:8]}",
                    name=stage,
                    job_type=stage.rstrip("-0123456789"),
                    config=self.settings,
                    dir=self.workspace.out,
                    reinit="create_new",
                    settings=wandb.Settings(silent=True, console="off", disable_git=True, x_disable_meta=True),
                )
            except wandb.Error as error:
                raise MejajError(
                    f"logger=wandb could not start: {error}\nRun `wandb login`, or set WANDB_MODE=offline."
                ) from None
        return self.runs[stage]

    def loggers(self, stage: str, member: str) -> list[Logger]:
        (run := self._open(stage)).define_metric(f"{member}/*", step_metric=f"{member}/epoch")
        return [*super().loggers(stage, member), _Prefixed(WandbLogger(experiment=run), member)]

    def report(self, results: Results | None, metrics: dict[str, Any], model: Path) -> None:
        import wandb

        super().report(results, metrics, model)
        run = self._open("result")
        run.summary.update({key: metrics[key] for key in ("protocol", "scores", "intervals", "baseline")})
        if results and results.task.kind == "classes":
            guesses, names = decide("classes", results.scores).tolist(), list(results.task.labels)
            matrix = wandb.plot.confusion_matrix(y_true=results.truth.tolist(), preds=guesses, class_names=names)
            run.log({"confusion_matrix": matrix})
        if model.is_dir():
            artifact = wandb.Artifact(f"model-{self.workspace.fingerprint[:8]}", "model")
            for name, content in public_files(model).items():
                with artifact.new_file(name, "wb") as file:
                    file.write(content)
            run.log_artifact(artifact)

    def _finish(self, stages: set[str], failed: bool = False) -> None:
        for stage in stages:
            self.runs.pop(stage).finish(int(failed))

    def __exit__(self, failure: type[BaseException] | None, *_: object) -> None:
        super().__exit__(failure)
        self._finish(set(self.runs), failure is not None)


def tracker_for(recipe: Recipe, workspace: Workspace, own: Sequence[Logger]) -> Tracker:
    kind = {"csv": Tracker, "tensorboard": TensorBoardTracker, "wandb": WandbTracker}[recipe.logger]
    return Tracker(workspace, recipe) if rank() else kind(workspace, recipe, own)
