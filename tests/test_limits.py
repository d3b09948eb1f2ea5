"""Input past a stated limit is refused before it can use much memory."""

import hashlib
import http.server
import json
import os
import resource
import struct
import sys
import threading
import zipfile
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import openpyxl
import pyarrow as pa
import pytest
import soundfile
from pyarrow import parquet

import mejaj
from mejaj.core.components.registry import REGISTRY, builtin_recipes, resolve
from mejaj.core.components.specs import options_of
from mejaj.core.errors import AudioError, DataError, MejajError, ModelError
from mejaj.core.recipes import load_recipe
from mejaj.core.schema import ModelConfig, VoteConfig
from mejaj.core.task import Task
from mejaj.datamodules import Clip, decode, read_data
from mejaj.datamodules.files import limits
from mejaj.datamodules.files.downloads import Archive, fetch
from mejaj.featurizers import MFCC
from mejaj.zoo import Model
from mejaj.zoo.storage.configs import read_config, settings_of

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces the memory cap")
TASK = Task(kind="classes", labels=("sad", "angry"))
MFCC_16K = {"name": "mfcc", "sample_rate": 16_000}


@contextmanager
def refused(kind, message):
    """The block must raise while the process may grow by no more than 300 MiB."""
    before = resource.getrlimit(resource.RLIMIT_AS)
    used = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
    resource.setrlimit(resource.RLIMIT_AS, (used + (300 << 20), before[1]))
    try:
        with pytest.raises(kind, match=message):
            yield
    finally:
        resource.setrlimit(resource.RLIMIT_AS, before)


def sparse_wav(path, rate, size):
    """A 16-bit WAV file of `size` bytes of zeros, which take no room on disk."""
    header = struct.pack(
        "<4sI8sIHHIIHH4sI", b"RIFF", size + 36, b"WAVEfmt ", 16, 1, 1, rate, 2 * rate, 2, 16, b"data", size
    )
    path.write_bytes(header)
    os.truncate(path, len(header) + size)
    return Clip(str(path))


@pytest.mark.parametrize(
    ("rate", "message"), [(16_000, "longer than 600 s"), (1, "rate of 1 Hz"), (10**9, "rate of 1000000000 Hz")]
)
def test_a_training_clip_of_many_hours_or_of_an_absurd_rate(tmp_path, rate, message):
    with refused(AudioError, message):
        decode(sparse_wav(tmp_path / "a.wav", rate, 1 << 30))


def test_a_small_file_that_states_a_long_recording(tmp_path):
    with soundfile.SoundFile(tmp_path / "a.flac", "w", 192_000, 1, compression_level=0) as file:
        for _ in range(61):
            file.write(np.zeros(1_920_000, np.int16))
    with refused(AudioError, "longer than 600 s"):
        decode(Clip(str(tmp_path / "a.flac")))


def huge_file(path):
    path.touch()
    os.truncate(path, 2 << 30)


def stray_cell(path):
    book = openpyxl.Workbook()
    book.active.append(["audio", "label"])
    book.active["XFD1048576"] = "oops"
    book.save(path)


def packed_sheet(path):
    with zipfile.ZipFile(path, "w") as book:
        book.writestr("xl/sharedStrings.xml", "")
        book.infolist()[0].file_size = 2 << 30


def ragged(path):
    path.write_text(",".join(f"c{place}" for place in range(10_000)) + "\n" + "a,b\n" * 10_000)


@pytest.mark.parametrize(
    ("name", "write"),
    [
        ("t.csv", huge_file),
        ("t.csv", lambda path: path.write_bytes(b"a,b\n" * 6_000_000)),
        ("t.csv", lambda path: path.write_bytes(b"," * 51_000_000)),
        ("t.csv", ragged),
        ("t.jsonl", lambda path: path.write_text("".join(f'{{"key{row}": 1}}\n' for row in range(20_000)))),
        ("t.xlsx", stray_cell),
        ("t.xlsx", packed_sheet),
        ("t.parquet", lambda path: parquet.write_table(pa.table({"label": pa.nulls(6_000_000)}), path)),
    ],
)
def test_a_table(tmp_path, name, write):
    write(tmp_path / name)
    with refused(DataError, "past the limit"):
        read_data(tmp_path / name)


@contextmanager
def served(path, length):
    """An archive on loopback, whose server states this length, or none."""

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200)
            if length:
                self.send_header("Content-Length", str(length))
            self.end_headers()
            self.wfile.write(path.read_bytes())

        def log_message(self, *_):
            pass

    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield Archive(f"http://127.0.0.1:{server.server_port}/a.zip", hashlib.md5(path.read_bytes()).hexdigest())
        server.shutdown()


@pytest.mark.parametrize("fault", ["stated", "sent", "unpacked", "files"])
def test_an_archive(tmp_path, monkeypatch, fault):
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        archive.writestr("a.wav", "a")
        archive.writestr("b.wav", "b")
        if fault == "unpacked":
            archive.infolist()[0].file_size = 1 << 40
    if lowered := {"sent": "MOST_ARCHIVE_BYTES", "files": "MOST_ARCHIVE_FILES"}.get(fault):
        monkeypatch.setattr(limits, lowered, 1)
    with served(tmp_path / "a.zip", (fault == "stated") << 40) as archive, refused(DataError, "past the limit"):
        fetch("corpus", archive)
    assert not list(tmp_path.rglob("*.wav"))


