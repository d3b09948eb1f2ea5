import shutil

import datasets
import pandas as pd
import pytest
import torch
import yaml

import mejaj
from mejaj.core.errors import DataError, RecipeError
from mejaj.zoo import SoftVote
from mejaj.zoo.networks.linear import LinearHead

SPEAKER = r"^(s\d)_"


def table(rows):
    return datasets.Dataset.from_pandas(rows.reset_index(drop=True))


def content(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.fixture
def source(clips, tmp_path, quick):
    return mejaj.train("speech", clips, tmp_path / "source", speaker=SPEAKER, split="holdout", **quick)


def test_the_report_has_the_scores_before_and_after_and_the_source_is_untouched(source, manifest, tmp_path, cli):
    before = content(source.path)
    manifest["label"] = manifest["label"].replace({"angry": "Sad", "sad": "angry", "happy": "<new>"})
    manifest.to_csv("new.csv", index=False)
    status, output, _ = cli("finetune", "source", "--data", "new.csv", "--out", "tuned", "folds=3")
    run = mejaj.train("tuned/recipe.yaml", out="again")
    found = run.metrics["finetuning"]
    assert status == 0 and "before" in output and content(source.path) == before
    assert (found["labels"], found["clips"], run.model.labels) == (["angry", "Sad"], 12, ("<new>", "angry", "Sad"))
    assert found["before"]["uar"] < 0.1 and found["after"]["uar"] > 0.9
    assert (run.path / "predictions.csv").read_bytes() == (tmp_path / "tuned/predictions.csv").read_bytes()
    page = (run.path / "report.html").read_text()
    assert "Before and after fine-tuning" in page and "<new>" not in page


def test_the_ridge_penalty_is_chosen_afresh_unless_it_is_given(clips, tmp_path, quick):
    firm = mejaj.train("speech", clips, tmp_path / "firm", split="holdout", **quick | {"network.penalties": [500]})
    chosen = mejaj.finetune(firm, clips, tmp_path / "chosen", split="holdout")
    given = mejaj.finetune(firm, clips, tmp_path / "given", split="holdout", **{"network.penalties": [7]})
    assert chosen.model.network.penalties == LinearHead(1, 1).penalties and given.model.network.penalties == [7]


def test_one_clip_of_each_class_gives_a_model_with_no_score_that_keeps_what_was_learned(source, manifest, tmp_path):
    run = mejaj.finetune(source.model, table(manifest.groupby("label").head(1)), tmp_path / "tuned")
    assert run.scores == {} and "has no score" in (run.path / "report.html").read_text()
    assert mejaj.evaluate(run, table(manifest)).scores["uar"] > 0.8
    with pytest.raises(DataError, match="Add a second class"):
        mejaj.finetune(source, table(manifest[manifest["label"] == "sad"]), tmp_path / "one")


def test_a_networks_outputs_follow_their_labels_through_a_nested_vote(clips, manifest, source, tmp_path):
    network = mejaj.train("demo", clips, tmp_path / "network", split="holdout", epochs=2).model
    vote = SoftVote({"a b": SoftVote({"x": network, "y": source.model}, [3, 1]), "z": network})
    manifest["label"] = manifest["label"].replace({"angry": "zeal"})
    run = mejaj.finetune(vote, table(manifest), tmp_path / "tuned", split="holdout", epochs=1, lr=1e-12)
    assert run.model.names == ["a_b-x", "a_b-y", "z"] and run.model.weights.tolist() == [0.375, 0.125, 0.5]
    old, new = network.network.output[1], run.model.members[2].network.output[1]
    torch.testing.assert_close(new.weight[:2], old.weight[1:])
    assert not torch.allclose(new.weight[2], old.weight[0])
    assert torch.equal(run.model.members[2].scaler.mean, network.scaler.mean)


def test_each_depth_trains_its_own_tensors_and_a_tuned_encoder_is_kept(clips, tmp_path, tiny_whisper):
    encoder = {"featurizer.checkpoint": tiny_whisper, "featurizer.layers": [1]}
    options = {"speaker": SPEAKER, "split": "holdout", "epochs": 1, "patience": None}
    run = mejaj.train("speech", clips, tmp_path / "frozen", **encoder, **options)
    tensors = {}
    for depth in ("lora", "head", "full"):
        run = mejaj.finetune(run, clips, tmp_path / depth, depth=depth, **options)
        tensors[depth] = mejaj.load(run).featurizer.state_dict()
        assert yaml.safe_load((run.path / "recipe.yaml").read_text())["depth"] == depth
    assert all("lora_" in name and tensor.any() for name, tensor in tensors["lora"].items()) and tensors["lora"]
    torch.testing.assert_close(tensors["head"], tensors["lora"], atol=0, rtol=0)
    assert tensors["full"] and not any("lora_" in name for name in tensors["full"])


def test_a_text_model_is_fine_tuned_to_numeric_targets(tmp_path, tiny_text):
    texts = [f"{word} {'x' * count}" for word in ("aaaa aaaa", "zzzz zzzz") for count in range(1, 11)]
    rows = pd.DataFrame({"text": texts, "label": ["a"] * 10 + ["z"] * 10})
    featurizer = {"name": "text", "checkpoint": tiny_text}
    run = mejaj.train("speech", table(rows), tmp_path / "classes", featurizer=featurizer, folds=2)
    rows = rows.assign(text=rows["text"] + " y", label=[1.5] * 10 + [7.5] * 10)
    tuned = mejaj.finetune(run, table(rows), tmp_path / "numbers", folds=2)
    assert tuned.scores["pearson"] > 0.8 and "too few labels" in tuned.metrics["notes"][-1]


def test_settings_that_would_lose_what_was_learned_are_refused(source, clips, tmp_path):
    for overrides, message in [
        ({"featurizer.featurizer.n_mfcc": 4}, "must keep its features"),
        ({"depth": "lora"}, "has none"),
        ({"network": "attention"}, "must keep its sizes"),
    ]:
        with pytest.raises(RecipeError, match=message):
            mejaj.finetune(source, clips, tmp_path / "tuned", **overrides)
    with pytest.raises(RecipeError, match="depth is for"):
        mejaj.train("demo", clips, tmp_path / "tuned", depth="full")
    assert not (tmp_path / "tuned").exists()


def test_adaptation_is_scored_apart_and_changes_neither_the_model_nor_its_scores(source, clips, tmp_path, quick):
    run = mejaj.train("speech", clips, tmp_path / "run", speaker=SPEAKER, split="holdout", adapt=True, **quick)
    for name in ("predictions.csv", "model/model.safetensors"):
        assert (run.path / name).read_bytes() == (source.path / name).read_bytes()
    assert run.metrics["adaptation"]["before"] == run.scores and "adaptation" not in source.metrics
    assert "with speaker adaptation" in (run.path / "report.html").read_text()
    with pytest.raises(DataError, match="needs each clip's speaker"):
        mejaj.train("speech", clips, tmp_path / "other", adapt=True, **quick)


def test_adapting_removes_what_a_speakers_clips_have_in_common(source, clips, tmp_path, write_audio):
    import soundfile

    shutil.copytree(clips, tmp_path / "quiet")
    for path in (tmp_path / "quiet").glob("*/*.wav"):
        write_audio(path, soundfile.read(path)[0] / 1000, subtype="FLOAT")
    plain, mean = (
        mejaj.evaluate(source, tmp_path / "quiet", speaker=SPEAKER, adapt=True),
        source.model.scaler.mean.clone(),
    )
    assert plain.metrics["adaptation"]["after"]["uar"] > plain.scores["uar"] + 0.1
    own = sorted((tmp_path / "quiet").glob("*/s1_*.wav"))
    labels = [item.label for item in mejaj.adapt(source.model, own).predict(own)]
    assert sum(label == path.parent.name for label, path in zip(labels, own, strict=True)) >= 6
    assert torch.equal(source.model.scaler.mean, mean)
