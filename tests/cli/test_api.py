"""The JSON API and live listening, in this process, with an untrained model on synthetic speech."""

import asyncio
import io
import json
import os
import socket
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, redirect_stdout
from types import SimpleNamespace

import numpy as np
import pytest
import soundfile
import torch
from starlette.testclient import TestClient, WebSocketDenialResponse

from mejaj.cli.output import json_object
from mejaj.cli.serving import api, live, uploads
from mejaj.cli.serving.batching import Batcher
from mejaj.cli.serving.server import Server
from mejaj.core.listening import Listening
from mejaj.core.task import Task
from mejaj.featurizers import MFCC
from mejaj.featurizers.ops.threads import on_cores
from mejaj.zoo import Model

RATE = 16_000
TOKEN = "a-token-of-the-tests"
LISTEN = f"ws://localhost/v1/listen?sample_rate={RATE}"


def encoded(samples, form="WAV"):
    soundfile.write(file := io.BytesIO(), samples, RATE, format=form)
    return file.getvalue()


def assert_alike(found, expected):
    """Two lists of JSON objects, whose scores may differ in their last digits."""
    assert expected and [one | {"scores": None} for one in found] == [one | {"scores": None} for one in expected]
    for one, other in zip(found, expected, strict=True):
        assert one.get("scores", {}) == pytest.approx(other.get("scores", {}), abs=1e-4)


def until(condition):
    deadline = time.monotonic() + 30
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.005)


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    torch.manual_seed(0)
    mfcc = MFCC(sample_rate=RATE, n_mfcc=8, n_fft=400, n_mels=20)
    model = Model(Task(kind="classes", labels=("রাগ", "b", "c")), mfcc, "attention", Listening(sound="speech"))
    model.scaler.scale.fill_(20)
    model.save(folder := tmp_path_factory.mktemp("api") / "model")
    model.folder = folder
    return model.eval()


@pytest.fixture(scope="module")
def talk(speech):
    """Two stretches, as 16-bit samples."""
    pause = np.zeros(24_000)
    return (np.concatenate([pause, speech(2), pause, speech(1, 200)]) * 2**15).astype("<i2")


@pytest.fixture(scope="module")
def served(model, tmp_path_factory):
    """One worker, four places and uploads of 1 MB."""
    with pytest.MonkeyPatch.context() as patch, on_cores(1), closing(Batcher(model)) as batcher:
        patch.setenv("GRADIO_TEMP_DIR", str(tmp_path_factory.mktemp("uploads")))
        app = Server(batcher, queue := uploads.Queue(4, 1), "tiny", None).config.app
        with TestClient(app, "http://localhost") as client:
            yield SimpleNamespace(client=client, app=app, queue=queue, batcher=batcher)


@pytest.fixture
def client(served):
    yield served.client
    assert (served.queue.requests, served.queue.bytes) == (0, 0)


@pytest.mark.parametrize(
    ("query", "options"),
    [
        ({}, []),
        ({"timeline": "true"}, ["--timeline"]),
        ({"window": 1}, ["--window", 1]),
        ({"channels": 1}, ["--channels"]),
    ],
)
def test_it_answers_with_the_objects_that_predict_prints(client, cli, model, talk, tmp_path, query, options):
    (tmp_path / "আমি.flac").write_bytes(content := encoded(np.stack([talk, 0 * talk], 1), "FLAC"))
    printed = cli("predict", "আমি.flac", "--model", model.folder, "--format", "json", *options)[1]
    expected, files = list(map(json.loads, printed.splitlines())), {"file": ("আমি.flac", content)}
    assert_alike(client.post("/v1/predict", params=query, files=files).json(), expected)
    assert_alike(client.post("/v1/predict", data=query, files=files).json(), expected)
    unnamed = json.loads(json.dumps(expected, ensure_ascii=False).replace("আমি.flac", "upload"))
    assert_alike(client.post("/v1/predict", params=query, content=content).json(), unnamed)
    assert all(set(result) <= set(api.Result.model_fields) for result in expected)


