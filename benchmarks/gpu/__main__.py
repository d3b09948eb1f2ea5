"""Check mejaj on this machine's GPU, without a network or a corpus, and write one result file.

Encoders have the real sizes and random weights, and the audio is synthetic. A failure does not stop the other checks.
Without a GPU everything is tiny, which shows only that the checks run.
"""

import argparse
import json
import os
import signal
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from importlib.metadata import version
from pathlib import Path
from typing import Any

import torch

from benchmarks.recording import processor

DEADLINES = {"speech": 130, "featurizers": 210, "recipes": 370, "tests": 460}
"""The seconds after the start by which each part must have ended."""


def run_part(part: str, folder: Path, tiny: bool, seconds: float) -> dict[str, Any]:
    """A part's checks. It has a process of its own, since one CUDA error spoils every later call in a process."""
    command = [sys.executable, "-m", "benchmarks.gpu.parts", part, str(folder), "tiny" if tiny else "real"]
    environment = os.environ | {"HF_HUB_OFFLINE": "1", "MEJAJ_CACHE": str(folder / f"{part}-cache")}
    log, lines = folder / f"{part}.log", folder / f"{part}.jsonl"
    lines.touch()
    with log.open("w") as output:
        process = subprocess.Popen(command, env=environment, stdout=output, stderr=output, start_new_session=True)
    try:
        fault = f"It ended with status {status}." if (status := process.wait(seconds)) else None
    except subprocess.TimeoutExpired:
        fault = f"It was stopped after {seconds:.0f} s."
    finally:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()
    checks = dict(map(json.loads, lines.read_text().splitlines()))
    return checks | ({"the rest": {"error": fault, "log": log.read_text(errors="replace")[-4000:]}} if fault else {})


def verdict(result: dict[str, Any], counts: bool) -> str:
    if "error" in result:
        return f"FAILED: {result['error'].splitlines()[0]}"
    if counts and "floor" in result:
        return f"{result['value']:g}, {'reaches' if result['reached'] else 'MISSES'} the floor of {result['floor']:g}"
    return "ran"


def main() -> int:
    parser = argparse.ArgumentParser("scripts/gpu-check", description=__doc__)
    parser.add_argument("--out", type=Path, default=Path("gpu-check.json"))
    parser.add_argument("--only", choices=DEADLINES, action="append", help="run this part; may be repeated")
    parser.add_argument("--tiny", action="store_true", help="use the tiny size on a GPU too")
    options, start = parser.parse_args(), time.monotonic()
    gpus = [torch.cuda.get_device_name(place) for place in range(torch.cuda.device_count() * torch.cuda.is_available())]
    counts = bool(gpus) and not options.tiny
    setting = {"gpus": gpus, "cpu": processor(), "cores": os.cpu_count(), "cuda": torch.version.cuda}
    setting |= {name: version(name) for name in ("mejaj", "torch", "lightning", "transformers")}
    report: dict[str, Any] = {"figures_count": counts, "setting": setting, "parts": {}}
    print(f"On {', '.join(gpus) or 'the CPU'}" + ("." if counts else ", at a tiny size: no figure counts."), flush=True)
    options.out.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as folder:
        for part, deadline in DEADLINES.items():
            if part in (options.only or DEADLINES):
                report["parts"][part] = run_part(part, Path(folder), not counts, start + deadline - time.monotonic())
                options.out.write_text(json.dumps(report, indent=2) + "\n")
                for name, result in report["parts"][part].items():
                    print(f"{part}: {name}: {verdict(result, counts)}", flush=True)
    print(f"Wrote {options.out} after {time.monotonic() - start:.0f} s.")
    return any("error" in result for checks in report["parts"].values() for result in checks.values())


if __name__ == "__main__":
    sys.exit(main())
