"""A run folder while it is being filled: its lock, and the finished work that the same command continues from."""

import errno
import io
import itertools
import json
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import filelock

from mejaj.core.console import say
from mejaj.core.errors import MejajError
from mejaj.core.files import new_file, refuse_existing

UNFINISHED = ".unfinished"
"""The folder inside a run that holds its work. It is made first and removed last."""

METRICS = "metrics.json"


def refuse_foreign(out: Path) -> None:
    """Raise if `out` holds something that is no run, finished or not."""
    if not ((out / UNFINISHED).is_dir() or (out / METRICS).is_file()):
        refuse_existing(out)


def _finished_as(out: Path) -> str | None:
    try:
        return str(json.loads((out / METRICS).read_bytes()).get("fingerprint"))
    except FileNotFoundError:
        return None
    except (ValueError, AttributeError):
        return ""


def _remove_folders(*paths: Path) -> None:
    for path in filter(Path.is_dir, paths):
        shutil.rmtree(path, ignore_errors=True)


@dataclass(frozen=True)
class Workspace:
    """A run's folder and the fingerprint of its recipe and data. Only rank 0 touches the disk."""

    out: Path
    fingerprint: str

    @classmethod
    def default(cls, name: str, fingerprint: str) -> "Workspace":
        """Among `runs/NAME`, `runs/NAME-2`, ...: this run's unfinished folder, or else the first that is free."""
        begun = sorted(Path("runs").glob(f"*/{UNFINISHED}/{fingerprint}"))
        places = (Path("runs", f"{name}-{count}" if count > 1 else name) for count in itertools.count(1))
        return cls(begun[0].parents[1] if begun else next(place for place in places if not place.exists()), fingerprint)

    @property
    def folder(self) -> Path:
        return self.out / UNFINISHED / self.fingerprint

    def finished(self) -> bool:
        """Whether this very run is complete. Another finished run is never overwritten."""
        if (found := _finished_as(self.out)) not in (None, self.fingerprint):
            refuse_existing(self.out)
        return found is not None

    @contextmanager
    def claimed(self) -> Iterator[None]:
        """Hold the folder while the run goes on. Its work is deleted once the run is complete, and not before."""
        refuse_foreign(self.out)
        work, existed, finished = self.folder.parent, self.out.exists(), self.finished()
        work.mkdir(parents=True, exist_ok=True)
        try:
            lock = filelock.FileLock(work / "lock").acquire(timeout=0)
        except filelock.Timeout:
            raise MejajError(
                f"Another process is training in {self.out}. Wait for it, or give another --out."
            ) from None
        spent: list[Path] = []
        try:
            with lock:
                if finished:
                    say(f"{self.out} already holds this run, so nothing is trained.")
                elif self.folder.exists():
                    say(f"Continuing the unfinished run in {self.out}.")
                elif any(work.glob("*/*.ckpt")):
                    say(f"The unfinished run in {self.out} had other settings or data, so this one starts afresh.")
                    shutil.rmtree(self.out / "logs", ignore_errors=True)
                self.folder.mkdir(exist_ok=True)
                try:
                    yield
                except Exception:
                    if not finished and not any(work.glob("*/*.ckpt")):
                        _remove_folders(self.out / "logs", self.out / "wandb", *work.iterdir())
                        spent = [work] if existed else [work, self.out]
                    raise
                _remove_folders(*work.iterdir())
                spent = [work]
        except OSError as error:
            if error.errno not in (errno.ENOSPC, errno.EDQUOT):
                raise
            raise MejajError(
                f"The disk is full ({error}). What has been trained is kept in {self.out}: "
                "make room there and in the cache, then give the same command again."
            ) from None
        finally:
            # Windows cannot delete a file that is open, and NFS leaves a stand-in. So the lock goes once it is closed.
            with suppress(OSError):
                for folder in spent:
                    (work / "lock").unlink(missing_ok=True)
                    folder.rmdir()

    def save(self, name: str, state: dict[str, Any]) -> None:
        """Keep tensors and plain values."""
        import torch

        from mejaj.datamodules.distributed import rank

        if not rank():
            torch.save(state, buffer := io.BytesIO())  # Writing a file itself, torch reports a full disk as a bug.
            with new_file(self.folder / f"{name}.ckpt") as partial:
                partial.write_bytes(buffer.getbuffer())

    def load(self, name: str) -> dict[str, Any] | None:
        """What `save` kept, on every rank."""
        import torch

        from mejaj.datamodules.distributed import from_first

        path = self.folder / f"{name}.ckpt"
        return from_first(lambda: torch.load(path, "cpu", weights_only=True) if path.exists() else None)

    def discard(self, pattern: str) -> None:
        """Delete what later work has made needless."""
        from mejaj.datamodules.distributed import rank

        for path in () if rank() else self.folder.glob(f"{pattern}.ckpt"):
            path.unlink()

    def publish(self, write: Callable[[Path], None]) -> None:
        """Move the results that `write` puts in a folder into the run: the model first, and `metrics.json` last."""
        staged = self.folder / "results"
        shutil.rmtree(staged, ignore_errors=True)
        staged.mkdir()
        write(staged)
        for entry in sorted(staged.iterdir(), key=lambda entry: (entry.is_file(), entry.name == METRICS)):
            if (target := self.out / entry.name).is_dir():
                target.rename(self.folder / "results" / f".{entry.name}.old")
            entry.replace(target)
