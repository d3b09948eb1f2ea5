"""The API under load, and live results: python -m benchmarks.speed.serving DATA_FOLDER [PART ...]

The clients are threads of this process, so they take their time from the server's cores.
"""

import argparse
import http.client
import json
import re
import statistics
import subprocess
import sys
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import mejaj
from benchmarks.recording import record
from benchmarks.tables import Rows, results
from mejaj.core.listening import PAUSE
from mejaj.datamodules.files.audio.decoding import Clip, decode
from mejaj.datamodules.files.walking import audio_files
from mejaj.datamodules.listening.utterances import may_be_speech
from mejaj.datamodules.listening.vad import FRAME, detect_in

_CLIENTS, _ROUNDS, _REQUESTS = 8, 3, 2000
_CLIPS = {"emotion-fast": 400, "emotion": 96}
_CHUNK_SECONDS = 0.02
_FAULTS = ("broken off", "not audio", "no signal", "too large", "left early")

Connection = http.client.HTTPConnection


def _clips(data: Path, count: int) -> list[Path]:
    files = audio_files(data / "banglaser")
    return [files[place] for place in np.random.default_rng(0).permutation(len(files))[:count]]


@contextmanager
def _server(model: str) -> Iterator[tuple[int, int]]:
    """Its port and its process id."""
    command = [sys.executable, "-m", "mejaj", "serve", model]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            yield int(re.findall(r":(\d+)/", server.stdout.readline())[0]), server.pid
        finally:
            server.terminate()


def _post(connection: Connection, name: str, content: bytes, wait: bool = True) -> tuple[int, Any]:
    head = f'--cut-here\r\nContent-Disposition: form-data; name="file"; filename="{name}"\r\n\r\n'.encode()
    headers = {"Content-Type": "multipart/form-data; boundary=cut-here"}
    connection.request("POST", "/v1/predict", head + content + b"\r\n--cut-here--\r\n", headers)
    if not wait:
        return 0, None
    answer = connection.getresponse()
    return answer.status, json.loads(answer.read())


def _by_clients(port: int, requests: Sequence[Callable[[Connection], Any]]) -> list[Any]:
    """Each client sends the next request as soon as it has the answer to its last."""
    waiting, answers = iter(list(enumerate(requests))), [None] * len(requests)

    def client(_: int) -> None:
        with closing(Connection("127.0.0.1", port, timeout=120)) as connection:
            for place, request in waiting:
                answers[place] = request(connection)

    with ThreadPoolExecutor(_CLIENTS) as pool:
        list(pool.map(client, range(_CLIENTS)))
    return answers


