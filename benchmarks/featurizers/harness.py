"""Runs one of our modules and its peers on the same audio, compares their outputs and times them."""

import multiprocessing
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
import threadpoolctl
import torch
from torch import Tensor, nn

from benchmarks.featurizers.workloads import SAMPLE_RATE, WORKLOADS

CPU = torch.device("cpu")
_COMPARED_CLIPS = 16
_SECONDS_PER_TIMING = 0.6

Batched = Callable[[Tensor, Tensor], Tensor]


def relative_difference(ours: np.ndarray, theirs: np.ndarray) -> float:
    """The largest difference, as a share of the peer's largest value."""
    if ours.size != theirs.size:
        raise ValueError(f"The outputs have different shapes, {ours.shape} and {theirs.shape}.")
    return float(np.abs(ours - theirs.reshape(ours.shape)).max() / np.abs(theirs).max())


@dataclass(frozen=True)
class Peer:
    """Another library's way to the same output.

    Attributes:
        name: As shown.
        package: The distribution whose version is recorded.
        build: For a peer that takes one clip at a time, a top-level function, `build()`, that returns a function from
            one NumPy clip to a NumPy array. For a `batched` one, `build(device)` returns a function from
            `(waveforms[B, T], lengths[B])` to a tensor with one row for each clip.
        batched: It runs on torch, and gets our threads, device and batches. Any other gets a process for each thread.
        tolerance: The largest `difference` that counts as equal. None records the difference without judging it.
        difference: Compares our output for one clip with the peer's output for that clip alone.
        target: The case's floor and goal are set against it (against the fastest, if several have this).
        workloads: Those that it can run.
    """

    name: str
    package: str
    build: Callable[..., Callable[..., Any]]
    batched: bool = False
    tolerance: float | None = 1e-4
    difference: Callable[[np.ndarray, np.ndarray], float] = relative_difference
    target: bool = True
    workloads: Sequence[str] = WORKLOADS


@dataclass(frozen=True)
class Case:
    """One of our modules at `SAMPLE_RATE`, its peers, and the speed-ups it should reach on clips of mixed length.

    On a single clip, short or long, it should be no slower than the fastest peer.
    """

    name: str
    build: Callable[[], nn.Module]
    peers: Sequence[Peer]
    floor: float
    goal: float


_share: list[np.ndarray] = []


def _keep_share(clips: list[np.ndarray]) -> None:
    _share[:] = clips


@cache
def _built_in_worker(build: Callable[[], Callable[[np.ndarray], Any]]) -> Callable[[np.ndarray], Any]:
    function = build()
    function(_share[0])
    threadpoolctl.threadpool_limits(1)
    return function


def _run_share(build: Callable[[], Callable[[np.ndarray], Any]]) -> None:
    function = _built_in_worker(build)
    for clip in _share:
        function(clip)


class Workers:
    """Warm processes that each hold an equal share of the clips, so that no audio or output is sent while timing."""

    def __init__(self, clips: list[np.ndarray], count: int) -> None:
        count = min(count, len(clips))
        context = multiprocessing.get_context("spawn")
        self.pools = [ProcessPoolExecutor(1, context, _keep_share, (clips[first::count],)) for first in range(count)]

    def run(self, peer: Peer) -> None:
        for future in [pool.submit(_run_share, peer.build) for pool in self.pools]:
            future.result()

    def close(self) -> None:
        for pool in self.pools:
            pool.shutdown()


def _batches(clips: Sequence[np.ndarray], size: int, device: torch.device) -> list[tuple[Tensor, Tensor]]:
    batches = []
    for first in range(0, len(clips), size):
        rows = [torch.from_numpy(clip) for clip in clips[first : first + size]]
        lengths = torch.tensor([len(row) for row in rows], device=device)
        batches.append((nn.utils.rnn.pad_sequence(rows, batch_first=True).to(device), lengths))
    return batches