def test_a_bad_request_gets_its_cause(client, talk, tmp_path, monkeypatch):
    (private := tmp_path / "private.wav").write_bytes(good := encoded(talk))
    hiss = encoded(np.random.default_rng(0).normal(0, 0.1, RATE))
    for request, status, cause in [
        ({"content": bytes(1_000_001)}, 413, "limit of 1 MB"),
        ({"content": iter([bytes(600_000)] * 2)}, 413, "limit of 1 MB"),
        ({}, 422, "the file is empty"),
        ({"json": {"path": str(private)}}, 422, "cannot be decoded"),
        ({"files": {"file": (str(private), b"no audio")}}, 422, "cannot be decoded"),
        ({"content": good[:30_000]}, 422, "is truncated"),
        ({"content": hiss}, 422, "has no speech"),
        ({"content": good, "params": {"window": "nan"}}, 422, "window: "),
        ({"content": good, "params": {"timelime": 1}}, 422, "The options are timeline"),
        ({"files": {"file": good}, "data": {"channels": "maybe"}}, 422, "channels: "),
        ({"files": {"one": good, "other": good}}, 400, "Send one recording"),
        ({"files": {"file": (None, str(private))}}, 400, "has no file"),
        ({"content": good, "headers": {"content-type": "multipart/form-data"}}, 400, "boundary"),
    ]:
        answer = client.post("/v1/predict", **request)
        assert answer.status_code == status and cause in answer.json()["error"], cause
    monkeypatch.setattr(api, "_LONGEST_HOURS", 1 / 1200)
    assert "past the limit of 3 s" in client.post("/v1/predict", content=good).json()["error"]


@pytest.mark.parametrize(("last", "status"), [({"type": "http.disconnect"}, 400), (None, 408)])
def test_an_upload_that_breaks_off_or_stalls_gives_up_its_place(served, client, monkeypatch, last, status):
    monkeypatch.setattr(uploads, "_STALLED_SECONDS", 0.05)
    messages, sent = [last, {"type": "http.request", "body": b"RIFF", "more_body": True}], []

    async def receive():
        return messages.pop() or await asyncio.Event().wait()

    async def send(message):
        sent.append(message)

    scope = {"type": "http", "method": "POST", "path": "/v1/predict", "query_string": b""}
    client.portal.call(served.app, scope | {"headers": [(b"host", b"localhost")]}, receive, send)
    assert sent[0]["status"] == status


def test_waiting_requests_share_a_batch_and_a_full_queue_says_so(served, client, model, speech, monkeypatch):
    files = [encoded(speech(1, pitch)) for pitch in (100, 130, 160, 200)]
    expected = [json_object(model.predict(file)[0]) | {"input": "upload"} for file in files]
    go, batches, score = threading.Event(), [], model._score_batch
    monkeypatch.setattr(
        model, "_score_batch", lambda pieces: (batches.append(len(pieces)), go.wait(30), score(pieces))[2]
    )
    with ThreadPoolExecutor(4) as pool:
        answers = [pool.submit(client.post, "/v1/predict", content=files[0])]
        until(lambda: batches)
        answers += [pool.submit(client.post, "/v1/predict", content=file) for file in files[1:]]
        until(lambda: len(served.batcher._waiting) == 3)
        refused, health = client.post("/v1/predict", content=files[0]), client.get("/health")
        go.set()
    assert (refused.status_code, refused.headers["retry-after"], health.json()) == (503, "1", {"status": "ok"})
    assert batches == [1, 3]
    assert_alike([answer.result().json()[0] for answer in answers], expected)


def test_a_failure_in_a_batch_reaches_only_the_request_that_caused_it(served, model, speech, monkeypatch):
    score, go = model._score_batch, threading.Event()

    def failing(pieces):
        go.wait(30)
        if any(piece.name == "fatal" for piece in pieces):
            raise RuntimeError("made up")
        return score(pieces)

    monkeypatch.setattr(model, "_score_batch", failing)
    jobs = {
        name: served.batcher.submit(model.listener(), name, encoded(speech(1))) for name in ("a", "b", "fatal", "c")
    }
    go.set()
    assert str(jobs.pop("fatal").exception(30)) == "made up"
    assert all([stretch.input for stretch in job.result(30)] == [name] for name, job in jobs.items())


def test_a_websocket_gives_each_stretch_before_the_stream_ends(client, model, talk):
    with client.websocket_connect(LISTEN) as stream:
        stream.send_bytes(talk[:-RATE].tobytes())
        results = [stream.receive_json()]
        stream.send_bytes(talk[-RATE:].tobytes())
        stream.send_text("end")
        results.append(stream.receive_json())
        assert stream.receive()["code"] == 1000
    assert_alike(results, [json_object(stretch) for stretch in model.timeline((talk, RATE))])


def test_a_stream_without_a_rate_or_a_place_is_told_so(client, monkeypatch):
    def error(address):
        with client.websocket_connect(address) as stream:
            return stream.receive_json()["error"]

    assert "Give the samples' rate" in error(LISTEN.partition("?")[0])
    assert "sample rate of 16 Hz" in error(LISTEN[:-3])
    monkeypatch.setattr(live, "MOST_STREAMS", 0)
    assert "Try again later" in error(LISTEN)


