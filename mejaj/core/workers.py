"""Worker processes, which fill the cache beside this one. Nothing waits for them or depends on them.

A worker runs this module and never the caller's script, so a script needs no main guard.
"""

import io
import os
import pickle
import subprocess
import sys
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from functools import partial
from importlib import import_module
from typing import Any

from mejaj.core.process import cores, importing, manage_memory

Job = Callable[[], Iterable[object]]
"""Work in steps. After each, a worker checks that the process which started it still runs."""

_SECONDS_TO_FINISH = 0.2


class _Limited(io.BytesIO):
    def __init__(self, most: int) -> None:
        super().__init__()
        self.most = most

    def write(self, data: Any) -> int:
        if self.tell() + memoryview(data).nbytes > self.most:
            raise pickle.PicklingError("Too large.")
        return super().write(data)


def pickled(value: object, most: int) -> bytes | None:
    """What a worker can be sent, or None if it takes over `most` bytes or cannot be pickled."""
    with suppress(pickle.PicklingError, AttributeError, TypeError, RuntimeError):
        pickle.dump(value, file := _Limited(most), pickle.HIGHEST_PROTOCOL)
        return file.getvalue()
    return None


class Worker:
    """A Python process that does jobs in turn. A job that fails ends it silently, for the caller does that work too."""

    def __init__(self) -> None:
        self.process = subprocess.Popen(
            [sys.executable, "-P", "-m", __name__],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            env=os.environ | {"PYTHONPATH": os.pathsep.join(map(str, sys.path))},
        )
        self._thread = ThreadPoolExecutor(1)
        self._jobs: list[Future[None]] = []

    def _run(self, job: Job) -> None:
        assert self.process.stdin and self.process.stdout
        pickle.dump(job, self.process.stdin)
        self.process.stdin.flush()
        self.process.stdout.readline()

    def submit(self, job: Job) -> Future[None]:
        """A future that is done when the job is, or the worker has ended."""
        self._jobs.append(self._thread.submit(self._run, job))
        return self._jobs[-1]

    def stop(self) -> None:
        wait(self._jobs, _SECONDS_TO_FINISH)  # Killed while it writes, it would leave a partial file.
        self.process.kill()
        self._thread.shutdown(cancel_futures=True)
        with suppress(OSError), self.process:  # It closes the pipes, one of which may hold a job's last bytes.
            pass


def _load(module: str) -> list[object]:
    with importing():
        return [import_module(module)]


class Pool:
    """Workers, started as they are needed."""

    def __init__(self) -> None:
        self._workers: list[Worker] = []

    def running(self) -> list[Worker]:
        return [worker for worker in self._workers if worker.process.poll() is None]

    def take(self, count: int) -> list[Worker]:
        """So many workers, or as many as can be started. A frozen application has no interpreter to start."""
        if sys.executable and not getattr(sys, "frozen", False):
            with suppress(OSError):
                self._workers.extend(Worker() for _ in range(count - len(self.running())))
        return self.running()[:count]

    def warm_up(self, module: str) -> None:
        """If this process has yet to import torch, a worker imports a module meanwhile, on a core that would idle."""
        if "torch" not in sys.modules and cores() > 1 and os.environ.get("OMP_NUM_THREADS") != "1":
            for worker in self.take(1):
                worker.submit(partial(_load, module))

    def stop(self) -> None:
        while self._workers:
            self._workers.pop().stop()


_current: ContextVar[Pool | None] = ContextVar("pool", default=None)


@contextmanager
def worker_pool() -> Iterator[Pool]:
    """The pool of an enclosing block, or else a new one whose workers end with this block."""
    if pool := _current.get():
        yield pool
        return
    token = _current.set(pool := Pool())
    try:
        yield pool
    finally:
        pool.stop()
        _current.reset(token)


def _serve() -> None:
    """A worker's life. It ends when either pipe breaks."""
    manage_memory()
    with os.fdopen(os.dup(1), "wb", buffering=0) as signs:
        os.dup2(2, 1)  # So that nothing else writes to the pipe.
        while True:
            for _ in pickle.load(sys.stdin.buffer)():
                signs.write(b".")
            signs.write(b"\n")


if __name__ == "__main__":
    _serve()
