"""Filling a store on every core. A short clip takes many small steps, between which threads queue for Python's lock."""

import io
import pickle
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future
from functools import partial
from time import process_time
from typing import Any, Generic, TypeVar

import torch

from mejaj.core.process import importing
from mejaj.core.workers import Pool, pickled, worker_pool
from mejaj.datamodules.distributed import world_size
from mejaj.datamodules.features.cache import Store
from mejaj.featurizers.ops.threads import map_on_cores, on_cores

Item = TypeVar("Item")
Result = TypeVar("Result")

# Each worker holds torch and a copy of what it is sent.
_MOST_WORKERS, _MOST_BYTES = 3, 256 << 20
# CPU seconds: for which the work is timed, that must remain for a running worker, and for each that must be started.
_TRIAL, _WORTH_SENDING, _WORTH_STARTING = 0.1, 0.5, 3.0


def _in_worker(function: io.BytesIO, items: Sequence[Any], cores: int) -> Iterator[object]:
    with importing(), function:  # Closing it frees the bytes, which are as many as the weights.
        loaded = pickle.load(function)
    with on_cores(cores):
        yield from map_on_cores(loaded, items)


class Filling(Generic[Item, Result]):
    """`map_on_cores` for a function that computes only what `store` lacks, and writes it there.

    If that takes long, worker processes get a part of the cores and go through the items from the end. This process
    still goes through them all, so every result and error is its own.

    Args:
        function: What is done for each item.
        items: They must be picklable.
        store: Its `written` shows how much of the work is more than reading.
        portable: What workers call in place of `function`; None to have no workers.
        threads: As for `map_on_cores`, while no worker runs.
    """

    def __init__(
        self,
        function: Callable[[Item], Result],
        items: Sequence[Item],
        store: Store,
        portable: Callable[[Item], object] | None,
        threads: int = 0,
    ) -> None:
        self._function, self._pending, self._store, self._threads = function, deque(items), store, threads
        self._cores = torch.get_num_threads()
        self._most = min(self._cores - 1, _MOST_WORKERS)
        self._portable = portable if self._most and world_size() == 1 else None
        self._early: list[Result] = []
        self._jobs: list[Future[None]] = []

    def _map_while(self, condition: Callable[[], object], threads: int = 0) -> Iterator[Result]:
        def items() -> Iterator[Item]:
            while self._pending and condition():
                yield self._pending.popleft()

        return map_on_cores(self._function, items(), threads)

    def _hand_out(self, pool: Pool, wanted: int) -> None:
        if function := pickled(self._portable, _MOST_BYTES):
            workers = pool.take(min(wanted, self._most, _MOST_BYTES // len(function)))
            backwards, cores = list(reversed(self._pending)), self._cores // (len(workers) + 1)
            for place, worker in enumerate(workers):
                job = partial(_in_worker, io.BytesIO(function), backwards[place :: len(workers)], cores)
                self._jobs.append(worker.submit(job))

    def _trial(self, pool: Pool) -> Iterator[Result]:
        """The first results, until their pace shows how many workers pay. It need not, if all are running already."""
        if not self._portable:
            return
        running, start, written = len(pool.running()), 0.0, self._store.written
        wanted = running if running >= self._most else 0
        results = self._map_while(lambda: not wanted, self._threads)
        for done, result in enumerate(results):
            yield result
            start = start or process_time()  # The first is not timed, since it warms things up.
            if done and not wanted and (elapsed := process_time() - start) >= _TRIAL:
                left = elapsed / done * len(self._pending) * min((self._store.written - written) / done, 1)
                wanted = max(int(left / _WORTH_STARTING), running if left > _WORTH_SENDING else 0)
        if self._pending:
            self._hand_out(pool, wanted)
        self._portable = None

    def start(self) -> None:
        """Set the workers of an enclosing `worker_pool` going, so that this process can do something else first."""
        with worker_pool() as pool:
            self._early += self._trial(pool)

    def __iter__(self) -> Iterator[Result]:
        yield from self._early
        with worker_pool() as pool:
            yield from self._trial(pool)
            if jobs := self._jobs:
                with on_cores(self._cores - len(jobs) * (self._cores // (len(jobs) + 1))):
                    yield from self._map_while(lambda: not all(job.done() for job in jobs))
            yield from self._map_while(lambda: True, self._threads)
