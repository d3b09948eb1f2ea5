"""Time the featurizers beside their peers, check that the outputs are equal, and record the results."""

import argparse
import json
import sys
from pathlib import Path
from typing import Any

import torch

from benchmarks.featurizers.harness import Case
from benchmarks.featurizers.suite import CASES, run
from benchmarks.featurizers.workloads import WORKLOADS
from benchmarks.recording import RESULTS


def verdict(case: Case, workload: str, speedup: float) -> str:
    if workload != "clips":
        return "not slower" if speedup >= 1 else "SLOWER"
    if speedup >= case.goal:
        return f"reaches the goal of {case.goal:g}x"
    if speedup >= case.floor:
        return f"reaches the floor of {case.floor:g}x, MISSES the goal of {case.goal:g}x"
    return f"MISSES the floor of {case.floor:g}x"


def show(case: Case, workload: str, result: dict[str, Any], judged: bool) -> bool:
    """Print one workload's result, and say whether everything ran and was equal."""
    if "error" in result:
        print(f"{case.name}, {workload}: {result['error']}")
        return False
    print(f"{case.name}, {workload} ({result['clips']} x {result['audio_seconds'] / result['clips']:.1f} s)")
    for name, times in {"mejaj": result["ours"], **result["peers"]}.items():
        if "error" in times:
            print(f"  {name:<16}{times['error']}")
            continue
        pace = result["audio_seconds"] / times["seconds"]
        line = f"  {name:<16}{times['seconds'] * 1e3:>10.3f} ms{pace:>9,.0f}x real time"
        if "backward_seconds" in times:
            line += f"  backward {times['backward_seconds'] * 1e3:.2f} ms"
        if "speedup" in times:
            line += f"  speed-up {times['speedup']:.2f}x  difference {times['difference']:.1e}"
            line += "  NOT EQUAL" if times["equal"] is False else ""
        if judged and name == result["against"]:
            line += f"  {verdict(case, workload, result['speedup'])}"
        print(line, flush=True)
    return all(peer.get("equal", False) is not False for peer in result["peers"].values())


def record(path: Path, section: str, name: str, entry: dict[str, Any]) -> None:
    """Replace one case's entry, and keep those of other cases, devices and kinds of audio."""
    results = json.loads(path.read_text()) if path.exists() else {}
    results.setdefault(section, {})[name] = entry
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_suffix(".partial")
    partial.write_text(json.dumps(results, indent=2) + "\n")
    partial.replace(path)


def main() -> int:
    parser = argparse.ArgumentParser("python -m benchmarks.featurizers", description=__doc__)
    parser.add_argument("--data", type=Path, action="append", help="a folder of recordings; by default synthetic audio")
    parser.add_argument("--device", type=torch.device, default="cpu")
    parser.add_argument("--only", choices=CASES, action="append", help="run this case; may be repeated")
    parser.add_argument("--workload", choices=WORKLOADS, action="append", help="run this workload and record nothing")
    parser.add_argument("--clips", type=int, default=128, help="how many clips of mixed length")
    parser.add_argument("--batch-size", type=int, default=16)
    parser.add_argument("--out", type=Path, default=RESULTS / "featurizers.json")
    options = parser.parse_args()
    if options.device.type == "cuda" and not torch.cuda.is_available():
        parser.error("there is no CUDA device; leave out --device")

    section = options.device.type + ("" if options.data else "-synthetic")
    print(f"Results for {section}. Threads or processes: {torch.get_num_threads()}.")
    entries = run(
        options.device,
        data=options.data or (),
        cases=options.only or list(CASES),
        loads=options.workload or WORKLOADS,
        clips=options.clips,
        batch_size=options.batch_size,
    )
    passed = []
    for name, entry in entries:
        shown = [show(CASES[name], *item, judged=options.device.type == "cpu") for item in entry["workloads"].items()]
        passed.append(all(shown))
        if passed[-1] and not options.workload:
            record(options.out, section, name, entry)
    return 0 if all(passed) else 1


if __name__ == "__main__":
    sys.exit(main())
