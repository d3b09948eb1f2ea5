import errno
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from huggingface_hub import ModelCard, constants, hf_hub_download
from typer.testing import CliRunner

import mejaj
import mejaj.cli.commands
from mejaj.cli.app import app
from mejaj.core.errors import FeaturizerError, MejajError, ModelError
from mejaj.core.task import Task
from mejaj.featurizers import MFCC, TextEncoder, WhisperEncoder
from mejaj.zoo import Model, SoftVote
from mejaj.zoo.storage.loading import find_model

TASK = Task(kind="classes", labels=("sad", "angry"))


def small(seed=0, featurizer=None):
    torch.manual_seed(seed)
    model = Model(TASK, featurizer or MFCC(sample_rate=16_000), "attention")
    model.scaler.scale.fill_(1 if featurizer else 50)
    return model


def folder_files(folder):
    return {path.name: path.read_bytes() for path in Path(folder).iterdir()}


def same(one, other):
    return all(torch.equal(tensor, other.state_dict()[name]) for name, tensor in one.state_dict().items())


def push(*words):
    return CliRunner().invoke(app, ["push", *map(str, words)], catch_exceptions=False).stdout


def test_a_clean_process_gives_the_same_scores_online_and_from_the_cache(hub, tmp_path, clips, tiny_text):
    hub.add("base/text", folder_files(tiny_text))
    clip = str(next(clips.glob("*/*.wav")))
    models = {
        "single": (small(), clip),
        "vote": (SoftVote({"a": small(1), "b": small(2)}, [1, 3]), clip),
        "text": (small(3, TextEncoder(checkpoint=tiny_text, train_layers=1)), "আমি ভালো আছি"),
    }
    for name, (model, _) in models.items():
        model.push_to_hub(f"me/{name}", checkpoints={tiny_text: "base/text"} if name == "text" else None)
    script = """
import json, sys, mejaj
from huggingface_hub import constants
for constants.HF_HUB_OFFLINE in (False, True):
    print(json.dumps([mejaj.load(f"me/{name}").predict([item])[0].scores for name, item in json.loads(sys.argv[1])]))
"""
    inputs = json.dumps([(name, item) for name, (_, item) in models.items()])
    environment = os.environ | {name: str(tmp_path / name) for name in ("HF_HUB_CACHE", "MEJAJ_CACHE")}
    lines = subprocess.check_output([sys.executable, "-c", script, inputs], env=environment, cwd=tmp_path).splitlines()
    expected = [pytest.approx(model.predict([item])[0].scores, abs=1e-6) for model, item in models.values()]
    assert list(map(json.loads, lines)) == [expected, expected]
    assert all(tuple(scores) == TASK.labels for scores in json.loads(lines[0]))


def test_a_run_is_pushed_privately_with_its_card_and_nothing_personal(hub, tmp_path, manifest, quick):
    manifest["speaker"] = "Rahima-" + manifest["speaker"]
    manifest.assign(transcript="my secret words", language="bn").to_csv(tmp_path / "clinic.csv")
    note = f"Rahima's calls in {tmp_path}"
    run = mejaj.train("demo", tmp_path / "clinic.csv", tmp_path / "study", description=note, **quick)
    (run.path / "model" / "notes.txt").write_text("Rahima")
    assert "(private)" in push(run.path, "me/model", "--license", "CC BY 4.0")

    repository = hub.repositories["me/model"]
    assert repository.private
    assert set(repository.files()) == {"config.json", "model.safetensors", "README.md"}
    sent = hub.received + b"".join(repository.files().values())
    for private in ("Rahima", "secret", "clinic", "study", "s1_1", str(tmp_path), manifest["audio"][0]):
        assert private.encode() not in sent
    card = ModelCard(repository.files()["README.md"].decode())
    assert (card.data.license, card.data.language, card.data.library_name) == ("cc-by-4.0", ["bn"], "mejaj")
    (uar,) = (result for result in card.data.eval_results if result.metric_type == "uar")
    assert uar.metric_value == pytest.approx(run.scores["uar"], abs=1e-4)
    assert run.metrics["protocol"] in uar.metric_name
    assert 'mejaj.load("me/model")' in card.text
    assert run.model.push_to_hub("me/model", license="cc-by-4.0", dry_run=True).files == repository.files()
    assert mejaj.evaluate("me/model", tmp_path / "clinic.csv", unheard=True).metrics["clips"] == len(manifest)


