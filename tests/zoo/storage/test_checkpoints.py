"""A saved model names the commit of each frozen checkpoint on the Hub."""

import json
import shutil
from pathlib import Path

import pytest
import torch
from huggingface_hub import constants
from safetensors.torch import load, save

import mejaj
from mejaj.core.components.specs import FeaturizerSpec
from mejaj.core.errors import FeaturizerError
from mejaj.core.task import Task
from mejaj.datamodules.features.inputs import feature_key, transcript
from mejaj.featurizers import TextEncoder, W2vBertEncoder, WhisperEncoder
from mejaj.featurizers.pretrained.transcriber import Transcriber
from mejaj.zoo import Model


def publish(hub, folder, name="base/encoder"):
    return hub.add(name, {path.name: path.read_bytes() for path in Path(folder).iterdir()})


def retrain(hub, name="base/encoder"):
    tensors = load(hub.repositories[name].files()["model.safetensors"])
    return hub.add(name, {"model.safetensors": save({key: tensor + 1 for key, tensor in tensors.items()})})


def saved(featurizer, folder):
    Model(Task(kind="classes", labels=("sad", "angry")), featurizer).save(folder)
    return json.loads((folder / "config.json").read_text())


def empty_cache():
    shutil.rmtree(constants.HF_HUB_CACHE)


@pytest.mark.parametrize("name", ["whisper", "wav2vec2", "text"])
def test_a_model_outlives_a_change_of_its_checkpoint(hub, tmp_path, request, name):
    commit = publish(hub, request.getfixturevalue(f"tiny_{name}"))
    spec = FeaturizerSpec.model_validate({"name": name, "checkpoint": "base/encoder"})
    featurizer = saved(spec.build(), tmp_path / "model")["model"]["featurizer"]
    assert featurizer["revision"] == commit
    later = retrain(hub)
    empty_cache()
    assert mejaj.load(tmp_path / "model").featurizer.digest == featurizer["digest"]
    assert spec.build().revision == later
    hub.requests.clear()
    assert mejaj.load(tmp_path / "model").featurizer.revision == commit and not hub.requests


@pytest.mark.parametrize("recorded", [{}, {"revision": "0" * 40}], ids=["format 1", "a commit that is gone"])
def test_without_its_commit_the_main_branch_serves_if_the_digest_fits(hub, tmp_path, tiny_whisper, recorded):
    commit = publish(hub, tiny_whisper)
    config = saved(WhisperEncoder(checkpoint="base/encoder"), folder := tmp_path / "model")
    del config["model"]["featurizer"]["revision"]
    config["model"]["featurizer"] |= recorded
    (folder / "config.json").write_text(json.dumps(config))
    empty_cache()
    assert mejaj.load(folder).featurizer.revision == commit
    retrain(hub)
    empty_cache()
    with pytest.raises(FeaturizerError, match="digest differs"):
        mejaj.load(folder)


@pytest.mark.parametrize(("kind", "name"), [(WhisperEncoder, "whisper"), (W2vBertEncoder, "w2v_bert")])
def test_only_the_layers_that_are_run_are_downloaded_and_each_only_once(hub, request, kind, name):
    publish(hub, folder := request.getfixturevalue(f"tiny_{name}"))
    sent = []
    for layers in ([1], [2], [1, 2]):
        hub.sent = 0
        assert kind(checkpoint="base/encoder", layers=layers).digest == kind(checkpoint=folder, layers=layers).digest
        sent.append(hub.sent)
    assert Path(folder, "model.safetensors").stat().st_size / 2 > sent[0] > sent[1] > sent[2] == 0


def test_a_mirror_without_byte_ranges_sends_the_whole_file(hub, tiny_whisper):
    publish(hub, tiny_whisper)
    hub.ranges = False
    assert WhisperEncoder(checkpoint="base/encoder").digest == WhisperEncoder(checkpoint=tiny_whisper).digest


def test_a_broken_download_leaves_nothing_that_a_later_one_trusts(hub, tiny_whisper):
    publish(hub, tiny_whisper)
    WhisperEncoder(checkpoint="base/encoder", layers=[1])
    hub.cut, hub.cuts = "GET .*safetensors", 100
    with pytest.raises(FeaturizerError, match=r"Could not get model\.safetensors of 'base/encoder'"):
        WhisperEncoder(checkpoint="base/encoder")
    hub.cuts = 2
    assert WhisperEncoder(checkpoint="base/encoder").digest == WhisperEncoder(checkpoint=tiny_whisper).digest


def test_a_revision_that_nothing_checks_is_never_replaced(hub, tiny_whisper):
    publish(hub, tiny_whisper)
    with pytest.raises(FeaturizerError, match="'base/encoder' at v9"):
        WhisperEncoder(checkpoint="base/encoder", revision="v9")


def test_a_loaded_model_leaves_its_checkpoint_for_recipes_offline(hub, tmp_path, tiny_whisper, monkeypatch):
    commit = publish(hub, tiny_whisper)
    saved(WhisperEncoder(checkpoint="base/encoder"), tmp_path / "model")
    empty_cache()
    mejaj.load(tmp_path / "model")
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    assert WhisperEncoder(checkpoint="base/encoder").revision == commit


def test_features_are_keyed_by_the_weights_and_not_by_the_commit(hub, tiny_whisper):
    commits = publish(hub, tiny_whisper), hub.add("base/encoder", {"README.md": b"New"}), retrain(hub)
    keys = [feature_key(WhisperEncoder(checkpoint="base/encoder", revision=commit)) for commit in commits]
    assert keys[0] == keys[1] != keys[2]


def test_a_transcriber_is_pinned_once_it_is_used(hub, tmp_path, tiny_text, tiny_whisper, monkeypatch):
    def heard(encoder):
        return transcript(encoder, torch.ones(1600), torch.device("cpu"))

    monkeypatch.setattr(Transcriber, "__call__", lambda self, waveform: self.checkpoint.folder.name)
    commit, options = publish(hub, tiny_whisper), {"checkpoint": tiny_text, "transcriber": "base/encoder"}
    encoder = TextEncoder(**options)
    assert encoder.spec().transcriber_revision is None and not hub.requests
    assert heard(encoder) == commit
    saved(encoder, tmp_path / "model")
    later = retrain(hub)
    empty_cache()
    assert heard(TextEncoder(**options)) == later
    assert heard(mejaj.load(tmp_path / "model").featurizer) == commit
