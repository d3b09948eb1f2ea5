"""Runs the cases on a device and gives their results as data."""

import os
import platform
from collections.abc import Iterator, Sequence
from contextlib import closing
from importlib.metadata import version
from pathlib import Path
from typing import Any

import torch

from benchmarks.featurizers import spectral, waveform
from benchmarks.featurizers.harness import Bench, Workers, attempt
from benchmarks.featurizers.workloads import SAMPLE_RATE, WORKLOADS, real_clips, synthetic_clips, workloads
from benchmarks.recording import processor

CASES = {case.name: case for case in (*spectral.CASES, *waveform.CASES)}


def run(
    device: torch.device | str = "cpu",
    *,
    data: Sequence[Path] = (),
    cases: Sequence[str] = tuple(CASES),
    loads: Sequence[str] = WORKLOADS,
    clips: int = 128,
    batch_size: int = 16,
    seconds: float = 0.6,
    as_on_gpu: bool = False,
) -> Iterator[tuple[str, dict[str, Any]]]:
    """Each case's name and its entry for a result file. A module or peer that fails has an `error` in place of times.

    Args:
        device: Off the CPU, only the peers that run on torch are timed, and the backward pass is timed too.
        data: Folders of recordings; by default the audio is synthetic.
        cases: Some of `CASES`.
        loads: Some of `WORKLOADS`.
        clips: How many clips of mixed length.
        batch_size: How many of them make a batch.
        seconds: About how long each contender is timed for; at 0, for three runs.
        as_on_gpu: Do on a CPU what is done on other devices.
    """
    device = torch.device(device)
    audio = workloads(real_clips(data, clips) if data else synthetic_clips(clips))
    setting = {
        "audio": ", ".join(folder.resolve().name for folder in data) or "synthetic",
        "sample_rate": SAMPLE_RATE,
        "batch_size": batch_size,
        "hardware": {
            "cpu": processor(),
            "cores": os.cpu_count(),
            "threads": torch.get_num_threads(),
            "gpu": torch.cuda.get_device_name(device) if device.type == "cuda" else None,
        },
    }
    with closing(Workers(audio["clips"], torch.get_num_threads())) as workers:
        bench = Bench(device, batch_size, seconds, as_on_gpu or device.type != "cpu", workers)
        for case in map(CASES.__getitem__, cases):
            results = {load: attempt(bench.measure, case, load, audio[load]) for load in loads}
            timed = {
                name
                for result in results.values()
                for name, peer in result.get("peers", {}).items()
                if "seconds" in peer
            }
            packages = sorted({"mejaj", "numpy", "torch", *(peer.package for peer in case.peers if peer.name in timed)})
            versions = {"python": platform.python_version(), **{name: version(name) for name in packages}}
            yield (
                case.name,
                {**setting, "versions": versions, "floor": case.floor, "goal": case.goal, "workloads": results},
            )