def test_a_dry_run_lists_the_files_and_needs_neither_token_nor_hub(hub, tmp_path, monkeypatch):
    monkeypatch.delenv("HF_TOKEN")
    small().save(tmp_path / "model")
    shown = push(tmp_path / "model", "me/model", "--dry-run", "--language", "bn")
    assert all(word in shown for word in ("model.safetensors", '"n_mfcc": 20', "- bn", "sad, angry"))
    with pytest.raises(ModelError, match="hf auth login"):
        push(tmp_path / "model", "me/model")
    assert not hub.requests


def test_nothing_becomes_public_unless_asked(hub):
    assert not small().push_to_hub("me/open", private=False).private
    assert not hub.repositories["me/open"].private
    with pytest.raises(ModelError, match="is public, so nothing was sent"):
        small(1).push_to_hub("me/open")
    assert len(hub.repositories["me/open"].commits) == 1
    small().push_to_hub("me/closed")
    assert small(1).push_to_hub("me/closed", private=False).private


def test_a_large_file_goes_in_parts_and_survives_broken_connections(hub):
    model = small()
    hub.chunk, hub.cut, hub.cuts = 4096, r"PUT /parts/\w+/2", 2
    model.push_to_hub("me/model")
    assert not hub.cuts and len(hub.parts) > 3
    hub.cut, hub.cuts = "GET .*safetensors", 1
    assert same(model, mejaj.load("me/model")) and not hub.cuts


@pytest.mark.parametrize("cut", ["create", "PUT /parts", "commit"])
def test_a_broken_push_changes_nothing_and_can_be_repeated(hub, tmp_path, cut):
    small().save(tmp_path / "model")
    before = folder_files(tmp_path / "model")
    hub.cut, hub.cuts = cut, 100
    with pytest.raises(ModelError, match=r"push to me/model failed.*try again"):
        push(tmp_path / "model", "me/model")
    assert folder_files(tmp_path / "model") == before
    assert not any(repository.commits for repository in hub.repositories.values())
    hub.cuts = 0
    push(tmp_path / "model", "me/model")
    assert same(small(), mejaj.load("me/model"))


@pytest.mark.parametrize(
    ("repo_id", "options", "message"),
    [
        ("me/model", {"token": "hf_wrong"}, "401.*hf auth login"),
        ("others/model", {}, "403.*token"),
        ("me/model", {"license": "nonsense"}, "license. must be one of"),
        ("model", {}, "no Hub id"),
        ("me/my model", {}, "no Hub id"),
        ("me/model", {"checkpoints": {"whisper": "base/whisper"}}, "names no local checkpoint"),
    ],
)
def test_a_refused_push_names_the_cause(hub, repo_id, options, message):
    with pytest.raises(ModelError, match=message):
        small().push_to_hub(repo_id, **options)


def test_a_local_checkpoint_is_replaced_by_a_hub_id_of_the_same_weights(hub, tmp_path, tiny_whisper):
    from safetensors.torch import load, save

    files = folder_files(tiny_whisper)
    commit = hub.add("base/same", files)
    changed = {name: tensor + 1 for name, tensor in load(files["model.safetensors"]).items()}
    hub.add("base/other", files | {"model.safetensors": save(changed)})
    small(0, WhisperEncoder(checkpoint=tiny_whisper)).save(folder := tmp_path / "model")
    assert tiny_whisper not in (folder / "README.md").read_text()
    with pytest.raises(ModelError, match=r"local folder.*--checkpoint"):
        push(folder, "me/model")
    with pytest.raises(FeaturizerError, match="digest differs"):
        push(folder, "me/model", "--checkpoint", f"{tiny_whisper}=base/other")
    assert "me/model" not in hub.repositories
    push(folder, "me/model", "--checkpoint", f"{tiny_whisper}/=base/same")
    sent = hub.repositories["me/model"].files()
    assert tiny_whisper.encode() not in b"".join(sent.values()) and commit.encode() in sent["config.json"]
    assert ModelCard(sent["README.md"].decode()).data.base_model == ["base/same"]

    cached = Path(hf_hub_download("base/same", "model.safetensors")).parent
    upload = small(0, WhisperEncoder(checkpoint=str(cached))).push_to_hub("me/model", dry_run=True)
    assert upload.files["config.json"] == sent["config.json"]