def test_an_archive_writes_nothing_outside_its_folder(tmp_path):
    (outside := tmp_path / "outside").mkdir()
    link = zipfile.ZipInfo("link")
    link.external_attr = 0o120777 << 16
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        for name in ("../../../outside/a", f"{outside}/b", "wav/../../../../outside/c", "..\\..\\..\\outside\\d"):
            archive.writestr(name, "text")
        archive.writestr(link, str(outside))
    with served(tmp_path / "a.zip", None) as archive:
        folder = fetch("corpus", archive)
    assert not list(outside.iterdir())
    assert sum(path.is_file() for path in folder.rglob("*")) == 5
    assert not (folder / "link").is_symlink()


@pytest.fixture
def load_with(tmp_path):
    """Loads a small model's folder with other settings in its config."""
    Model(TASK, MFCC(sample_rate=16_000)).save(tmp_path / "model")

    def load(text):
        (tmp_path / "model/config.json").write_text(text)
        mejaj.load(tmp_path / "model")

    return load


def member(featurizer=MFCC_16K, network="linear", labels=TASK.labels):
    return {"task": {"kind": "classes", "labels": labels}, "featurizer": featurizer, "network": network}


def single(**parts):
    return json.dumps({"format_version": 1, "model": member(**parts)})


def vote(members):
    return json.dumps({"format_version": 1, "vote": {"members": dict(enumerate(members))}})


def chain(transforms):
    return {"name": "chain", "transforms": transforms, "featurizer": MFCC_16K}


CONFIGS = {
    "number as text": single(featurizer=MFCC_16K | {"n_fft": "1000000000"}),
    "number as a float": single(featurizer=MFCC_16K | {"n_fft": 1e9}),
    "product": single(featurizer=MFCC_16K | {"n_fft": 100_000, "n_mels": 100_000}),
    "kernels": single(featurizer=MFCC_16K | {"n_fft": 65_536, "trainable": True}),
    "seconds": single(featurizer={"name": "mfcc-gram", "sample_rate": 16_000, "duration": 900_000}),
    "rate": single(featurizer=MFCC_16K | {"sample_rate": 1}),
    "stretches": single(featurizer=chain([{"name": "time-stretch", "sample_rate": 16_000, "rate": 0.1}] * 9)),
    "width": single(network={"name": "bilstm", "hidden": [900_000]}),
    "layers": single(network={"name": "bilstm", "hidden": [1] * 100_000}),
    "labels": single(featurizer=MFCC_16K | {"n_mfcc": 2000, "n_mels": 2000}, labels=list(map(str, range(100_000)))),
    "members": vote([member()] * 10_000),
    "networks": vote([member(network={"name": "attention", "hidden": 500_000})] * 100),
    "filters": vote(member(MFCC_16K | {"n_fft": 500_000 + place}) for place in range(100)),
    "encoders": vote(member({"name": "whisper", "checkpoint": "./absent", "rms": rms}) for rms in range(1, 99)),
    "depth": '{"format_version": 1, "vote": ' + '{"members": {"a": ' * 100 + "{}" + "}}" * 100 + "}",
    "brackets": "[" * 100_000,
    "bytes": " " * (5 << 20) + single(),
}


@pytest.mark.filterwarnings("ignore:Empty filters")
@pytest.mark.parametrize("name", CONFIGS)
def test_a_config(load_with, name):
    with refused(ModelError, "is refused|members have|not valid JSON"):
        load_with(CONFIGS[name])


def stands_alone(kind, name):
    """Whether a component needs neither pretrained weights nor other components."""
    fields = options_of(kind, name).model_fields
    return "checkpoint" not in fields and {key for key in fields if fields[key].is_required()} <= {"sample_rate"}


@pytest.mark.parametrize(
    ("kind", "name"), [(kind, name) for kind in REGISTRY for name in REGISTRY[kind] if stands_alone(kind, name)]
)
def test_each_option_of_each_component_at_a_million(load_with, kind, name):
    """The largest number that passes on its own. A new option that sets a size needs a place in `zoo/configs.py`."""
    fields = options_of(kind, name).model_fields
    resolve(kind, name)
    for key in fields:
        spec = {"name": name, **({"sample_rate": 16_000} if "sample_rate" in fields else {}), key: 1_000_000}
        parts = {"featurizer": chain([spec])} if kind == "transform" else {kind: spec}
        # The labels differ from the weights', so whatever is built is refused too.
        with refused(MejajError, r"(?s)^(?!.*allocate)"):
            load_with(single(**parts, labels=["a", "b", "c"]))


@pytest.mark.parametrize("name", [name for name in builtin_recipes() if not name.startswith("personatab/")])
def test_the_built_in_recipes_are_within_the_limits(tmp_path, name):
    learners = load_recipe(name).learners().items()
    members = {
        key: ModelConfig(task=TASK, featurizer=own.featurizer, network=own.network or "linear") for key, own in learners
    }
    (tmp_path / "config.json").write_text(json.dumps(settings_of(VoteConfig(members=members))))
    assert list(read_config(tmp_path / "config.json").members) == list(members)
