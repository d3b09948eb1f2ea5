"""Settings of the Python process. This is also the main module of a spawned rank."""

import atexit
import gc
import io
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager


def cores() -> int:
    """How many this process may run on."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@contextmanager
def importing() -> Iterator[None]:
    """Without the garbage collector, which would spend half a second on torch's and Lightning's lasting objects."""
    enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if enabled:
            gc.freeze()
            gc.unfreeze()  # They are now in the oldest generation, unvisited.
            gc.enable()


def manage_memory() -> None:
    """For a process that is ours alone: collect garbage seldom and never on exit, and use freed memory again."""
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    # glibc returns tensors' pages to the system, and faults them in again, until it has seen a block this large freed.
    bytes(31 << 20)


def write_any_text() -> None:
    """Write UTF-8 to files and pipes, where Windows would use a code page that lacks most scripts."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            errors = "backslashreplace" if stream.errors == "strict" else stream.errors
            stream.reconfigure(encoding=stream.encoding if stream.isatty() else "utf-8", errors=errors)


if __name__ == "__mp_main__":
    manage_memory()
    write_any_text()
