"""Starting a process for each rank. The parent only waits, and imports no torch, so that the ranks start at once."""

import os
import pickle
import socket
import sys
import threading
import time
import traceback
from collections.abc import Callable
from contextlib import suppress
from multiprocessing import get_context, parent_process
from multiprocessing.connection import Connection, wait
from typing import Any, TypeVar

from mejaj.core import process
from mejaj.core.console import silence
from mejaj.core.errors import MejajError

Result = TypeVar("Result")

_SECONDS_TO_TIDY_UP = 5.0


def _environment(count: int) -> dict[str, str]:
    """What the ranks' environments need, unless the user has set it."""
    with socket.create_server(("127.0.0.1", 0)) as server:
        port = server.getsockname()[1]
    return {
        "MASTER_PORT": str(port),
        "OMP_NUM_THREADS": str(max(process.cores() // count, 1)),
        "TORCH_CPP_LOG_LEVEL": "ERROR",  # DDP remarks on every network that uses all its layers.
    }


def _end_with_parent() -> None:
    if parent := parent_process():
        parent.join()
        os._exit(1)


def _rank(job: bytes, place: int, defaults: dict[str, str], answer: Connection) -> None:
    """A rank's process. A user's mistake goes back to the parent as it is, not as a traceback."""
    threading.Thread(target=_end_with_parent, daemon=True).start()
    # To Lightning, LOCAL_RANK says that the processes have been started. RANK is what it goes by until they meet.
    own = {"LOCAL_RANK": str(place), "RANK": str(place), "NODE_RANK": "0", "MASTER_ADDR": "127.0.0.1"}
    os.environ.update(defaults | dict(os.environ) | own)
    with suppress(KeyboardInterrupt), silence(place > 0):
        try:
            answer.send(pickle.loads(job)())
        except (MejajError, OSError) as error:
            answer.send(error)
        except Exception:
            answer.send(RuntimeError(f"Rank {place} failed.\n\n{traceback.format_exc()}"))


def _results(answers: list[Connection]) -> list[Any]:
    found: dict[Connection, Any] = {}
    while waiting := [answer for answer in answers if answer not in found]:
        ready: list[Any] = wait(waiting)
        for answer in ready:
            try:
                found[answer] = answer.recv()
            except EOFError:
                found[answer] = MejajError(
                    f"Training stopped: rank {answers.index(answer)} was killed or crashed, as when memory runs out. "
                    "Give the same command again to continue."
                )
        if errors := [value for value in found.values() if isinstance(value, Exception)]:
            # The other ranks then fail in their next meeting, with a RuntimeError that hides the cause.
            raise min(errors, key=lambda error: isinstance(error, RuntimeError))
    return [found[answer] for answer in answers]


def spawn(job: Callable[[], Result], count: int) -> Result:
    """Call `job` in `count` new processes, and give the first one's result. When one fails, all end."""
    import cloudpickle  # It also sends the classes of a script or a notebook, which a new process cannot import.

    context, pickled, defaults = get_context("spawn"), cloudpickle.dumps(job), _environment(count)
    main = sys.modules["__main__"]
    ranks: list[Any] = []
    answers: list[Any] = []
    try:
        # Python would run the caller's script again in each process, unless it had a main guard.
        sys.modules["__main__"] = process
        for place in range(count):
            answer, theirs = context.Pipe(duplex=False)
            with theirs:
                (started := context.Process(target=_rank, args=(pickled, place, defaults, theirs))).start()
            ranks.append(started)
            answers.append(answer)
        sys.modules["__main__"] = main
        result: Result = _results(answers)[0]
        for started in ranks:
            started.join()
        return result
    finally:
        sys.modules["__main__"], end = main, time.monotonic() + _SECONDS_TO_TIDY_UP
        for started in ranks:
            started.join(max(end - time.monotonic(), 0))
            started.kill()  # A rank that waits in a collective would not answer a gentler signal.
            started.join()
