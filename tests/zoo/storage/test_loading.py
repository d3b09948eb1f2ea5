import json

import numpy as np
import pytest
import torch
from safetensors.torch import load_file, save_file

import mejaj
from mejaj.core.errors import DataError, MejajError, ModelError
from mejaj.core.listening import Listening
from mejaj.core.task import Task
from mejaj.datamodules.corpora.synthetic import synthetic_clip
from mejaj.featurizers import MFCC
from mejaj.zoo import Model


@pytest.fixture
def folder(tmp_path):
    torch.manual_seed(0)
    model = Model(Task(kind="classes", labels=("sad", "angry")), MFCC(sample_rate=16_000), "attention")
    model.scaler.scale.fill_(50)
    model.save(tmp_path / "model")
    return tmp_path / "model"


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda config: config.update(format_version=3), "format_version 3.*Upgrade"),
        (lambda config: config.pop("format_version"), "not a mejaj model"),
        (lambda config: config["model"]["featurizer"].update(name="os.system"), "no featurizer named 'os.system'"),
        (lambda config: config["model"]["network"].update(_target_="os.system"), "Unknown key '_target_'"),
        (lambda config: config["model"]["task"]["labels"].append("calm"), "wrong shape"),
    ],
)
def test_a_bad_config_is_refused(folder, change, message):
    config = json.loads((folder / "config.json").read_text())
    change(config)
    (folder / "config.json").write_text(json.dumps(config))
    with pytest.raises(ModelError, match=message):
        mejaj.load(folder)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda tensors: tensors.pop("network.attend.weight"), "lacks the tensors network.attend.weight"),
        (lambda tensors: tensors.update(extra=torch.ones(1)), "unknown tensors extra"),
        (lambda tensors: tensors["scaler.mean"].fill_(torch.nan), "NaN"),
    ],
)
def test_bad_tensors_are_refused(folder, change, message):
    tensors = {name: tensor.clone() for name, tensor in load_file(folder / "model.safetensors").items()}
    change(tensors)
    save_file(tensors, folder / "model.safetensors")
    with pytest.raises(ModelError, match=message):
        mejaj.load(folder)


def test_weights_may_be_stored_in_half_precision(folder):
    clip = (synthetic_clip("sad", 0), 16_000)
    (before,) = mejaj.load(folder).predict(clip)
    tensors = load_file(folder / "model.safetensors")
    halves = {name: tensor.half() if tensor.is_floating_point() else tensor.clone() for name, tensor in tensors.items()}
    save_file(halves, folder / "model.safetensors")
    assert mejaj.load(folder).predict(clip)[0].scores == pytest.approx(before.scores, abs=1e-3)


def test_saving_never_overwrites(folder):
    with pytest.raises(MejajError, match="never overwritten"):
        mejaj.load(folder).save(folder)


def test_inputs_keep_their_order_and_silence_gets_no_label(folder, tmp_path, write_audio):
    model, samples = mejaj.load(folder), synthetic_clip("happy", 0)
    path = write_audio(tmp_path / "a.wav", samples, subtype="FLOAT")
    inputs = [path, (np.zeros(900), 16_000), (samples, 16_000), tmp_path / "absent.wav", (samples[:200], 8000)]
    first, silent, same, absent, short = model.stream(inputs)
    assert list(first.scores) == ["sad", "angry"]
    assert same.scores == pytest.approx(first.scores, abs=1e-5)
    assert (silent.label, silent.scores) == (None, {})
    assert "no signal" in silent.error and "does not exist" in absent.error
    assert sum(short.scores.values()) == pytest.approx(1)
    assert "minimum length is 0.01 s" in next(model.stream((samples[2000:2009], 8000))).error
    with pytest.raises(DataError, match="no signal"):
        model.predict(inputs)


def test_a_long_file_is_scored_over_its_whole_length(folder, tmp_path, write_audio):
    halves = [np.resize(synthetic_clip(label, 0), 16_384 * 2) for label in ("sad", "angry")]
    model = mejaj.load(folder)
    model.listening = Listening(sound="music", window=2.1)
    (whole,) = model.predict(write_audio(tmp_path / "long.wav", np.concatenate(halves), subtype="FLOAT"))
    parts = [part.scores["sad"] for part in model.predict([(half, 16_000) for half in halves])]
    assert abs(parts[0] - parts[1]) > 1e-3
    assert whole.scores["sad"] == pytest.approx(np.mean(parts), abs=1e-4)
