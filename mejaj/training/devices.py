"""Running one job on every device: alone, in processes that Lightning starts, or in those of torchrun or SLURM."""

import logging
import os
import pickle
import sys
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from multiprocessing import get_context
from typing import TYPE_CHECKING, Any, TypeVar

from mejaj.core import process
from mejaj.core.console import silence
from mejaj.core.errors import MejajError

if TYPE_CHECKING:
    from lightning import Fabric

Result = TypeVar("Result")


@contextmanager
def quiet_lightning() -> Iterator[None]:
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
        given = os.environ
        if "TORCHELASTIC_RUN_ID" in given:
            count = int(given["LOCAL_WORLD_SIZE"])
            found = cls(count, int(given["WORLD_SIZE"]) // count, "torchrun", int(given["RANK"]))
        # A batch script also sees SLURM_NTASKS, though it is one process until it calls srun.
        elif int(given.get("SLURM_NTASKS", 1)) > 1 and (wanted or "SLURM_STEP_ID" in given):
            nodes = int(given.get("SLURM_NNODES", 1))
            if nodes > 1 and "SLURM_NTASKS_PER_NODE" not in given:
                raise MejajError("On several nodes, give SLURM --ntasks-per-node=N with the N of --devices.")
            given.setdefault("SLURM_NTASKS_PER_NODE", given["SLURM_NTASKS"])  # Lightning insists on it.
            found = cls(int(given["SLURM_NTASKS"]) // nodes, nodes, "SLURM", int(given.get("SLURM_PROCID", 0)))
        else:
            return cls(wanted or 1)
        if wanted not in (None, found.count):
            raise MejajError(
                f"{found.launcher} starts {found.count} process(es) on each node, but --devices is {wanted}. "
                "Make them equal."
            )
        return found

    @property
    def spawns(self) -> bool:
        """Whether `run` starts the processes itself."""
        return self.count > 1 and not self.launcher

    def check(self) -> None:
        """Raise if this machine has too few."""
        import torch

        if gpus := torch.cuda.device_count():
            most, what = gpus, f"{gpus} GPU(s)"
        else:
            most = self.count if self.launcher else os.cpu_count() or 1
            what = f"no GPU and {most} core(s)"
        if self.count > most:
            raise MejajError(f"{self.count} devices were asked for, but this machine has {what}. Lower --devices.")

    def options(self, strategy: Callable[..., Any], **settings: Any) -> dict[str, Any]:
        """The arguments of a `Trainer` or a `Fabric`, given its own `DDPStrategy` class."""
        import torch
        from lightning.fabric.plugins import environments

        from mejaj.datamodules import distributed as ranks

        several = self.count * self.nodes > 1
        kinds = {"torchrun": environments.TorchElasticEnvironment, "SLURM": environments.SLURMEnvironment}
        kind = kinds[self.launcher] if several and self.launcher else environments.LightningEnvironment
        return {
            "accelerator": "cuda" if torch.cuda.is_available() else "cpu",
            "devices": self.count,
            "num_nodes": self.nodes,
            "strategy": strategy(timeout=ranks.TIMEOUT, **settings) if several else "auto",
            "plugins": [kind(auto_requeue=False) if kind is environments.SLURMEnvironment else kind()],
        }

    def run(self, job: Callable[[], Result]) -> Result:
        """Call `job` on every rank, and give rank 0's result; under a launcher, this rank's own."""
        if self.count * self.nodes == 1:
            return job()
        from lightning import Fabric
        from lightning.fabric.strategies import DDPStrategy

        with quiet_lightning():
            fabric = Fabric(**self.options(DDPStrategy, start_method="spawn" if self.spawns else "popen"))
            return _spawn(fabric, _Rank(job, self.count)) if self.spawns else fabric.launch(lambda _: job())


class _Rank:
    """A spawned process's work. A user's mistake goes back to the parent as it is, not as a traceback."""

    def __init__(self, job: Callable[[], Any], count: int) -> None:
        context, pickled = get_context("spawn"), pickle.dumps(job)
        self.jobs, self.mistakes = context.Queue(), context.SimpleQueue()
        # As an argument, a job that overfills a pipe would hold back each process until the last had done its imports.
        self.jobs.cancel_join_thread()
        for _ in range(count):
            self.jobs.put(pickled)

    def __setstate__(self, state: dict[str, Any]) -> None:
        # The new process greets the user before it is called.
        logging.getLogger("lightning.fabric").setLevel(logging.ERROR)
        logging.getLogger("lightning.pytorch").setLevel(logging.ERROR)
        self.__dict__.update(state)

    def __call__(self, fabric: "Fabric") -> Any:
        try:
            with silence(fabric.global_rank > 0):
                return pickle.loads(self.jobs.get())()
        except (MejajError, OSError) as error:
            self.mistakes.put(error)
            raise


def _spawn(fabric: "Fabric", work: _Rank) -> Any:
    from torch.multiprocessing.spawn import ProcessException, ProcessExitedException

    main, environment = sys.modules["__main__"], dict(os.environ)
    # Python would run the caller's script again in each process, unless it had a main guard. The job needs none of it.
    sys.modules["__main__"] = process
    os.environ.setdefault("TORCH_CPP_LOG_LEVEL", "ERROR")  # DDP remarks on every network that uses all its layers.
    logging.getLogger("torch.multiprocessing.spawn").setLevel(logging.ERROR)
    try:
        return fabric.launch(work)
    except ProcessException as error:
        if not work.mistakes.empty():
            raise work.mistakes.get() from None
        if isinstance(error, ProcessExitedException):
            raise MejajError(f"Training stopped: {error}. Give the same command again to continue.") from None
        raise
    finally:
        sys.modules["__main__"] = main
        for name in os.environ.keys() - environment.keys():
            del os.environ[name]