def _seconds(work: Callable[[], Any]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def throughput(data: Path, name: str) -> dict[str, Any]:
    """Clips a second, in turns, once both sides are warm. The folder's time is that of `predict` after its start-up."""
    model, files = mejaj.load(name), _clips(data, _CLIPS[name])
    requests = [partial(_post, name=file.name, content=file.read_bytes()) for file in files]
    with _server(name) as (port, _):
        sides = {"folder": lambda: list(model.stream(files)), "api": lambda: _by_clients(port, requests)}
        scored = sum(not result.error for result in sides["folder"]())
        assert scored == sum(status == 200 for status, _ in sides["api"]())
        rounds = [{side: len(files) / _seconds(work) for side, work in sides.items()} for _ in range(_ROUNDS)]
    return {"clips": len(files)} | {side: statistics.median(own[side] for own in rounds) for side in sides}


def _faulty(connection: Connection, fault: str, content: bytes) -> str:
    if fault in ("not audio", "no signal"):
        silence = b".snd" + np.array([24, 32_000, 3, 16_000, 1], ">u4").tobytes() + bytes(32_000)
        status, answer = _post(connection, fault, b"words " * 999 if fault == "not audio" else silence)
        return "refused" if status == 422 and answer["input"] == fault else "wrong"
    if fault == "left early":
        _post(connection, fault, content, wait=False)
    else:
        size = len(content) if fault == "broken off" else 10**10
        connection.request("POST", "/v1/predict", content[: len(content) // 2], {"Content-Length": str(size)})
    outcome = "broken off" if fault != "too large" else "refused" if connection.getresponse().status == 413 else "wrong"
    connection.close()
    return outcome


def _resident_mb(process: int) -> int:
    return int(subprocess.check_output(["ps", "-o", "rss=", "-p", str(process)])) >> 10


def endurance(data: Path) -> dict[str, Any]:
    """Whether each request gets its own answer, and the server's memory after each quarter of them."""
    files = _clips(data, 200)
    pairs = zip(files, mejaj.load("emotion-fast").stream(files), strict=True)
    clips = [(file.read_bytes(), result) for file, result in pairs if not result.error]

    def request(connection: Connection, place: int) -> str:
        content, expected = clips[place * 7 % len(clips)]
        if place % 10 == 9:
            return _faulty(connection, _FAULTS[place // 10 % len(_FAULTS)], content)
        status, answer = _post(connection, f"{place}.flac", content)
        own = status == 200 and (answer[0]["input"], answer[0]["seconds"]) == (f"{place}.flac", expected.seconds)
        same = own and np.allclose([*answer[0]["scores"].values()], [*expected.scores.values()], rtol=0, atol=1e-3)
        return "right" if same else "wrong"

    outcomes, memory = Counter[str](), []
    with _server("emotion-fast") as (port, process):
        for quarter in np.array_split(range(_REQUESTS), 4):
            outcomes.update(_by_clients(port, [partial(request, place=int(place)) for place in quarter]))
            memory.append(_resident_mb(process))
    return {"requests": _REQUESTS, "outcomes": outcomes, "resident_mb": memory}


def _conversation(data: Path, count: int) -> tuple[np.ndarray, int]:
    """Clips with 1.2 to 2 s between them, in faint noise, as 16-bit samples."""
    random, decoded = np.random.default_rng(0), [decode(Clip(str(file))) for file in _clips(data, count)]
    rate = decoded[0][1]
    parts = [part for clip, _ in decoded for part in (clip, np.zeros(int(random.uniform(1.2, 2) * rate)))]
    samples = np.concatenate(parts)
    return (2**15 * (samples + random.normal(0, 3e-4, len(samples))).clip(-1, 0.999)).astype("<i2"), rate


def live(data: Path) -> dict[str, Any]:
    """The wait for each result that a pause closes. The clock skips the time in which the process would be idle."""
    model, (samples, rate) = mejaj.load("emotion-fast"), _conversation(data, 100)
    size, skipped = round(_CHUNK_SECONDS * rate), -time.perf_counter()

    def chunks() -> Iterator[np.ndarray]:
        nonlocal skipped
        for first in range(0, len(samples), size):
            skipped = max(skipped, (first + size) / rate - time.perf_counter())
            yield samples[first : first + size]

    start = time.perf_counter()
    given = [(result, time.perf_counter() + skipped) for result in model.listen(chunks(), rate)]
    busy, timeline = time.perf_counter() - start, model.timeline((samples, rate))
    activity = detect_in(samples.astype(np.float32) / 2**15, rate)
    middles = (np.arange(len(activity.odds)) + 0.5) * FRAME
    spoken = middles[may_be_speech(activity, middles)] + FRAME / 2
    last_frames = spoken[np.diff(spoken, append=np.inf) > PAUSE]
    waits: dict[str, list[float]] = {"pause": [], "level": []}
    for (result, at), following in zip(given, [*(stretch.start for stretch in timeline[1:]), np.inf], strict=True):
        if following > result.end + 0.01:
            fall = result.end - model.listening.margin
            waits["pause"].append(at - last_frames[abs(last_frames - fall).argmin()] - PAUSE)
            waits["level"].append(at - fall - PAUSE)
    pairs = list(zip(given, timeline, strict=True))
    return {
        "stretches": len(timeline),
        "same_times": sum((one.start, one.end) == (other.start, other.end) for (one, _), other in pairs),
        "largest_change": max(
            abs(one.scores[key] - other.scores[key]) for (one, _), other in pairs for key in one.scores
        ),
        "closed": len(waits["pause"]),
        "wait_ms": {
            kind: np.percentile(1000 * np.array(own), [50, 95, 100]).round().tolist() for kind, own in waits.items()
        },
        "busy": busy * rate / len(samples),
    }


def throughput_table() -> Rows:
    yield "Clips a second", "`predict` on a folder", f"The API, {_CLIENTS} clients", "Share"
    for name in _CLIPS:
        entry = results("serving")[name]
        yield f"`{name}`", f"{entry['folder']:.0f}", f"{entry['api']:.0f}", f"**{entry['api'] / entry['folder']:.0%}**"


def endurance_table() -> Rows:
    entry = results("serving")["endurance"]
    yield "Requests", "Right result", "Refused", "Broken off", "Lost or mixed up", "Memory after each quarter"
    counts = (f"{entry['outcomes'].get(kind, 0):,}" for kind in ("right", "refused", "broken off", "wrong"))
    yield f"{entry['requests']:,}", *counts, ", ".join(f"{size:,}" for size in entry["resident_mb"]) + " MB"


def live_table() -> Rows:
    titles = {"pause": "the end of its closing pause", "level": "0.75 s after its level falls"}
    yield "A stretch's result comes after", "Median", "95th percentile", "Longest"
    for kind, waits in results("serving")["live"]["wait_ms"].items():
        yield titles[kind], *(f"{wait:.0f} ms" for wait in waits)


def equality_table() -> Rows:
    entry = results("serving")["live"]
    yield "Stretches", "With the timeline's start and end", "Largest change of a probability", "Time spent working"
    yield entry["stretches"], entry["same_times"], f"{entry['largest_change']:.4f}", f"{entry['busy']:.1%}"


def main() -> None:
    parts = {name: partial(throughput, name=name) for name in _CLIPS} | {"endurance": endurance, "live": live}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="holds the folder banglaser")
    parser.add_argument("parts", nargs="*", default=list(parts), help=f"some of {', '.join(parts)}; by default all")
    options = parser.parse_args()
    for name in options.parts:
        record("serving", {name: (entry := parts[name](options.data))})
        print(name, entry, flush=True)


if __name__ == "__main__":
    main()