def _clock(device: torch.device) -> float:
    if device.type == "cuda":
        torch.cuda.synchronize(device)
    return time.perf_counter()


def _timed(work: Callable[[], object], device: torch.device) -> Callable[[], float]:
    def seconds() -> float:
        start = _clock(device)
        work()
        return _clock(device) - start

    return seconds


def _best(seconds: Callable[[], float]) -> float:
    """The shortest of at least three runs, the first of which also warms up."""
    time.sleep(0.05)  # The previous contender's threads spin for a while before they sleep.
    runs = [seconds()]
    while len(runs) < 3 or sum(runs[1:]) < _SECONDS_PER_TIMING:
        runs.append(seconds())
    return min(runs)


def _time_batched(function: Batched, batches: list[tuple[Tensor, Tensor]], backward: bool) -> dict[str, float]:
    device = batches[0][0].device

    def forward_pass() -> None:
        with torch.inference_mode():
            for batch in batches:
                function(*batch)

    def backward_seconds() -> float:
        outputs = (function(waveforms.clone().requires_grad_(), lengths).sum() for waveforms, lengths in batches)
        return sum(_timed(output.backward, device)() for output in outputs)

    times = {"seconds": _best(_timed(forward_pass, device))}
    if backward and function(batches[0][0].clone().requires_grad_(), batches[0][1]).requires_grad:
        times["backward_seconds"] = _best(backward_seconds)
    return times


@dataclass(frozen=True)
class Bench:
    """The conditions that every case runs under."""

    device: torch.device
    batch_size: int
    backward: bool
    workers: Workers

    def measure(self, case: Case, workload: str, clips: list[np.ndarray]) -> dict[str, Any]:
        """Our times, each peer's times and difference, and the speed-up over the peer that sets the target."""
        module = case.build().to(self.device).eval()
        batches = _batches(clips, self.batch_size, self.device)
        chosen = range(0, len(clips), max(len(clips) // _COMPARED_CLIPS, 1))
        with torch.inference_mode():
            rows = [row for batch in batches for row in zip(*module(*batch), strict=True)]
        compared = [(clips[index], rows[index][0][..., : int(rows[index][1])].cpu().numpy()) for index in chosen]
        del rows
        ours = _time_batched(lambda *batch: module(*batch)[0], batches, self.backward)
        peers = [peer for peer in case.peers if workload in peer.workloads]
        results = {peer.name: self._measure_peer(peer, clips, batches, compared) for peer in peers}
        for result in results.values():
            result["speedup"] = result["seconds"] / ours["seconds"]
        rivals = [peer.name for peer in peers if peer.target or len(clips) == 1]
        against = min(rivals, key=lambda name: results[name]["seconds"], default=None)
        return {
            "clips": len(clips),
            "audio_seconds": sum(map(len, clips)) / SAMPLE_RATE,
            "ours": ours,
            "peers": results,
            "against": against,
            "speedup": results[against]["speedup"] if against else None,
        }

    def _measure_peer(
        self,
        peer: Peer,
        clips: list[np.ndarray],
        batches: list[tuple[Tensor, Tensor]],
        compared: list[tuple[np.ndarray, np.ndarray]],
    ) -> dict[str, Any]:
        function = peer.build(self.device) if peer.batched else peer.build()

        def alone(clip: np.ndarray) -> np.ndarray:
            if not peer.batched:
                return function(clip)
            with torch.inference_mode():
                return function(*_batches([clip], 1, self.device)[0])[0].cpu().numpy()

        difference = float(np.max([peer.difference(ours, alone(clip)) for clip, ours in compared]))
        if peer.batched:
            times = _time_batched(function, batches, self.backward)
        else:
            work = (lambda: self.workers.run(peer)) if len(clips) > 1 else (lambda: function(clips[0]))
            times = {"seconds": _best(_timed(work, CPU))}
        equal = None if peer.tolerance is None else difference <= peer.tolerance
        return {**times, "difference": difference, "tolerance": peer.tolerance, "equal": equal}
