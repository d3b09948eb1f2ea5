"""Time the featurizers beside their peers, check that the outputs are equal, and record the results."""

import argparse
import json
import os
import platform
import sys
from importlib import import_module
from importlib.metadata import version
from pathlib import Path
from typing import Any

import torch

from benchmarks.featurizers.harness import Bench, Case, Workers
from benchmarks.featurizers.workloads import SAMPLE_RATE, WORKLOADS, real_clips, synthetic_clips, workloads
from benchmarks.recording import processor

RESULTS = Path(__file__).parents[1] / "results" / "featurizers.json"


def all_cases() -> dict[str, Case]:
    """The `CASES` of every module in this folder."""
    modules = [import_module(f"{__package__}.{path.stem}") for path in sorted(Path(__file__).parent.glob("[!_]*.py"))]
    return {case.name: case for module in modules for case in getattr(module, "CASES", ())}


def hardware(device: torch.device) -> dict[str, Any]:
    return {
        "cpu": processor(),
        "cores": os.cpu_count(),
        "threads": torch.get_num_threads(),
        "gpu": torch.cuda.get_device_name(device) if device.type == "cuda" else None,
    }


def verdict(case: Case, workload: str, speedup: float) -> str:
    if workload != "clips":
        return "not slower" if speedup >= 1 else "SLOWER"
    if speedup >= case.goal:
        return f"reaches the goal of {case.goal:g}x"
    if speedup >= case.floor:
        return f"reaches the floor of {case.floor:g}x, MISSES the goal of {case.goal:g}x"
    return f"MISSES the floor of {case.floor:g}x"


def show(case: Case, workload: str, result: dict[str, Any], judged: bool) -> None:
    print(f"{case.name}, {workload} ({result['clips']} x {result['audio_seconds'] / result['clips']:.1f} s)")
    for name, times in {"mejaj": result["ours"], **result["peers"]}.items():
        pace = result["audio_seconds"] / times["seconds"]
        line = f"  {name:<14}{times['seconds'] * 1e3:>10.2f} ms{pace:>9,.0f}x real time"
        if "backward_seconds" in times:
            line += f"  backward {times['backward_seconds'] * 1e3:.2f} ms"
        if "speedup" in times:
            line += f"  speed-up {times['speedup']:.2f}x  difference {times['difference']:.1e}"
            line += "  NOT EQUAL" if times["equal"] is False else ""
        if judged and name == result["against"]:
            line += f"  {verdict(case, workload, result['speedup'])}"
        print(line, flush=True)


def record(path: Path, section: str, name: str, entry: dict[str, Any]) -> None:
    """Replace one case's entry, and keep those of other cases, devices and kinds of audio."""
    results = json.loads(path.read_text()) if path.exists() else {}
    results.setdefault(section, {})[name] = entry
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_suffix(".partial")
    partial.write_text(json.dumps(results, indent=2) + "\n")
    partial.replace(path)


def main() -> int:
    cases = all_cases()
    parser = argparse.ArgumentParser("python -m benchmarks.featurizers", description=__doc__)
    parser.add_argument("--data", type=Path, action="append", help="a folder of recordings; by default synthetic audio")
    parser.add_argument("--device", type=torch.device, default="cpu")
    parser.add_argument("--only", choices=cases, action="append", help="run this case; may be repeated")
    parser.add_argument("--workload", choices=WORKLOADS, action="append", help="run this workload and record nothing")
    parser.add_argument("--clips", type=int, default=128, help="how many clips of mixed length")
    parser.add_argument("--batch-size", type=int, default=16)
    parser.add_argument("--backward", action="store_true", help="time the backward pass too, as on a GPU")
    parser.add_argument("--out", type=Path, default=RESULTS)
    options = parser.parse_args()
    if options.device.type == "cuda" and not torch.cuda.is_available():
        parser.error("there is no CUDA device; leave out --device")

    audio = workloads(real_clips(options.data, options.clips) if options.data else synthetic_clips(options.clips))
    source = ", ".join(folder.resolve().name for folder in options.data) if options.data else "synthetic"
    section = options.device.type + ("" if options.data else "-synthetic")
    on_cpu = options.device.type == "cpu"
    workers = Workers(audio["clips"], torch.get_num_threads())
    bench = Bench(options.device, options.batch_size, options.backward or not on_cpu, workers)
    print(f"Audio: {source}. Device: {options.device}. Threads or processes: {torch.get_num_threads()}.")
    equal = True
    for case in (cases[name] for name in options.only or cases):
        results = {}
        for workload in options.workload or WORKLOADS:
            results[workload] = bench.measure(case, workload, audio[workload])
            show(case, workload, results[workload], judged=on_cpu)
            equal &= all(peer["equal"] is not False for peer in results[workload]["peers"].values())
        packages = sorted({"mejaj", "numpy", "torch", *(peer.package for peer in case.peers)})
        entry = {
            "audio": source,
            "sample_rate": SAMPLE_RATE,
            "batch_size": options.batch_size,
            "hardware": hardware(options.device),
            "versions": {"python": platform.python_version(), **{name: version(name) for name in packages}},
            "floor": case.floor,
            "goal": case.goal,
            "workloads": results,
        }
        if not options.workload:
            record(options.out, section, case.name, entry)
    workers.close()
    return 0 if equal else 1


if __name__ == "__main__":
    sys.exit(main())
