import lightning
import numpy as np
import pandas as pd
import pytest

import mejaj
from mejaj import zoo
from mejaj.core.errors import DataError
from mejaj.core.task import Task
from mejaj.datamodules import CorpusDataModule, read_data
from mejaj.featurizers.pretrained.transcriber import Transcriber

WORDS = {"openness": "aeiou", "extraversion": "klmnp", "neuroticism": "vwxyz"}


def sentence(label, seed):
    return "".join(np.random.default_rng(seed).choice([*WORDS[label], " "], 20))


@pytest.fixture
def small(tiny_text):
    """Overrides that put a tiny model in place of both of DistilRo's."""
    tiny = {"name": "text", "checkpoint": tiny_text, "train_layers": 1}
    return {"members.distilbert.featurizer": tiny, "members.roberta.featurizer": tiny | {"layers": [2]}, "epochs": 2}


@pytest.fixture
def texts(tmp_path):
    rows = [{"text": sentence(label, seed), "label": label} for label in WORDS for seed in range(20)]
    pd.DataFrame(rows).to_csv(tmp_path / "texts.csv", index=False)
    return tmp_path / "texts.csv"


def test_distilro_trains_on_rudras_workbooks_and_predicts_text(tmp_path, small):
    for side, seeds in (("Train", range(20)), ("Test", range(20, 26))):
        (tmp_path / "d" / side).mkdir(parents=True)
        for label in WORDS:
            comments = [sentence(label, seed) for seed in seeds] + (
                [None, WORDS[label] * 99] if side == "Train" else []
            )
            name = label.title().replace("Extra", "Extro")
            sheet = pd.DataFrame({"status_id": range(len(comments)), "status_text": comments, "label": name})
            sheet.to_excel(tmp_path / "d" / side / f"{name}{side}.xlsx", index=False)
    run = mejaj.train("distilro", f"rudra:{tmp_path / 'd'}", tmp_path / "run", split="given", **small)
    assert run.scores["macro_f1"] > 0.9 and set(run.metrics["members"]) == {"distilbert", "roberta"}
    report = (run.path / "report.html").read_text()
    assert "3 of 84 texts were empty" in report and "3 of 84 texts were cut" in report

    (tmp_path / "note.txt").write_text(sentence("openness", 20))
    typed, filed, empty, absent = mejaj.load(run).stream(
        [sentence("openness", 20), tmp_path / "note.txt", " ", "a.wav"]
    )
    scored = pd.read_csv(run.path / "predictions.csv", index_col="id").loc["OpennessTest:2"]
    assert typed.scores == pytest.approx({label: scored[f"p_{label}"] for label in WORDS}, abs=1e-3)
    assert filed.scores == pytest.approx(typed.scores, abs=1e-5)
    assert "empty text" in empty.error and "does not exist" in absent.error


def test_text_may_have_continuous_traits_and_its_audio_is_not_needed(tmp_path, texts, small):
    table = pd.read_csv(texts).rename(columns={"text": "transcript"})
    table.assign(clip=[f"{row}.mp4" for row in table.index], openness=(table.pop("label") == "openness") * 0.7).drop(
        columns="label", errors="ignore"
    ).to_csv(texts, index=False)
    run = mejaj.train("distilro", texts, tmp_path / "run", split="holdout", **small)
    assert run.scores["pearson"] > 0.8
    assert mejaj.evaluate(run, texts).scores["pearson"] > 0.8


def test_fine_tuning_that_only_harms_is_undone(tmp_path, texts, small):
    run = mejaj.train("distilro", texts, tmp_path / "run", split="holdout", featurizer_lr=1.0, **small)
    curve = run.metrics["curves"][0]["roberta"]
    assert curve["val_loss"][0] > curve["start_val_loss"][0]
    assert run.metrics["members"]["roberta"]["macro_f1"] > 0.9


def test_a_speech_recipe_refuses_text_alone(tmp_path, texts):
    with pytest.raises(DataError, match="text but no audio"):
        mejaj.train("demo", texts, tmp_path / "run")


def test_multimodal_votes_from_audio_alone_and_transcribes_each_clip_once(
    clips, tmp_path, tiny_text, tiny_whisper, monkeypatch
):
    heard = []

    def scripted(self, waveform):
        heard.append(self.language)
        return "zz" if waveform.diff().std() / waveform.std() < 0.12 else "aa"

    monkeypatch.setattr(Transcriber, "__call__", scripted)
    overrides = {
        "members.speech.featurizer": {"name": "whisper", "checkpoint": tiny_whisper},
        "members.text.featurizer": {"name": "text", "checkpoint": tiny_text, "language": "bn"},
        "members.text.featurizer.transcriber": tiny_whisper,
    }
    run = mejaj.train("multimodal", clips, tmp_path / "run", speaker=r"^s(\d)", split="holdout", **overrides)
    assert run.metrics["members"]["text"]["uar"] > 0.5
    scored = pd.read_csv(run.path / "predictions.csv").iloc[-1]
    (again,) = mejaj.load(run).predict(clips / scored["id"])
    assert again.scores["sad"] == pytest.approx(scored["p_sad"], abs=1e-3)
    assert heard == ["bn"] * 54


def test_distilro_is_a_module_for_a_stock_trainer(texts, small):
    module = zoo.DistilRo(read_data(texts).task, **small)
    data = CorpusDataModule.from_data(texts, module.model.featurizers())
    trainer = lightning.Trainer(max_epochs=1, devices=1, logger=False, enable_checkpointing=False)
    trainer.fit(module, data)
    assert trainer.test(module, data, verbose=False)[0]["test_macro_f1"] > 0.9
    single = zoo.RoBERTa(Task(kind="classes", labels=("a", "b")), **small)
    assert single.model.featurizer.layers == [2]


@pytest.mark.parametrize("name", ["BiLSTM", "GRU", "BiG", "CNN1D", "CNNLSTM", "CNNBiLSTM", "ThreeStream"])
def test_each_speech_model_of_the_papers_is_a_module_for_a_stock_trainer(clips, name):
    module = getattr(zoo, name)(read_data(clips).task)
    before = [parameter.clone() for parameter in module.parameters()]
    data = CorpusDataModule.from_data(clips, module.model.featurizers())
    lightning.Trainer(max_epochs=1, devices=1, logger=False, enable_checkpointing=False).fit(module, data)
    assert sum(not old.equal(new) for old, new in zip(before, module.parameters(), strict=True)) > len(before) / 2
