"""What makes a run repeatable: seeds that leave the caller's alone, and deterministic CUDA kernels."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

import torch


def reseed(seed: int) -> None:
    """Seed the CPU and this process's GPU. `torch.manual_seed` would seed the other GPUs too."""
    torch.default_generator.manual_seed(seed)
    if torch.cuda.is_available():
        torch.cuda.manual_seed(seed)


@contextmanager
def seeded(seed: int) -> Iterator[None]:
    """With a seed of its own. Left to itself, `fork_rng` starts CUDA on every GPU, even where the driver is too old."""
    own = [torch.cuda.current_device()] if torch.cuda.is_available() else []
    with torch.random.fork_rng(own, device_type="cuda"):
        reseed(seed)
        yield


@contextmanager
def deterministic(device: torch.device) -> Iterator[None]:
    """With a GPU's deterministic kernels. torch warns of an operation that has none. A CPU's need no asking."""
    if device.type != "cuda" or torch.are_deterministic_algorithms_enabled():
        yield
        return
    os.environ.setdefault("CUBLAS_WORKSPACE_CONFIG", ":4096:8")
    benchmark, torch.backends.cudnn.benchmark = torch.backends.cudnn.benchmark, False
    torch.use_deterministic_algorithms(True, warn_only=True)
    try:
        yield
    finally:
        torch.use_deterministic_algorithms(False)
        torch.backends.cudnn.benchmark = benchmark
