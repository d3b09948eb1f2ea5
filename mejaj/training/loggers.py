"""Logs of a run: CSV files always, and Weights & Biases when the recipe asks for it. Only rank 0 writes them."""

import csv
import os
from pathlib import Path
from typing import Any, Self

from mejaj.core.errors import MejajError
from mejaj.core.files import new_file
from mejaj.core.schema import Recipe
from mejaj.datamodules.distributed import rank
from mejaj.evaluation.scores.metrics import decide
from mejaj.evaluation.scores.results import Results
from mejaj.training.workspace import Workspace

History = dict[str, list[float]]
"""Each logged value, such as `val_loss`, by epoch."""


def _rows(history: History) -> list[dict[str, float]]:
    curves = {name: values for name, values in history.items() if name != "start_val_loss"}
    epochs = enumerate(zip(*curves.values(), strict=True), 1)
    return [{"epoch": epoch, **dict(zip(curves, values, strict=True))} for epoch, values in epochs]


class Tracker:
    """Writes `logs/STAGE/MEMBER/metrics.csv`, whole after each epoch, so a continued run repeats no row."""

    def __init__(self, workspace: Workspace) -> None:
        self.workspace = workspace

    def log(self, stage: str, member: str, history: History) -> None:
        """Take a member's epochs so far."""
        if not rank():
            rows, path = _rows(history), self.workspace.out / "logs" / stage / member / "metrics.csv"
            with new_file(path) as partial, partial.open("w", newline="", encoding="utf-8") as file:
                csv.writer(file).writerows([rows[0], *(row.values() for row in rows)])

    def report(self, results: Results | None, metrics: dict[str, Any], model: Path) -> None:
        """Take the finished run."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, failure: type[BaseException] | None, *_: object) -> None:
        """End whatever is open."""


class WandbTracker(Tracker):
    """One wandb run for each stage and one for the result, in a group of their own."""

    def __init__(self, workspace: Workspace, recipe: Recipe) -> None:
        super().__init__(workspace)
        os.environ.setdefault("WANDB_ERROR_REPORTING", "false")
        self.recipe = recipe
        self.runs: dict[str, Any] = {}
        self.sent: dict[str, int] = {}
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
                    config=self.recipe.model_dump(mode="json", exclude={"data"}),
                    dir=self.workspace.out,
                    reinit="create_new",
                    settings=wandb.Settings(silent=True, console="off", disable_git=True, x_disable_meta=True),
                )
            except wandb.Error as error:
                raise MejajError(
                    f"logger=wandb could not start: {error}\nRun `wandb login`, or set WANDB_MODE=offline."
                ) from None
        return self.runs[stage]

    def log(self, stage: str, member: str, history: History) -> None:
        super().log(stage, member, history)
        run, rows = self._open(stage), _rows(history)
        if member not in self.sent:
            run.define_metric(f"{member}/*", step_metric=f"{member}/epoch")
        for row in rows[self.sent.get(member, 0) :]:
            run.log({f"{member}/{name}": value for name, value in row.items()})
        self.sent[member] = len(rows)

    def report(self, results: Results | None, metrics: dict[str, Any], model: Path) -> None:
        import wandb

        run = self._open("result")
        run.summary.update({key: metrics[key] for key in ("protocol", "scores", "intervals", "baseline")})
        if results and results.task.kind == "classes":
            guesses, names = decide("classes", results.scores).tolist(), list(results.task.labels)
            matrix = wandb.plot.confusion_matrix(y_true=results.truth.tolist(), preds=guesses, class_names=names)
            run.log({"confusion_matrix": matrix})
        if model.is_dir():
            run.log_artifact(model, name=f"model-{self.workspace.fingerprint[:8]}", type="model")

    def _finish(self, stages: set[str], failed: bool = False) -> None:
        for stage in stages:
            self.runs.pop(stage).finish(int(failed))
        self.sent = {}

    def __exit__(self, failure: type[BaseException] | None, *_: object) -> None:
        self._finish(set(self.runs), failure is not None)


def tracker_for(recipe: Recipe, workspace: Workspace) -> Tracker:
    return WandbTracker(workspace, recipe) if recipe.logger == "wandb" and not rank() else Tracker(workspace)
