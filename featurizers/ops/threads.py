"""Work on many clips at once, one clip to a core."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from threading import Barrier
from typing import TypeVar

import torch

Item = TypeVar("Item")
Result = TypeVar("Result")


def _use_one_core() -> None:
    torch.get_num_threads()  # The first call resets a thread to the global count, so it must come before ours.
    torch.set_num_threads(1)


@contextmanager
def on_cores(count: int) -> Iterator[None]:
    """With torch, and so `map_on_cores`, kept to some cores."""
    before = torch.get_num_threads()
    torch.set_num_threads(count)
    try:
        yield
    finally:
        torch.set_num_threads(before)


def started_pool(threads: int) -> ThreadPoolExecutor:
    """Lasting threads, each of which keeps torch to one core. Threads that start later have all the cores as before."""
    pool, everyone = ThreadPoolExecutor(threads, initializer=_use_one_core), Barrier(threads)
    with on_cores(1):
        list(pool.map(Barrier.wait, [everyone] * threads))
    return pool


def map_on_cores(function: Callable[[Item], Result], items: Iterable[Item], threads: int = 0) -> Iterator[Result]:
    """`map`, in order, on `threads` or as many as torch may use, each of which keeps torch to one core.

    Short clips run faster side by side than split among cores, and a result is then the same to the last bit whatever
    the number of cores. Only a few items are started ahead of the reader, so memory stays bounded.
    """
    cores = torch.get_num_threads()
    if (threads := threads or cores) == 1:
        yield from map(function, items)
        return
    pool = ThreadPoolExecutor(threads, initializer=_use_one_core)
    pending: deque[Future[Result]] = deque()
    try:
        for item in items:
            pending.append(pool.submit(function, item))
            if len(pending) > 2 * threads:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)
        torch.set_num_threads(cores)
