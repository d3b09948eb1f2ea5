"""What the processes of a DDP run do together. Outside one, there is a single rank."""

import itertools
import random
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import timedelta
from functools import cache
from typing import Any, Self, TypeVar

from torch import Tensor, distributed

Item = TypeVar("Item")

TIMEOUT = timedelta(minutes=30)
"""How long a rank waits for the others."""


def rank() -> int:
    return distributed.get_rank() if distributed.is_initialized() else 0


def world_size() -> int:
    return distributed.get_world_size() if distributed.is_initialized() else 1


def from_first(make: Callable[[], Item]) -> Item:
    """What `make` gives on rank 0, where alone it is called."""
    box: list[Any] = [None if rank() else make()]
    if world_size() > 1:
        distributed.broadcast_object_list(box)
    return box[0]


def gathered(own: Item) -> list[Item]:
    """Every rank's value."""
    values = [own] * world_size()
    if len(values) > 1:
        distributed.all_gather_object(values, own)
    return values


@cache
def _patient_group(world: object) -> Any:
    """The ranks of a world, for meetings that no amount of uneven work must time out."""
    return distributed.new_group(timeout=timedelta(days=20))


def each_alone(jobs: Sequence[Callable[[], Item]]) -> list[Item]:
    """The results of at most one job for each rank. While it does its own, a rank sees no others."""
    if world_size() == 1:
        return [job() for job in jobs]
    world, own = distributed.group.WORLD, jobs[rank() : rank() + 1]
    group, results = _patient_group(world), [list[Item]()] * world_size()
    distributed.group.WORLD = None  # Lightning and torchmetrics would otherwise wait for the others at every epoch.
    try:
        done = [job() for job in own]
    finally:
        distributed.group.WORLD = world
    distributed.all_gather_object(results, done, group)
    return list(itertools.chain(*results))


def own_first(jobs: Sequence[Item], owners: Sequence[int] = ()) -> list[Item]:
    """All jobs, this rank's share first, for work whose results go to the cache.

    By the time that a rank reaches the others' jobs, most are done. Each takes those in an order of its own, so a fast
    rank helps a slow one, and nodes that do not share a cache still get everything. `owners` has each job's
    rank; by default the ranks take turns.
    """
    own = [owner % world_size() == rank() for owner in owners or range(len(jobs))]
    others = [job for job, mine in zip(jobs, own, strict=True) if not mine]
    random.Random(rank()).shuffle(others)
    return [*itertools.compress(jobs, own), *others]


def in_step(work: Iterable[Item]) -> Iterator[Item]:
    """The items, while the ranks meet often enough that none times out waiting for another to finish its own."""
    met = time.monotonic()
    for item in work:
        yield item
        if time.monotonic() - met > TIMEOUT.total_seconds() / 10:
            gathered(True)
            met = time.monotonic()
    while any(gathered(False)):
        pass


@dataclass(frozen=True)
class Ranks:
    """The ranks that divide one computation: all of them, or by default just this one. Each must take every step."""

    place: int = 0
    count: int = 1

    @classmethod
    def all(cls) -> Self:
        return cls(rank(), world_size())

    def share(self, items: Iterable[Item]) -> Iterator[Item]:
        """This rank's items. The first is rank 0's."""
        return itertools.islice(items, self.place, None, self.count)

    def joined(self, own: list[Item]) -> list[Item]:
        """From each rank's results for its `share`, all of them in the items' order. Tensors must be on the CPU."""
        shares = gathered(own) if self.count > 1 else [own]
        return [shares[place % self.count][place // self.count] for place in range(sum(map(len, shares)))]

    def first(self, make: Callable[[], Item]) -> Item:
        """What `make` gives on the first of these ranks."""
        return from_first(make) if self.count > 1 else make()

    def total(self, own: Tensor) -> Tensor:
        """The sum of the ranks' tensors, which may overwrite this rank's."""
        if self.count == 1:
            return own
        summed = (own.cuda() if distributed.get_backend() == "nccl" else own).contiguous()
        distributed.all_reduce(summed)
        return summed.to(own.device)


ALONE = Ranks()
