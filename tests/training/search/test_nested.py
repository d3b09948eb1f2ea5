import json

import numpy as np
import pandas as pd
import pytest
import torch

import mejaj
from mejaj.core.components.specs import FeaturizerSpec
from mejaj.core.errors import DataError, RecipeError
from mejaj.datamodules.features.layers import Narrowed, family_of, widest
from mejaj.featurizers import WhisperEncoder
from mejaj.training.search import closed_form
from mejaj.training.search.trials import Trials

SPEAKER = r"^(s\d)_"
SIZES = {"featurizer.featurizer.n_mfcc": [1, 8]}


@pytest.fixture
def trials(monkeypatch):
    """The arguments of each trial that is run."""
    seen, score = [], Trials.score
    monkeypatch.setattr(Trials, "score", lambda self, *given: (seen.append(given), score(self, *given))[1])
    return seen


@pytest.mark.parametrize("pooling", ["mean_std", "mean", "none"])
def test_layers_that_are_cut_from_a_wider_encoding_equal_their_own(pooling, tiny_whisper, tiny_wav2vec2):
    def spec(layers, taps):
        shared = {"pooling": pooling, "layers": layers}
        parts = [{"name": "whisper", "checkpoint": tiny_whisper, "taps": taps, **shared}] * 2
        parts[1] = {"name": "chain", "transforms": [], "featurizer": parts[0] | {"layers": [2], "taps": taps[:1]}}
        return FeaturizerSpec.model_validate({"name": "concat", "parts": parts})

    family = [spec([3, 1], ["output", "attention"]), spec([4], ["hidden"])]
    assert family_of(family[0]) == family_of(family[1])
    wide, waveforms = widest(family).build(), torch.randn(2, 4000, generator=torch.Generator().manual_seed(0))
    for own in family:
        assert torch.equal(Narrowed(wide=wide, spec=own)(waveforms)[0], own.build()(waveforms)[0])


def test_a_search_over_layers_encodes_once_and_saves_an_ordinary_model(cli, clips, tiny_whisper, monkeypatch, tmp_path):
    encoded, encode = [], WhisperEncoder.encode
    monkeypatch.setattr(WhisperEncoder, "encode", lambda self, *given: (encoded.append(1), encode(self, *given))[1])
    words = ["speech", "--data", clips, f"speaker={SPEAKER}", f"featurizer.checkpoint={tiny_whisper}", "folds=2"]
    status, output, messages = cli("train", *words, "search.featurizer.layers=[[1],[2,3],[4],[9]]", "--out", "run")
    assert status == 0, messages
    assert len(encoded) == 54 and "2 folds by speaker, nested search" in output and "final chose" in output
    found = json.loads((tmp_path / "run/metrics.json").read_text())["search"]
    assert [trial["settings"] for trial in found["trials"] if trial["error"]] == [{"featurizer.layers": [9]}] * 3
    assert "3 of 12 trials failed" in messages and "Which keys mattered" in (tmp_path / "run/report.html").read_text()

    best = max(trial["score"] or 0 for trial in found["trials"] if trial["stage"] == "final")
    assert found["chosen"]["final"]["score"] == best
    assert (
        cli(
            "train",
            *words,
            f"featurizer.layers={found['chosen']['final']['settings']['featurizer.layers']}",
            "--out",
            "plain",
        )[0]
        == 0
    )
    for name in ("config.json", "model.safetensors"):
        assert (tmp_path / "run/model" / name).read_bytes() == (tmp_path / "plain/model" / name).read_bytes()


@pytest.mark.parametrize("split", ["speaker", "room"])
def test_a_fold_chooses_without_its_test_speakers(split, manifest, quick, trials, tmp_path):
    manifest["room"] = manifest["speaker"].str[1].astype(int) % 3
    manifest.to_csv(tmp_path / "t.csv", index=False)
    run = mejaj.train("demo", tmp_path / "t.csv", tmp_path / "run", split=split, search=SIZES, refit=False, **quick)
    tested = pd.read_csv(run.path / "predictions.csv").groupby("fold")["speaker"].agg(set)
    assert len(trials) == 6
    for trial, (plan, _, folds) in zip(run.metrics["search"]["trials"], trials, strict=True):
        speakers, values = plan.corpus.column("speaker"), plan.corpus.column(split)
        for fold in folds:
            assert not tested[int(trial["stage"][-1])] & {*speakers[fold.train], *speakers[fold.test]}
            assert not set(values[fold.train]) & set(values[fold.test])


