import json
import shutil

import datasets
import numpy as np
import pandas as pd
import pytest
import soundfile
import torch
from sklearn.metrics import balanced_accuracy_score

import mejaj
from mejaj.core.errors import DataError, MejajError
from mejaj.datamodules.features import sets as features
from mejaj.datamodules.manifest import scanning
from mejaj.featurizers.ops.resampling import resample

SPEAKER = r"^(s\d)_"


def predictions(run):
    return pd.read_csv(run.path / "predictions.csv")


def test_a_run_folder_holds_what_it_promises(clips, tmp_path, quick):
    run = mejaj.train("speech", clips, tmp_path / "run", speaker=SPEAKER, **quick)
    files = {path.relative_to(run.path).as_posix() for path in run.path.rglob("*") if path.is_file()}
    model = {"model/config.json", "model/model.safetensors", "model/README.md", "model/heard.json"}
    logs = {f"logs/{stage}/model/metrics.csv" for stage in ("fold-0", "fold-1", "fold-2", "final")}
    assert files == {"recipe.yaml", "predictions.csv", "metrics.json", "report.html", *model, *logs}
    table, metrics = predictions(run), json.loads((run.path / "metrics.json").read_text())
    assert list(table) == ["id", "fold", "speaker", "label", "prediction", "p_angry", "p_happy", "p_sad"]
    assert table["id"].is_unique and len(table) == 54 and table["id"][0] == "angry/s1_1.wav"
    assert table.groupby("speaker")["fold"].nunique().max() == 1
    assert (metrics["protocol"], metrics["world_size"]) == ("3 folds by speaker", 1)
    assert metrics["scores"]["uar"] == pytest.approx(balanced_accuracy_score(table["label"], table["prediction"]))
    assert metrics["intervals"]["uar"][1] >= metrics["scores"]["uar"] > 0.9
    assert metrics["baseline"]["uar"] == pytest.approx(1 / 3)
    assert not any(str(tmp_path.parent) in (run.path / name).read_text(errors="ignore") for name in model)
    with pytest.raises(MejajError, match="never overwritten"):
        mejaj.train("speech", clips, tmp_path / "run", **quick)


def test_training_the_resolved_recipe_repeats_the_run_without_decoding(clips, tmp_path, monkeypatch):
    first = mejaj.train("demo", clips, tmp_path / "first", speaker=SPEAKER, epochs=3, folds=2, patience=1)
    for module in (scanning, features):
        monkeypatch.delattr(module, "decode")
    second = mejaj.train(first.path / "recipe.yaml", out=tmp_path / "second")
    for name in ("predictions.csv", "recipe.yaml", "model/model.safetensors"):
        assert (first.path / name).read_bytes() == (second.path / name).read_bytes()


def test_predict_gives_the_scores_of_training_at_any_rate_and_channel_count(clips, tmp_path, tiny_whisper):
    folder = shutil.copytree(clips, tmp_path / "d")
    for path, rate in zip(sorted(folder.glob("*/*.wav")), [8000, 44_100, 48_000] * 18, strict=True):
        samples = resample(torch.from_numpy(soundfile.read(path, dtype="float32")[0]), 16_000, rate).numpy()
        soundfile.write(path, np.stack([samples, samples / 2], 1), rate, "FLOAT")
    overrides = {"featurizer.checkpoint": tiny_whisper, "featurizer.layers": [1, 2], "split": "holdout"}
    run = mejaj.train("speech", folder, tmp_path / "run", speaker=SPEAKER, **overrides)
    table = predictions(run)
    again = mejaj.load(run).predict([folder / name for name in table["id"]])
    np.testing.assert_allclose([list(item.scores.values()) for item in again], table.filter(like="p_"), atol=1e-3)


@pytest.mark.parametrize("network", ["linear", "attention"])
def test_the_test_folds_labels_change_nothing_but_the_score(manifest, tmp_path, quick, network):
    manifest["split"] = np.where(manifest["speaker"].isin(["s1", "s2"]), "test", "train")
    shuffled = manifest.assign(
        label=manifest["label"].where(manifest["split"] == "train", manifest["label"][::-1].to_numpy())
    )
    members = {"a": {}, "b": {"network": "attention", "patience": 1, "epochs": 3}}
    settings = quick | {"network": network, "split": "given", "members": members, "vote": "fitted"}
    runs = [
        mejaj.train("speech", datasets.Dataset.from_pandas(rows), tmp_path / str(place), **settings)
        for place, rows in enumerate((manifest, shuffled, manifest[(manifest["speaker"] != "s2")]))
    ]
    assert len({(run.path / "model/model.safetensors").read_bytes() for run in runs}) == 1
    assert runs[0].scores["uar"] > runs[1].scores["uar"]
    assert set(runs[0].metrics["members"]) == {"a", "b"}


