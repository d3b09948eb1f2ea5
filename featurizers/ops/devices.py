"""Feeding a device: how much at once, from how many threads, and what to do when it is full."""

import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import TypeVar

import torch

from mejaj.core.errors import FeaturizerError

Item = TypeVar("Item")
Result = TypeVar("Result")

# About what the largest built-in encoders need for a second of audio. The longest batch already fills any card.
_BYTES_A_SECOND = 16 << 20
_GPU_BATCHES = (16.0, 32.0, 64.0, 128.0, 256.0, 512.0)
_MOST_FEEDERS = 8

_turn = threading.RLock()


def batch_seconds(device: torch.device) -> float:
    """Seconds of audio to featurize at once: what stays in a CPU's cache, or suits a GPU's free memory.

    The steps are coarse, so that one card gives the same batches, and with them the same rounding, from run to run.
    """
    if device.type != "cuda":
        return 30.0 if device.type == "cpu" else 128.0
    free = torch.cuda.mem_get_info(device)[0] + torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
    return max((seconds for seconds in _GPU_BATCHES if seconds * _BYTES_A_SECOND <= free), default=_GPU_BATCHES[0])


def feeders(device: torch.device) -> int:
    """How many threads prepare a device's batches. Each holds one, and on a GPU also a workspace of cuBLAS."""
    cores = torch.get_num_threads()
    return cores if device.type == "cpu" else min(max(cores, 2), _MOST_FEEDERS)


def workers(device: torch.device) -> int:
    """How many threads compute on a device at once."""
    return torch.get_num_threads() if device.type == "cpu" else 1


@contextmanager
def current(device: torch.device) -> Iterator[None]:
    """With a device as this thread's own. A new thread starts on GPU 0, whichever one its process was given."""
    with torch.cuda.device(device if device.type == "cuda" else -1):
        yield


@contextmanager
def in_turn(device: torch.device) -> Iterator[None]:
    """With no other thread's work on a GPU. On a CPU, threads work side by side."""
    if device.type == "cpu":
        yield
        return
    with _turn, current(device):
        yield


def halving(work: Callable[[Sequence[Item]], list[Result]], batch: Sequence[Item]) -> list[Result]:
    """`work`'s result for each item of a batch, which is done in halves if it does not fit in a GPU's memory."""
    try:
        return work(batch)
    except torch.OutOfMemoryError:
        pass  # The halves start once the traceback, which holds the failed attempt's tensors, is gone.
    if len(batch) < 2:
        raise FeaturizerError(
            "The GPU has too little free memory for one clip. Free some, or set CUDA_VISIBLE_DEVICES= to use the CPU."
        )
    return halving(work, batch[: len(batch) // 2]) + halving(work, batch[len(batch) // 2 :])
