import csv
import importlib.metadata
import io
import json
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import torch

import mejaj
from mejaj.datamodules import Clip, decode
from mejaj.featurizers import MFCC


def in_a_new_process(*words):
    """A command's status, its output, and the top-level packages that it imported."""
    result = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "mejaj", *map(str, words)], capture_output=True, text=True
    )
    imported = {line.rpartition("|")[2].strip().partition(".")[0] for line in result.stderr.splitlines()}
    assert "Traceback" not in result.stderr
    return result.returncode, result.stdout, imported


@pytest.mark.parametrize(
    ("words", "status"),
    [
        (["--help"], 0),
        (["list"], 0),
        (["list", "mfcc"], 0),
        (["train", "--data", "x", "featurizer.layer=3"], 2),
        (["train", "spech", "--data", "x"], 2),
    ],
)
def test_help_lists_and_mistakes_never_reach_torch(words, status):
    code, _, imported = in_a_new_process(*words)
    assert code == status
    assert "mejaj" in imported and not imported & {"torch", "lightning"}


def test_the_version_is_the_installed_one(cli):
    assert cli("--version")[:2] == (0, f"mejaj {importlib.metadata.version('mejaj')}\n")


def test_train_then_predict_in_every_format(cli, clips, tmp_path, write_audio):
    code, out, _ = cli("train", "demo", "split=holdout")
    assert code == 0 and "holdout by speaker" in out and "runs/demo/report.html" in out
    files = [clips / "sad/s1_1.wav", clips / "angry/s2_1.wav"]
    code, out, imported = in_a_new_process("predict", "--model", "runs/demo", *files, "--format", "json")
    assert not imported & {"lightning", "datasets", "transformers", "pandas"}
    lines = [json.loads(line) for line in out.splitlines()]
    assert [(line["input"], line["label"]) for line in lines] == [(str(file), file.parent.name) for file in files]
    assert lines[0]["scores"] == pytest.approx(mejaj.load("runs/demo").predict(files[0])[0].scores, abs=1e-5)

    silent = write_audio(tmp_path / "silent.wav", np.zeros(999))
    code, out, err = cli("predict", "--model", "runs/demo", silent, clips / "happy", "--format", "csv")
    assert code == 2 and "silent.wav has no signal" in err
    assert [row["label"] for row in csv.DictReader(io.StringIO(out))] == ["happy"] * 18
    assert cli("predict", "--model", "runs/demo/model", files[0])[1].split()[:8] == [
        *("input", "label", "angry", "happy", "sad", "seconds", str(files[0]), "sad")
    ]
    assert "UAR" in cli("evaluate", "runs/demo", "--data", clips)[1]


def test_check_prints_its_findings(cli, clips):
    code, out, _ = cli("check", "--data", clips, r"speaker=^s(\d)")
    assert code == 0 and "Clips: 54" in out and "angry: 18 clips, 6 speaker(s)" in out


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["train"], "No data was given"),
        (["train", "--data", "absent"], "absent does not exist"),
        (["predict", "--model", "absent", "a.wav"], "absent does not exist"),
        (["list", "mfc"], "Did you mean 'mfcc'"),
        (["featurize", "mfcc", "a.wav", "--out", "f.txt"], "must end in"),
        (["featurize", "mfcc", "a.wav", "fmax=9000", "--out", "f.csv"], "Nyquist"),
        (["featurize", "mfcc", "a.wav", "b.wav", "--out", "f.csv"], "b.wav does not exist"),
    ],
)
def test_a_mistake_exits_2_with_its_cause_and_writes_nothing(cli, tmp_path, words, message):
    code, out, err = cli(*words)
    assert (code, out) == (2, "")
    assert message in err
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("name", ["f.parquet", "f.csv", "f.npz"])
def test_featurize_writes_named_columns_in_input_order(cli, clips, name):
    assert cli("featurize", "mfcc", clips, "n_mfcc=3", "--out", name)[0] == 0
    if name.endswith("npz"):
        stored = np.load(name)
        table = pd.DataFrame(stored["features"], columns=stored["columns"]).assign(
            input=stored["input"], frame=stored["frame"]
        )
    else:
        table = pd.read_csv(name) if name.endswith("csv") else pd.read_parquet(name)
    files = list(map(str, sorted(clips.glob("*/*.wav"))))
    assert list(table["input"].unique()) == files
    expected = MFCC(sample_rate=16_000, n_mfcc=3)(torch.from_numpy(decode(Clip(files[20]))[0])[None])[0][0].T
    rows = table[table["input"] == files[20]]
    assert list(rows["frame"]) == list(range(len(expected)))
    np.testing.assert_allclose(rows[["mfcc_0", "mfcc_1", "mfcc_2"]], expected, atol=1e-3)
    assert "never overwritten" in cli("featurize", "mfcc", clips, "--out", name)[2]