def test_other_sites_cannot_use_it(client):
    assert client.get("/health", headers={"host": "other.invalid"}).status_code == 400
    assert client.get("/health", headers={"host": "[::1]:7860"}).status_code == 200
    for headers in ({"origin": "http://other.invalid"}, {"sec-fetch-site": "same-site"}):
        assert client.post("/v1/predict", headers=headers).status_code == 403
        with pytest.raises(WebSocketDenialResponse), client.websocket_connect(LISTEN, headers=headers):
            pass


def test_a_token_guards_everything_but_the_health_check(served, client, talk, monkeypatch):
    monkeypatch.setattr(served.app, "token", TOKEN)
    wrong = [{}, {"authorization": f"Bearer {TOKEN[:-1]}"}, {"authorization": "Basic é".encode()}]
    for path in ("/", "/config", "/docs", "/openapi.json", "/v1/predict", "/gradio_api/upload", "/health/"):
        assert {client.request(verb, path, headers=h).status_code for h in wrong for verb in ("GET", "POST")} == {401}
    with pytest.raises(WebSocketDenialResponse), client.websocket_connect(LISTEN):
        pass
    assert client.get("/health").status_code == 200
    assert client.get("/", auth=("anyone", TOKEN)).status_code == 200
    headers = {"authorization": f"Bearer {TOKEN}", "host": "named.invalid"}
    assert client.post("/v1/predict", content=encoded(talk), headers=headers).status_code == 200


@pytest.mark.parametrize(
    ("words", "message"),
    [(["--host", host], "needs a token") for host in ("0.0.0.0", "::", "", "localhost.invalid")]
    + [(["--host", "0.0.0.0", "--token", token], "at least 16") for token in ("", "secret")],
)
def test_it_opens_no_socket_beyond_loopback_without_a_good_token(cli, monkeypatch, words, message):
    monkeypatch.delenv("MEJAJ_TOKEN", raising=False)
    monkeypatch.setattr(socket, "create_server", lambda *_, **__: pytest.fail("A socket was asked for."))
    status, _, messages = cli("serve", *words)
    assert status == 2 and message in messages


@pytest.mark.parametrize("form", ["WAV", "FLAC", "OGG", "samples"])
def test_predict_prints_a_stretch_of_a_pipe_while_it_is_open(cli, model, talk, monkeypatch, form):
    samples, flushed = np.concatenate([talk, np.zeros(4 * RATE, "<i2")]), threading.Event()
    samples += np.random.default_rng(0).integers(-40, 40, len(samples), "<i2")
    content = samples.tobytes() if form == "samples" else encoded(samples, form)
    reading, writing = os.pipe()

    def write():
        with os.fdopen(writing, "wb") as pipe:
            pipe.write(content[:-2000])
            pipe.flush()
            early = flushed.wait(20)
            pipe.write(content[-2000:])
        return early

    class Output(io.StringIO):
        def flush(self):
            if self.getvalue():
                flushed.set()

    with os.fdopen(reading) as stdin, ThreadPoolExecutor(1) as pool, redirect_stdout(Output()) as output:
        monkeypatch.setattr(sys, "stdin", stdin)
        early, rate = pool.submit(write), ["--sample-rate", RATE] * (form == "samples")
        status, printed = cli("predict", "-", "--model", model.folder, "--format", "json", *rate)[0], output.getvalue()
    timeline = model.timeline((samples, RATE) if form == "samples" else content)
    assert status == 0 and early.result()
    assert_alike(list(map(json.loads, printed.splitlines())), [json_object(one) | {"input": "-"} for one in timeline])


def test_predict_prints_a_table_of_a_stream_or_what_is_wrong_with_it(cli, model, talk, monkeypatch):
    def piped(content, *words):
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(content)))
        return cli("predict", *words, "--model", model.folder)

    header, *rows = (line.split() for line in piped(encoded(talk), "-")[1].splitlines())
    assert header == ["input", "start", "end", "label", *model.labels]
    assert [row[1] for row in rows] == [f"{stretch.start:.2f}" for stretch in model.timeline((talk, RATE))]
    for content, words, message in [
        (b"", ["-"], "Standard input"),
        (talk.tobytes(), ["-"], "add --sample-rate"),
        (encoded(talk), ["-", "--sample-rate", 8000], "Leave out --sample-rate"),
        (bytes(RATE), ["-", "--sample-rate", RATE], "has no signal"),
        (b"", ["-", "--channels"], "one stream"),
        (b"", ["a.wav", "--sample-rate", RATE], "A file states its rate"),
    ]:
        status, _, messages = piped(content, *words)
        assert status == 2 and message in messages, message
