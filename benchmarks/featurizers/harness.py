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
_ROUNDS = 3

Batched = Callable[[Tensor, Tensor], Tensor]
Timer = Callable[[], float]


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
        workloads: Those that it can run on a CPU.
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

    On a single clip, short or long, and on a GPU, it is set beside the fastest peer.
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


def _timed(work: Callable[[], object], device: torch.device) -> Timer:
    def seconds() -> float:
        start = _clock(device)
        work()
        return _clock(device) - start

    return seconds


def _shortest(timers: dict[tuple[str, str], Timer], seconds: float) -> dict[tuple[str, str], float]:
    """Each timer's shortest run. They take turns, so that a slow spell of the machine favours none."""
    runs: dict[tuple[str, str], list[float]] = {key: [] for key in timers}
    for _ in range(_ROUNDS):
        for key, timer in timers.items():
            time.sleep(min(seconds, 0.05))  # The previous contender's threads spin for a while before they sleep.
            start, turn = time.perf_counter(), [timer()]
            # A turn's first run finds the caches and the free memory cold, so more follow unless runs are long.
            while time.perf_counter() - start < (seconds / _ROUNDS if len(turn) >= 3 else 2 * seconds):
                turn.append(timer())
            runs[key] += turn
    return {key: min(times) for key, times in runs.items()}


def _batched_timers(function: Batched, batches: list[tuple[Tensor, Tensor]], backward: bool) -> dict[str, Timer]:
    device = batches[0][0].device

    def forward_pass() -> None:
        with torch.inference_mode():
            for batch in batches:
                function(*batch)

    def backward_seconds() -> float:
        outputs = (function(waveforms.clone().requires_grad_(), lengths).sum() for waveforms, lengths in batches)
        return sum(_timed(output.backward, device)() for output in outputs)

    return {"seconds": _timed(forward_pass, device)} | ({"backward_seconds": backward_seconds} if backward else {})


def attempt(function: Callable[..., dict[str, Any]], *arguments: object) -> dict[str, Any]:
    """A function's result, or its `error`: a missing peer or a full device should not end the other measurements."""
    try:
        return function(*arguments)
    except Exception as error:
        return {"error": f"{type(error).__name__}: {error}"}


@dataclass(frozen=True)
class Bench:
    """The conditions that every case runs under; see `suite.run`."""

    device: torch.device
    batch_size: int
    seconds: float
    as_on_gpu: bool
    workers: Workers

    def measure(self, case: Case, workload: str, clips: list[np.ndarray]) -> dict[str, Any]:
        """Our times, each peer's times and difference, and the speed-ups over the peer that sets the target."""
        module = case.build().to(self.device).eval()
        batches = _batches(clips, self.batch_size, self.device)
        chosen = range(0, len(clips), max(len(clips) // _COMPARED_CLIPS, 1))
        with torch.inference_mode():
            rows = [row for batch in batches for row in zip(*module(*batch), strict=True)]
        compared = [(clips[index], rows[index][0][..., : int(rows[index][1])].cpu().numpy().copy()) for index in chosen]
        del rows
        peers = [peer for peer in case.peers if (peer.batched if self.as_on_gpu else workload in peer.workloads)]
        results = {peer.name: attempt(self._prepare, peer, clips, batches, compared) for peer in peers}
        ours: dict[str, Any] = {"timers": _batched_timers(lambda *batch: module(*batch)[0], batches, self.as_on_gpu)}
        contenders = {"mejaj": ours, **results}
        timers = {
            (name, key): timer for name, own in contenders.items() for key, timer in own.pop("timers", {}).items()
        }
        for (name, key), seconds in _shortest(timers, self.seconds).items():
            contenders[name][key] = seconds
            if name in results:
                results[name][key.replace("seconds", "speedup")] = seconds / ours[key]
        targeted = len(clips) > 1 and not self.as_on_gpu
        rivals = [peer.name for peer in peers if "error" not in results[peer.name] and (peer.target or not targeted)]
        return {
            "clips": len(clips),
            "audio_seconds": sum(map(len, clips)) / SAMPLE_RATE,
            "ours": ours,
            "peers": results,
            "against": min(rivals, key=lambda name: results[name]["seconds"], default=None),
            **{
                ratio: min((results[name][ratio] for name in rivals), default=None)
                for ratio in (key.replace("seconds", "speedup") for key in ours)
            },
        }

    def _prepare(
        self,
        peer: Peer,
        clips: list[np.ndarray],
        batches: list[tuple[Tensor, Tensor]],
        compared: list[tuple[np.ndarray, np.ndarray]],
    ) -> dict[str, Any]:
        """A peer's difference from our output, and its timers, which have run once."""
        function = peer.build(self.device) if peer.batched else peer.build()

        def alone(clip: np.ndarray) -> np.ndarray:
            if not peer.batched:
                return function(clip)
            with torch.no_grad():
                return function(*_batches([clip], 1, self.device)[0])[0].cpu().numpy()

        difference = float(np.max([peer.difference(ours, alone(clip)) for clip, ours in compared]))
        if peer.batched:
            timers = _batched_timers(function, batches, self.as_on_gpu)
        else:
            work = (lambda: self.workers.run(peer)) if len(clips) > 1 else (lambda: function(clips[0]))
            timers = {"seconds": _timed(work, CPU)}
        for timer in timers.values():
            timer()
        equal = None if peer.tolerance is None else difference <= peer.tolerance
        return {"timers": timers, "difference": difference, "tolerance": peer.tolerance, "equal": equal}