def test_unknown_speakers_are_called_so_everywhere_and_labels_stay_text(manifest, tmp_path, quick):
    manifest["label"] = manifest["label"].replace({"angry": "=1+1", "sad": "<script>"})
    manifest.drop(columns="speaker").to_csv(tmp_path / "t.csv", index=False)
    run = mejaj.train("speech", tmp_path / "t.csv", tmp_path / "run", **quick)
    for name in ("report.html", "model/README.md"):
        text = (run.path / name).read_text()
        assert "random split, speakers unknown" in text and "<script" not in text
    assert set(predictions(run)["label"]) == {"'=1+1", "happy", "<script>"}
    assert mejaj.load(run).labels == ("<script>", "=1+1", "happy")


@pytest.mark.parametrize(("scale", "score"), [(2.5, "pearson"), (1, "macro_f1")])
def test_several_targets_train_and_evaluate(manifest, tmp_path, quick, scale, score):
    manifest["low"], manifest["slow"] = (manifest["label"] == "sad") * scale, (manifest["label"] != "angry") * scale
    data = datasets.Dataset.from_pandas(manifest)
    run = mejaj.train("speech", data, tmp_path / "run", label=["low", "slow"], split="holdout", **quick)
    assert list(predictions(run))[3:7] == ["low", "low_prediction", "slow", "slow_prediction"]
    assert run.scores[score] > 0.8 > run.metrics["baseline"][score]
    other = mejaj.evaluate(run, data.remove_columns("low"))
    assert other.metrics["labels"] == ["slow"] and other.scores[score] > 0.8


def test_evaluate_chooses_among_shared_labels_and_says_what_it_left_out(manifest, tmp_path, quick):
    run = mejaj.train("speech", datasets.Dataset.from_pandas(manifest), tmp_path / "run", split="holdout", **quick)
    manifest["label"] = manifest["label"].replace({"happy": "calm", "sad": "Sad"})
    other = mejaj.evaluate(run, datasets.Dataset.from_pandas(manifest), tmp_path / "other")
    assert other.metrics["clips"] == 12 and other.scores["uar"] == 1
    assert "calm (18 clips)" in other.metrics["notes"][0] and "happy" in other.metrics["notes"][1]
    np.testing.assert_allclose(predictions(other)[["p_angry", "p_Sad"]].sum(axis=1), 1, atol=1e-6)
    with pytest.raises(DataError, match="too few are shared"):
        mejaj.evaluate(run, datasets.Dataset.from_pandas(manifest[manifest["label"] != "angry"]))


def test_without_refit_no_model_is_saved(clips, tmp_path, quick):
    run = mejaj.train("speech", clips, tmp_path / "run", refit=False, speaker=SPEAKER, **quick)
    assert run.model is None and not (run.path / "model").exists()
    with pytest.raises(DataError, match="neither a score nor a model"):
        mejaj.train("speech", clips, tmp_path / "nothing", refit=False, **quick)


def test_check_finds_duplicates_bad_files_and_confounds(clips, tmp_path):
    folder = shutil.copytree(clips, tmp_path / "d")
    for path in [*folder.glob("sad/s[2-6]*"), *folder.glob("[ah]*/s1*")]:
        path.unlink()
    soundfile.write(folder / "angry/s2_9.flac", *soundfile.read(folder / "angry/s2_1.wav", dtype="int16"))
    (folder / "happy/s2_9.wav").write_text("not audio")
    found = mejaj.check(folder, speaker=SPEAKER)
    assert (found.clips, found.speakers, list(found.confounded)) == (34, 6, ["sad"])
    assert found.duplicates == [["angry/s2_1.wav", "angry/s2_9.flac"]]
    assert "happy/s2_9.wav" in found.unreadable[0] and "'sad' has only one speaker" in found.obstacle


def test_a_papers_split_may_add_test_copies_which_are_also_scored_apart(clips, tmp_path, quick):
    noise = {"name": "noise", "sample_rate": 16_000}
    settings = quick | {
        "paper": {"test_share": 0.33, "test_augment": [noise]},
        "epochs": 2,
        "members": {"a": {}, "b": {"augment": [noise]}},
    }
    run = mejaj.train("speech", clips, tmp_path / "run", split="paper", **settings)
    table = predictions(run)
    assert list(table["id"][18:]) == [f"{name}#copy1" for name in table["id"][:18]]
    assert list(table["p_sad"][18:]) != list(table["p_sad"][:18])
    assert run.metrics["clean_scores"]["accuracy"] == (table["label"] == table["prediction"])[:18].mean()
    assert len(run.metrics["curves"][0]["b"]["train_loss"]) == 2
    assert "Learning curves" in (run.path / "report.html").read_text()
    assert mejaj.train("speech", clips, tmp_path / "honest", speaker=SPEAKER, **settings).metrics["clips"] == 54
