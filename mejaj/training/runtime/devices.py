"""Running one job on every device: alone, in processes that it starts, or in those of torchrun or SLURM."""

import logging
import os
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeVar

from mejaj.core.errors import MejajError
from mejaj.core.process import importing
from mejaj.training.runtime.spawning import spawn

Result = TypeVar("Result")

_NO_STEP = 0xFFFFFFF0
"""SLURM numbers a batch script's step and an interactive one from here up."""


@contextmanager
def quiet_lightning() -> Iterator[None]:
    """Without Lightning's banners and tips, which are about settings that a recipe's user does not have."""
    loggers = [logging.getLogger(f"lightning.{part}") for part in ("pytorch", "fabric")]
    levels = [logger.level for logger in loggers]
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", module=r"lightning\.")
        warnings.filterwarnings("ignore", "Experiment logs directory")
        try:
            for logger in loggers:
                logger.setLevel(logging.ERROR)
            yield
        finally:
            for logger, level in zip(loggers, levels, strict=True):
                logger.setLevel(level)


def _started_by_srun() -> bool:
    """Whether this is one task of several. A batch script or a shell sees the same counts, though it is one process."""
    step = int(os.environ.get("SLURM_STEP_ID", _NO_STEP))
    return int(os.environ.get("SLURM_NTASKS", 1)) > 1 and 0 <= step < _NO_STEP and "SLURM_PTY_PORT" not in os.environ


def _gpus_are_bound() -> bool:
    """Whether SLURM shows each task only its own GPUs, as with `--gpus-per-task`."""
    binding = os.environ.get("SLURM_GPU_BIND", "none") != "none" or "gpu" in os.environ.get("SLURM_TRES_PER_TASK", "")
    return binding or "SLURM_GPUS_PER_TASK" in os.environ


@dataclass(frozen=True)
class Devices:
    """`count` devices on each of `nodes` machines. `launcher` names what has already started a process for each."""

    count: int = 1
    nodes: int = 1
    launcher: str | None = None
    rank: int = 0

    @classmethod
    def find(cls, wanted: int | None) -> "Devices":
        """What `--devices` means here."""
        if wanted is not None and (not isinstance(wanted, int) or wanted < 1):
            raise MejajError(f"--devices must be a whole number from 1, not {wanted!r}.")
        given, nodes = os.environ, int(os.environ.get("SLURM_NNODES", 1))
        if "TORCHELASTIC_RUN_ID" in given:
            launcher = "torchrun"
        elif _started_by_srun():
            if nodes > 1 and "SLURM_NTASKS_PER_NODE" not in given:
                raise MejajError("On several nodes, give SLURM --ntasks-per-node=N with the N of --devices.")
            given.setdefault("SLURM_NTASKS_PER_NODE", given["SLURM_NTASKS"])  # Lightning insists on it.
            launcher = "SLURM"
        elif wanted and nodes > 1:
            raise MejajError(f"This SLURM job has {nodes} nodes, and only srun reaches them. Put srun before mejaj.")
        else:
            return cls(wanted or 1)
        from mejaj.training.runtime.clusters import environment

        cluster = environment(launcher)
        count = int(given["LOCAL_WORLD_SIZE"]) if launcher == "torchrun" else cluster.world_size() // nodes
        found = cls(count, cluster.world_size() // count, launcher, cluster.global_rank())
        if wanted not in (None, found.count):
            raise MejajError(
                f"{found.launcher} starts {found.count} process(es) on each node, but --devices is {wanted}. "
                "Make them equal, or leave --devices out."
            )
        return found

    @property
    def spawns(self) -> bool:
        """Whether `run` starts the processes itself."""
        return self.count > 1 and not self.launcher

    def _sees_only_its_own(self) -> bool:
        import torch

        return self.launcher == "SLURM" and _gpus_are_bound() and torch.cuda.device_count() < self.count

    def check(self) -> None:
        """Raise if this machine has too few."""
        import torch

        gpus = torch.cuda.device_count() if torch.cuda.is_available() else 0
        if self.launcher and 0 < gpus < self.count and not self._sees_only_its_own():
            raise MejajError(
                f"{self.launcher} starts {self.count} processes on each node, but they see {gpus} GPU(s). "
                "Ask it for as many GPUs as processes."
            )
        if not self.launcher and self.count > (most := gpus or os.cpu_count() or 1):
            what = f"{gpus} GPU(s)" if gpus else f"no GPU and {most} core(s)"
            raise MejajError(f"{self.count} devices were asked for, but this machine has {what}. Lower --devices.")

    def options(self, strategy: Callable[..., Any], **settings: Any) -> dict[str, Any]:
        """The arguments of a `Trainer` or a `Fabric`, given its own `DDPStrategy` class."""
        import torch

        from mejaj.datamodules import distributed as ranks
        from mejaj.training.runtime.clusters import OneDevicePerTask, environment

        several, alone = self.count * self.nodes > 1, self._sees_only_its_own()
        return {
            "accelerator": "cuda" if torch.cuda.is_available() else "cpu",
            "devices": 1 if alone else self.count,
            "num_nodes": self.count * self.nodes if alone else self.nodes,
            "strategy": strategy(timeout=ranks.TIMEOUT, **settings) if several else "auto",
            "plugins": [
                OneDevicePerTask(auto_requeue=False) if alone else environment(self.launcher if several else None)
            ],
        }

    def run(self, job: Callable[[], Result]) -> Result:
        """Call `job` on every rank, and give rank 0's result; under a launcher, this rank's own."""
        if not self.spawns:
            return self._on_rank(job)
        if self.count > (os.cpu_count() or 1):  # Otherwise the ranks check, which spares importing torch first.
            self.check()
        return spawn(partial(self._on_rank, job), self.count)

    def _on_rank(self, job: Callable[[], Result]) -> Result:
        with importing():
            self.check()
        if self.count * self.nodes == 1:
            return job()
        with importing():
            from lightning import Fabric
            from lightning.fabric.strategies import DDPStrategy

        with quiet_lightning():
            return Fabric(**self.options(DDPStrategy)).launch(lambda _: job())


class OwnDevice(Devices):
    """The device that this process has been given, for work that a rank does alone."""

    def options(self, strategy: Callable[..., Any], **settings: Any) -> dict[str, Any]:
        import torch

        gpu = {"devices": [torch.cuda.current_device()]} if torch.cuda.is_available() else {}
        return super().options(strategy, **settings) | gpu