def test_a_backbone_is_published_without_the_folder_that_it_started_from(tmp_path):
    model = Model(TASK, MFCC(sample_rate=16_000), {"name": "timm", "checkpoint": str(tmp_path / "test_resnet")})
    network = json.loads(model.push_to_hub("me/model", dry_run=True).files["config.json"])["model"]["network"]
    assert (network["checkpoint"], network["architecture"]) == (None, "test_resnet")


def test_a_full_disk_is_named(hub, monkeypatch):
    def full(*arguments, **options):
        raise OSError(errno.ENOSPC, "No space left on device")

    small().push_to_hub("me/model")
    with monkeypatch.context() as patched, pytest.raises(ModelError, match="No space left on device"):
        patched.setattr("huggingface_hub.file_download.http_get", full)
        mejaj.load("me/model")
    assert same(small(), mejaj.load("me/model"))


@pytest.mark.parametrize("text", ["From /home/rahima/calls.", "(~/calls)", r"In C:\Users\rahima", "&#126;/calls"])
def test_a_card_with_a_local_path_is_refused(text):
    model = small()
    model.card = "See https://example.org/a/b, [this](/me/model), <b>a</b>/<i>b</i> and/or 3/4/5."
    assert b"and/or" in model.push_to_hub("me/model", dry_run=True).files["README.md"]
    model.card = text
    with pytest.raises(ModelError, match=r"README\.md holds the local path"):
        model.push_to_hub("me/model", dry_run=True)


def test_a_card_follows_its_weights_and_no_others(tmp_path):
    small().save(tmp_path / "first", "UAR 99%")
    model = mejaj.load(tmp_path / "first")
    model.save(tmp_path / "copy")
    assert (tmp_path / "copy" / "README.md").read_text() == "UAR 99%"
    model.scaler.mean += 1
    assert b"99%" not in model.push_to_hub("me/model", dry_run=True).files["README.md"]


def test_revisions_load_and_the_cache_serves_when_the_hub_is_gone(hub):
    first = small(1).push_to_hub("me/model").commit
    assert same(small(1), mejaj.load("me/model"))
    small(2).push_to_hub("me/model")
    for gone in (False, True):
        hub.cuts = 1000 * gone
        assert same(small(2), mejaj.load("me/model"))
        assert same(small(1), mejaj.load("me/model", revision=first))
        assert same(small(1), mejaj.load(f"hf:me/model@{first}"))
    with pytest.raises(ModelError, match="cannot be reached, and its cache lacks"):
        mejaj.load("me/other")


def test_what_cannot_be_loaded_is_named(hub, tiny_whisper, monkeypatch):
    files = small().push_to_hub("me/model").files
    hub.add("base/whisper", folder_files(tiny_whisper))
    hub.add("base/pickle", {"config.json": files["config.json"], "pytorch_model.bin": b"pickle"})
    for name, message in {
        "me/absent": "404: there is no such repository",
        "me/model@v9": "no such revision",
        "base/whisper": "not a mejaj model",
        "base/pickle": "lacks a file",
    }.items():
        with pytest.raises(ModelError, match=message):
            mejaj.load(name)
    assert all(request.endswith("config.json") for request in hub.requests if request.startswith("GET /base"))
    monkeypatch.delenv("HF_TOKEN")
    with pytest.raises(ModelError, match=r"401.*hf auth login"):
        mejaj.load("me/model")


@pytest.mark.parametrize("name", ["runs/typo", "models/typo", "./me/model", "typo", "a/b/c", Path("me/model")])
def test_a_mistyped_path_is_not_sent_to_the_hub(hub, tmp_path, monkeypatch, name):
    monkeypatch.chdir(tmp_path)
    Path("models").mkdir()
    with pytest.raises(MejajError, match="does not exist"):
        mejaj.load(name)
    assert not hub.requests


def test_a_folder_comes_before_a_built_in_name_and_hf_before_both(hub, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("mejaj.zoo.storage.loading.builtin_models", lambda: {"me": tmp_path / "shipped"})
    small().push_to_hub("me/model")
    assert find_model("me") == tmp_path / "shipped"
    shutil.copytree(find_model("me/model"), "me/model")
    assert find_model("me") == find_model("me/model") == Path("me/model")
    assert find_model("hf:me/model").is_relative_to(constants.HF_HUB_CACHE)
    with pytest.raises(ModelError, match="Only a model on the Hub has revisions"):
        find_model("me/model", "main")
