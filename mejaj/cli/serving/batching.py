"""Scoring the uploads that wait at the same time in shared batches."""

import itertools
import math
import threading
from collections import deque
from collections.abc import Iterator, Sequence
from concurrent.futures import Future
from dataclasses import dataclass, field, replace

from mejaj.datamodules.listening.listener import Listener
from mejaj.datamodules.listening.pieces import Piece
from mejaj.featurizers.ops.devices import current, workers
from mejaj.featurizers.ops.threads import started_pool
from mejaj.zoo.predictions import Prediction
from mejaj.zoo.predictor import Predictor

# Uploads share a batch up to this many bytes, so that a short one does not wait for the whole of a long one.
_BATCH_BYTES = 4 << 20


@dataclass(frozen=True)
class _Job:
    listener: Listener
    name: str
    content: bytes
    timeline: Future[list[Prediction]] = field(default_factory=Future)


class Batcher:
    """A thread for each core, or one for a GPU. A free one takes its share of what waits, and waits for no more."""

    def __init__(self, model: Predictor) -> None:
        self.model, self.workers = model, workers(model.device)
        self._waiting: deque[_Job] = deque()
        self._lock = threading.Lock()
        self._pool = started_pool(self.workers)

    def submit(self, listener: Listener, name: str, content: bytes) -> Future[list[Prediction]]:
        """The results of a file's stretches, or of why it has none. A job that is cancelled in time is not scored."""
        self._waiting.append(job := _Job(listener, name, content))
        self._pool.submit(self._work)
        return job.timeline

    def close(self) -> None:
        """Start no more work."""
        self._pool.shutdown(wait=False, cancel_futures=True)

    def _take(self) -> list[_Job]:
        with self._lock:
            share = [self._waiting[place] for place in range(math.ceil(len(self._waiting) / self.workers))]
            sizes = itertools.accumulate(len(job.content) for job in share)
            return [self._waiting.popleft() for place, size in enumerate(sizes) if not place or size <= _BATCH_BYTES]

    def _work(self) -> None:
        if jobs := [job for job in self._take() if job.timeline.set_running_or_notify_cancel()]:
            with current(self.model.device):
                self._score(jobs)

    def _score(self, jobs: Sequence[_Job]) -> None:
        def pieces() -> Iterator[Piece]:
            for place, job in enumerate(jobs):
                own = job.listener.pieces({"bytes": job.content, "path": job.name})
                yield from (replace(piece, place=place) for piece in own)

        try:
            for place, scored in itertools.groupby(self.model.scored(pieces()), lambda pair: pair[0]):
                jobs[place].timeline.set_result([prediction for _, prediction in scored])
        except Exception as error:
            if len(jobs) == 1:
                jobs[0].timeline.set_exception(error)
                return
            for job in jobs:  # Alone, only the one that is at fault fails.
                if not job.timeline.done():
                    self._score([job])