def test_kernels_of_layers_add_up_to_the_trainers_scores(clips, tiny_whisper, monkeypatch, tmp_path):
    def outputs(name):
        found, method = [], getattr(*name)
        monkeypatch.setattr(*name, lambda *given: (found.append(result := method(*given)), result)[1])
        options = {
            "featurizer.checkpoint": tiny_whisper,
            "network.penalties": [1],
            "split": "holdout",
            "speaker": SPEAKER,
        }
        mejaj.train("speech", clips, tmp_path / name[1], search={"featurizer.layers": [[1, 2], [2, 3]]}, **options)
        return np.array([scores[np.argsort(rows)].argmax(1) for rows, scores in found])

    solved = outputs((closed_form.ClosedForm, "predict"))
    monkeypatch.setattr("mejaj.training.search.trials.solvable", lambda *_: False)
    assert (solved == outputs((Trials, "_trained"))).mean() > 0.9


def test_a_stopped_search_goes_on_to_the_same_result(clips, quick, trials, monkeypatch, tmp_path):
    search = {"featurizer.featurizer.n_mfcc": {"low": 1, "high": 20}}
    options = quick | {"speaker": SPEAKER, "search": search, "trials": 6, "split": "holdout"}
    whole, score = mejaj.train("demo", clips, tmp_path / "whole", **options), Trials.score
    trials.clear()

    def interrupted(*given):
        if len(trials) == 3:
            raise KeyboardInterrupt
        return score(*given)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Trials, "score", interrupted)
        mejaj.train("demo", clips, tmp_path / "run", **options)
    assert mejaj.train("demo", clips, tmp_path / "run", **options).metrics == whole.metrics
    assert len(trials) == 6


def test_fine_tuning_searches_depths_with_the_settings_of_each(clips, tiny_whisper, trials, tmp_path):
    options = {"speaker": SPEAKER, "split": "holdout"}
    own = {"featurizer": {"checkpoint": tiny_whisper, "layers": [1]}, "where": {"speaker": "s1,s2"}}
    source = mejaj.train("speech", clips, tmp_path / "source", **options, **own)
    search = {"search": {"depth": ["head", "lora"]}, "epochs": 1, "inner_folds": 2, "where": {"label": "sad,angry"}}
    run = mejaj.finetune(source, clips, tmp_path / "run", **options, **search)
    head, lora = (plan.recipe for plan, _, _ in trials)
    usual = mejaj.training.finetune.SourceModel(str(source.path)).recipe({"depth": "lora"})
    assert (head.depth, lora.depth, lora.epochs, lora.featurizer_lr) == ("head", "lora", 1, usual.featurizer_lr)
    assert "finetuning" in run.metrics and not any(trial["error"] for trial in run.metrics["search"]["trials"])
    assert [path.name for path in (run.path / "logs").iterdir()] == ["fold-0"]


def test_a_search_without_a_score_or_a_trial_that_works_says_why(clips, quick, tmp_path):
    with pytest.raises(DataError, match=r"needs scores.*speakers are not named"):
        mejaj.train("demo", clips, tmp_path / "run", search=SIZES, **quick)
    options = {"speaker": SPEAKER, "split": "holdout", "epochs": 2, "search": {"lr": [1e30]}}
    with pytest.raises(RecipeError, match=r"every trial of fold-0 failed.\nlr=1e\+30: Training diverged"):
        mejaj.train("demo", clips, tmp_path / "run", **options)


@pytest.mark.skipif(torch.cuda.is_available(), reason="starts two ranks on the CPU")
def test_two_devices_share_the_trials_and_find_the_same(clips, quick, tmp_path):
    search = {"lr": [1e-3, 0.3], "listening.margin": [0.1], "network": ["linear", {"name": "attention", "hidden": 4}]}
    options = quick | {"speaker": SPEAKER, "split": "holdout", "inner_folds": 2, "search": search}
    one, two = (mejaj.train("demo", clips, tmp_path / str(count), devices=count, **options) for count in (1, 2))
    assert two.metrics["world_size"] == 2 and two.metrics["search"] == one.metrics["search"]
    assert len({trial["score"] for trial in one.metrics["search"]["trials"]} - {None}) > 1
