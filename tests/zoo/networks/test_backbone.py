import json
import shutil

import lightning
import pytest
import timm
import torch
from safetensors.torch import save_file
from torch.testing import assert_close

import mejaj
from mejaj.core.errors import MejajError, RecipeError
from mejaj.datamodules import CorpusDataModule
from mejaj.featurizers import MelSpectrogram
from mejaj.zoo import Classifier, Model
from mejaj.zoo.networks.backbone import TimmBackbone


def write_checkpoint(folder, architecture):
    torch.manual_seed(0)
    model = timm.create_model(architecture, num_classes=7)
    folder.mkdir()
    save_file(model.state_dict(), folder / "model.safetensors")
    (folder / "config.json").write_text(json.dumps({"architecture": architecture, "num_classes": 7}))
    return model


@pytest.mark.parametrize("architecture", ["test_resnet", "test_vit"])
def test_a_clip_of_any_length_scores_the_same_alone_and_among_garbage(tmp_path, architecture):
    write_checkpoint(tmp_path / architecture, architecture)
    network = TimmBackbone(32, 3, checkpoint=str(tmp_path / architecture), window=64).eval()
    network.before_training()
    frames = torch.tensor([1, 63, 64, 65, 96, 97, 300])
    features = torch.randn(len(frames), 32, 333)
    together = network(features, frames)
    for row, count in enumerate(frames):
        assert_close(network(features[row, None, :, :count], count[None])[0], together[row], atol=1e-4, rtol=0)


def test_every_frame_counts_in_a_score_and_padding_never_in_training():
    torch.manual_seed(0)
    network = TimmBackbone(8, 1, checkpoint=None, architecture="test_resnet", window=64)
    frames = torch.tensor([10, 70, 201])
    own = torch.arange(210) < frames[:, None]
    features = torch.randn(3, 8, 210).where(own[:, None], torch.nan).requires_grad_()
    assert all(network(features, frames).isfinite().all() for _ in range(5))
    (gradient,) = torch.autograd.grad(network.eval()(features, frames).sum(), features)
    assert torch.equal(gradient.any(1), own)


def test_the_checkpoint_is_read_once_and_adapted_to_one_channel(tmp_path):
    source = write_checkpoint(tmp_path / "test_resnet.tag", "test_resnet")
    network = TimmBackbone(8, 3, checkpoint=str(tmp_path / "test_resnet.tag"))
    network.before_training()
    assert_close(network.backbone.conv1[0].weight, source.conv1[0].weight.sum(1, keepdim=True))
    network.backbone.conv1[0].weight.data.zero_()
    network.before_training()
    assert not network.backbone.conv1[0].weight.any()


@pytest.mark.parametrize("recipe", ["spectrogram", "scalogram"])
def test_the_saved_model_needs_no_checkpoint_and_repeats_its_scores(clips, tmp_path, recipe):
    write_checkpoint(checkpoint := tmp_path / "test_resnet", "test_resnet")
    settings = {"network.checkpoint": str(checkpoint), "epochs": 2, "split": "holdout"}
    run = mejaj.train(recipe, clips, tmp_path / "run", **settings)
    shutil.rmtree(checkpoint)
    assert mejaj.load(run.path).predict(clips / "sad") == run.model.predict(clips / "sad")
    assert run.model.network.started


@pytest.mark.parametrize("name", ["hf-hub:timm/resnet18.a1_in1k", "local-dir:.", "resnet18.a1_in1k", "resnet", ""])
def test_only_timms_own_architectures_are_built(name, monkeypatch):
    monkeypatch.delattr(timm, "create_model")
    with pytest.raises(RecipeError, match="timm has no architecture"):
        TimmBackbone(8, 3, checkpoint=None, architecture=name)


def test_checkpoints_that_do_not_fit_are_named(tmp_path):
    write_checkpoint(folder := tmp_path / "weights", "test_vit")
    network = TimmBackbone(8, 3, checkpoint=str(folder), architecture="test_resnet")
    with pytest.raises(RecipeError, match="does not hold timm's test_resnet"):
        network.before_training()
    (folder / "model.safetensors").rename(folder / "pytorch_model.bin")
    with pytest.raises(MejajError, match=r"has no model\.safetensors"):
        network.before_training()
    with pytest.raises(RecipeError, match="cannot take 8 features by 96 frames"):
        TimmBackbone(8, 3, checkpoint=None, architecture="test_vit").before_training()


def test_the_cosine_schedule_climbs_and_falls_to_zero(clips):
    rates = []

    class Rates(lightning.Callback):
        def on_before_optimizer_step(self, trainer, module, optimizer):
            rates.append(optimizer.param_groups[0]["lr"])

    mel = MelSpectrogram(sample_rate=16_000, n_mels=8, log=True)
    data = CorpusDataModule.from_data(clips, mel, validation=None, batch_size=2)
    quiet = {"logger": False, "enable_checkpointing": False, "enable_progress_bar": False}
    trainer = lightning.Trainer(max_epochs=2, devices=1, callbacks=[Rates()], **quiet)
    trainer.fit(Classifier(Model(data.task, mel, "attention"), lr=1.0, schedule="cosine"), data)
    peak = rates.index(max(rates))
    assert 0 < rates[0] < 0.5 and rates[peak] > 0.95 and peak <= len(rates) / 10 and 0 < rates[-1] < 0.01
    assert rates[peak:] == sorted(rates[peak:], reverse=True)
