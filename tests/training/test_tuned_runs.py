import json
import subprocess
import sys

import lightning
import numpy as np
import pandas as pd
import pytest
import torch
from safetensors.torch import load_file

import mejaj
from mejaj.core.components.specs import FeaturizerSpec
from mejaj.core.recipes import load_recipe
from mejaj.core.tuning import TUNING
from mejaj.datamodules import CorpusDataModule
from mejaj.zoo import Model, SoftVotingEnsemble

PREDICT = """
import json, sys, mejaj
scores = mejaj.load(sys.argv[1]).predict(sys.argv[2])[0].scores
print(json.dumps([list(scores.values()), "lightning" in sys.modules]))
"""


@pytest.mark.skipif(torch.cuda.is_available(), reason="starts two ranks on one machine's first device")
def test_two_ranks_tune_encoders_in_bf16_and_the_saved_model_needs_no_lightning(
    clips, tmp_path, tiny_whisper, make_wav2vec2
):
    featurizers = {
        "lora": {"name": "whisper", "checkpoint": tiny_whisper, "taps": ["attention"], "tune": "lora"},
        "full": {"name": "wav2vec2", "checkpoint": make_wav2vec2("wav2vec2", layerdrop=0.9), "tune": "full"},
    }
    members = {name: {"featurizer": featurizer} for name, featurizer in featurizers.items()}
    settings = {"split": "holdout", "speaker": r"^(s\d)_", "precision": "bf16-mixed", "batch_size": 16}
    run = mejaj.train("speech", clips, tmp_path / "run", devices=2, members=members, **settings)
    assert run.metrics["world_size"] == 2

    saved = load_file(run.path / "model/model.safetensors")
    for place, featurizer in enumerate(featurizers.values()):
        fresh = FeaturizerSpec.model_validate(featurizer).build().state_dict()
        learned = {
            name.partition(".featurizer.")[2]: value for name, value in saved.items() if f"members.{place}.feat" in name
        }
        assert learned.keys() == fresh.keys()
        assert not any(torch.equal(learned[name], fresh[name]) for name in fresh if name.endswith("weight"))

    row = pd.read_csv(run.path / "predictions.csv").iloc[0]
    command = [sys.executable, "-c", PREDICT, run.path, clips / row["id"]]
    scores, imported = json.loads(subprocess.run(command, capture_output=True, check=True).stdout)
    np.testing.assert_allclose(scores, row[["p_angry", "p_happy", "p_sad"]].astype(float), atol=1e-3)
    assert not imported


@pytest.fixture
def small(tiny_whisper):
    return {"featurizer": {"checkpoint": tiny_whisper, "layers": [1]}, "split": "holdout", "speaker": r"^(s\d)_"}


class Watcher(lightning.Callback):
    def __init__(self, dies=False):
        self.epochs_left = 2 if dies else -1

    def on_train_epoch_start(self, trainer, module):
        self.epochs_left -= 1
        if not self.epochs_left:
            raise InterruptedError

    def on_train_epoch_end(self, trainer, module):
        self.last = {name: tensor.clone() for name, tensor in module.model.state_dict().items()}


def test_a_shared_encoder_goes_part_of_the_way_back_once_and_the_scalers_follow_it(clips, tiny_whisper):
    encoder = FeaturizerSpec(name="whisper", checkpoint=tiny_whisper, layers=[1], tune="full").build()
    data = CorpusDataModule(clips, speaker=r"^(s\d)_", validation=None)
    models, watcher = [Model(data.task, encoder), Model(data.task, encoder)], Watcher()
    before = encoder.network.first.weight.clone()
    options = {"logger": False, "enable_checkpointing": False, "accelerator": "cpu", "callbacks": watcher}
    lightning.Trainer(max_epochs=2, **options).fit(SoftVotingEnsemble(models, featurizer_lr=1e-2), data)
    change = watcher.last["members.0.featurizer.network.first.weight"] - before
    assert change.abs().mean() > 1e-3
    torch.testing.assert_close(encoder.network.first.weight, before + 0.6 * change)
    for place, model in enumerate(models):
        with torch.no_grad():
            scaled = torch.cat([model.scaled(batch)[0] for batch in data.train_dataloader()])
        assert scaled.mean(0).abs().max() < 1e-2 and scaled.std(0, correction=0).max() < 1.01
        assert (model.scaler.scale >= watcher.last[f"members.{place}.scaler.scale"]).all()
        assert not torch.allclose(model.network.weight, watcher.last[f"members.{place}.network.weight"])


def test_a_continued_tuning_run_equals_an_unbroken_one(clips, tmp_path, small):
    def train(name, dies=False):
        options = small | {"featurizer.tune": "full", "epochs": 2}
        return mejaj.train("speech", clips, tmp_path / name, callbacks=[Watcher(dies)], **options)

    with pytest.raises(InterruptedError):
        train("broken", dies=True)
    broken, whole = ((train(name).path / "model/model.safetensors").read_bytes() for name in ("broken", "whole"))
    assert broken == whole


@pytest.mark.parametrize(("finished_loss", "kept"), [(0.9, True), (1.1, False)])
def test_with_patience_the_finished_model_must_beat_the_start(clips, tmp_path, small, monkeypatch, finished_loss, kept):
    losses = iter([1.0, finished_loss])
    monkeypatch.setattr("mejaj.training.runtime.trainer._validation_loss", lambda _: next(losses))
    run = mejaj.train("speech", clips, tmp_path / "run", **small | {"featurizer.tune": "lora"}, patience=1, epochs=1)
    assert bool(run.model.featurizer.network.first.lora_B.weight.any()) == kept


def test_finetune_takes_the_keys_of_tuning_and_few_clips_move_the_encoder_little(clips, tmp_path, small):
    source = mejaj.train("speech", clips, tmp_path / "source", **small)
    run = mejaj.finetune(source, clips, tmp_path / "run", depth="lora", epochs=1)
    recipe = load_recipe(run.path / "recipe.yaml")
    assert recipe.model_dump(include=set(TUNING["lora"])) == TUNING["lora"] | {"epochs": 1}
    # A step of Adam moves a weight by about the rate, which so few steps must stay far below.
    assert 0 < run.model.featurizer.network.first.lora_B.weight.abs().max() < 0.05 * recipe.featurizer_lr
