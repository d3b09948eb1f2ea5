"""No score is given on what a model has heard. All audio here is synthetic."""

import json
import shlex
import shutil
from pathlib import Path

import datasets
import lightning
import numpy as np
import pandas as pd
import pytest
import soundfile
from scipy.signal import resample_poly

import mejaj
from mejaj.datamodules import CorpusDataModule, load_corpus
from mejaj.datamodules.heard.hearings import heard_in
from mejaj.zoo import Classifier, Model, SoftVote

SPEAKER = "^([^_]+)_"
PITCHES = {"angry": 200, "sad": 100}
MFCC = {"name": "mfcc", "sample_rate": 16_000, "n_mfcc": 8, "n_fft": 400, "n_mels": 20}
QUICK = {"featurizer": {"name": "pool", "featurizer": MFCC}, "network": "linear", "epochs": 1, "folds": 2}
HEARD = ["s1", "s2", "s3", "margarethe"]


@pytest.fixture(scope="module")
def record(speech):
    """Writes two clips in each class for some speakers. Each `session` has other audio."""

    def write(folder, speakers, session):
        for place, (speaker, label, take) in enumerate(pd.MultiIndex.from_product([speakers, PITCHES, (1, 2)])):
            (folder / label).mkdir(parents=True, exist_ok=True)
            samples = speech(1.5, PITCHES[label], 100 * session + place) / 2
            soundfile.write(folder / label / f"{speaker}_{session}{take}.wav", samples, 16_000)
        return folder

    return write


@pytest.fixture(scope="module")
def trained(record, tmp_path_factory):
    """A run, and the folder of the four speakers that it learned from."""
    root = tmp_path_factory.mktemp("leaks")
    data = record(root / "data" / "train", HEARD, 0)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("MEJAJ_CACHE", str(root / "cache"))
        return mejaj.train("demo", data, root / "run", speaker=SPEAKER, **QUICK), data


def scored(model, data, **options):
    """The number of clips that `evaluate` scores."""
    try:
        return mejaj.evaluate(model, data, **{"speaker": SPEAKER} | options).metrics["clips"]
    except mejaj.MejajError as error:
        assert "No score" in str(error)
        return 0


def rows_of(folder):
    files = sorted(folder.glob("*/*.wav"))
    return pd.DataFrame([{"audio": str(f), "label": f.parent.name, "speaker": f.stem.split("_")[0]} for f in files])


def table(rows):
    return datasets.Dataset.from_pandas(rows, preserve_index=False)


def pushed(model, folder):
    """The folder that a stranger would download."""
    folder.mkdir()
    for name, content in model.push_to_hub("me/model", dry_run=True).files.items():
        (folder / name).write_bytes(content)
    return folder


def test_heard_data_gives_a_model_and_no_score(trained, tmp_path, cli):
    run, data = trained
    status, printed, said = cli("finetune", run.path, "--data", data, f"speaker={SPEAKER}", "--out", "tuned")
    assert (status, "no score" in printed, "UAR" in printed) == (0, True, False)
    assert "16 of the 16 clips, by 4 speaker(s), are not scored" in said
    assert "Listening: speech only, in stretches of up to 3 s" in said
    assert "model-index" not in (tmp_path / "tuned" / "model" / "README.md").read_text()
    assert cli("evaluate", "tuned", "--data", data, f"speaker={SPEAKER}")[0] == 2
    assert cli("compare", run.path, "tuned")[0] == 2
    assert not mejaj.finetune(run, data, tmp_path / "random", split="random").scores


@pytest.mark.parametrize("new", [["p1"], ["p1", "p2", "p3"]])
def test_fine_tuning_scores_only_new_speakers_and_then_has_heard_both(trained, record, tmp_path, new):
    run, data = trained
    more = record(tmp_path / "more", new, 1)
    tuned = mejaj.finetune(run.model, [data, more], tmp_path / "tuned", speaker=SPEAKER)
    assert set(pd.read_csv(tuned.path / "predictions.csv")["speaker"]) == set(new)
    assert tuned.metrics["finetuning"]["clips"] == 4 * len(new)
    assert "by 4 speaker(s), are not scored" in (tuned.path / "report.html").read_text()
    assert (scored(run, [data, more]), scored(tuned.path, more)) == (4 * len(new), 0)
    assert scored(mejaj.finetune(run, more, tmp_path / "alone", speaker=SPEAKER).path, data) == 0


@pytest.mark.parametrize("form", ["renamed", "mp3", "48k", "cut", "joined"])
def test_heard_audio_is_known_under_other_names_and_in_other_forms(trained, record, tmp_path, form):
    run, data = trained
    rows = rows_of(data)
    for row, path in enumerate(rows["audio"].tolist()):
        samples = soundfile.read(path)[0]
        samples = {"48k": resample_poly(samples, 3, 1), "joined": np.pad(samples, 16_100)}.get(form, samples)
        rows.loc[row, "audio"] = name = str(tmp_path / f"{row}.{'mp3' if form == 'mp3' else 'flac'}")
        soundfile.write(name, samples, 48_000 if form == "48k" else 16_000)
    rows["speaker"] = "x" + rows["speaker"].factorize()[0].astype(str).astype(object)
    if form in ("cut", "joined"):
        rows = rows.assign(start=0.21, end=1.4) if form == "cut" else rows.assign(start=0.9, end=2.7)
    both = [table(rows), table(rows_of(record(tmp_path / "new", ["p1", "p2"], 1)))]
    assert scored(run, both, speaker=None) == 8


def test_new_takes_of_a_heard_speaker_are_left_out_and_namesakes_are_not(trained, record, tmp_path):
    run, data = trained
    elsewhere = record(tmp_path / "other", ["s1", "S02", "Margarethe", "p1"], 1)
    found = mejaj.evaluate(run, elsewhere, speaker=SPEAKER).metrics
    assert found["clips"] == 12 and "s1, s2, but no clip or folder in common" in " ".join(found["notes"])
    assert scored(run, record(data.with_name("test"), ["s1", "S02", "Margarethe", "p1"], 1)) == 4
    shutil.copy(data / "sad" / "s3_01.wav", elsewhere / "sad")
    assert scored(run, elsewhere) == 4


def test_unnamed_speakers_of_the_same_data_are_not_scored(trained, record, tmp_path):
    run, data = trained
    new = record(tmp_path / "new", ["p1"], 1)
    assert scored(run, new, speaker=None) == 4
    shutil.copy(data / "sad" / "s3_01.wav", new / "sad")
    assert (scored(run, new, speaker=None), scored(run, new, speaker=None, unheard=True)) == (0, 4)


def test_the_rest_of_a_heard_recording_is_not_scored(speech, write_audio, tmp_path):
    files = [str(write_audio(tmp_path / "a" / f"{n}.wav", speech(4, 120, n) / 2)) for n in range(2)]
    rows = pd.DataFrame(
        [{"audio": file, "start": at, "end": at + 1, "label": "ab"[at % 2]} for file in files for at in range(4)]
    )
    run = mejaj.train("demo", table(rows.query("start < 2")), tmp_path / "run", **QUICK)
    shutil.move(tmp_path / "a", tmp_path / "b")
    rows["audio"] = rows["audio"].map(lambda path: str(tmp_path / "b" / Path(path).name))
    assert scored(run, table(rows.query("start >= 2")), speaker=None) == 0


def test_a_holdout_runs_model_may_be_scored_on_its_test_speakers(trained, tmp_path):
    run = mejaj.train("demo", data := trained[1], tmp_path / "run", speaker=SPEAKER, split="holdout", **QUICK)
    again = mejaj.evaluate(run.path, data, speaker=SPEAKER)
    assert (again.metrics["clips"], again.metrics["protocol"]) == (8, "saved model, unheard speakers")
    assert again.scores == pytest.approx(run.scores)
    assert scored(run, data, speaker=None) == 8


def test_votes_and_adapted_models_inherit_the_record(trained, record, tmp_path):
    run, data = trained
    more = record(tmp_path / "more", ["p1", "p2", "p3"], 1)
    other = mejaj.train("demo", more, tmp_path / "other", **QUICK)
    SoftVote({"a": run.model, "b": other.model}).save(tmp_path / "vote")
    assert scored(tmp_path / "vote", [data, more]) == 0
    for place, inputs in enumerate([more / "sad" / "p1_11.wav", soundfile.read(more / "sad" / "p2_11.wav")]):
        mejaj.adapt(run.model, [inputs]).save(tmp_path / f"adapted{place}")
        assert scored(tmp_path / f"adapted{place}", [data, more]) == 8
    assert scored(run.model, more) == 12


def test_your_own_trainer_and_its_checkpoints_keep_the_record(trained, tmp_path):
    run, folder = trained
    data = CorpusDataModule(folder, speaker=SPEAKER, folds=4, validation=0.3)
    module = Classifier(Model(data.task, run.model.featurizer))
    trainer = lightning.Trainer(max_epochs=1, logger=False, enable_checkpointing=False, enable_progress_bar=False)
    trainer.fit(module, data)
    trainer.save_checkpoint(tmp_path / "last.ckpt")
    again = Classifier.load_from_checkpoint(tmp_path / "last.ckpt", weights_only=True)
    assert scored(module.model, folder) == scored(again.model, folder) == 4
    assert "margarethe" not in str(again.hparams)
    assert "test_uar" in trainer.test(again, data, verbose=False)[0]
    with pytest.raises(mejaj.MejajError, match="nothing to test on"):
        trainer.test(Classifier(run.model), data)
    copied = Model(data.task, run.model.featurizer)
    copied.load_state_dict(run.model.state_dict())
    assert scored(copied, folder) == 0


def test_a_push_holds_nothing_of_private_data_so_its_model_needs_the_users_word(trained, record, tmp_path):
    run, data = trained
    (hearing,) = run.model.heard
    folder = pushed(run.model, tmp_path / "pushed")
    sent = b"".join(path.read_bytes() for path in folder.iterdir())
    assert not [secret for secret in ("margarethe", *hearing.clips, *hearing.places) if secret.encode() in sent]
    new = record(tmp_path / "new", ["p1", "p2"], 1)
    assert scored(folder, data) == scored(folder, new) == 0
    vouched = mejaj.finetune(folder, new, tmp_path / "tuned", speaker=SPEAKER, unheard=True)
    assert vouched.metrics["protocol"] == "2 folds by speaker, unheard by the user's word"


def test_a_pushed_model_knows_a_published_corpus_even_as_a_plain_folder(record, tmp_path, monkeypatch):
    plain, corpus = record(tmp_path / "plain", ["a", "b", "c", "d"], 0), tmp_path / "emodb"
    corpus.mkdir()
    for place, row in enumerate(rows_of(plain).itertuples()):
        name = f"{'abcd'.index(row.speaker) + 10}a{place:02}{'W' if row.label == 'angry' else 'T'}a.wav"
        shutil.copy(row.audio, corpus / name)
    whole = load_corpus(f"emodb:{corpus}")
    catalogue = [heard_in(whole, np.flatnonzero(whole.column("speaker") == str(name)))[0] for name in range(10, 14)]
    monkeypatch.setattr("mejaj.datamodules.heard.known._catalogue", lambda: catalogue)
    folder = pushed(
        mejaj.train("demo", f"emodb:{corpus}", tmp_path / "run", split="holdout", **QUICK).model, tmp_path / "m"
    )
    assert [scored(folder, f"emodb:{corpus}"), scored(folder, plain), scored(folder, plain, speaker=None)] == [8] * 3
    assert scored(folder, record(tmp_path / "unrelated", ["10", "11", "12", "13"], 1)) == 16


def test_a_model_of_format_1_is_known_by_its_run_folder_or_its_card(trained, record, tmp_path):
    first = Path(__file__).parents[1] / "format_1"
    assert scored(first / "run", "synthetic") == 24  # Its holdout's test speakers.
    assert scored(shutil.copytree(first / "run" / "model", tmp_path / "alone"), "synthetic") == 0
    old = shutil.copytree(trained[0].path, tmp_path / "old")
    (old / "model" / "heard.json").unlink()
    config = json.loads((old / "model" / "config.json").read_text())
    del config["model"]["heard"], config["model"]["listening"]
    (old / "model" / "config.json").write_text(json.dumps(config | {"format_version": 1}))
    both = [shutil.copytree(trained[1], tmp_path / "moved"), record(tmp_path / "new", ["p1"], 1)]
    assert scored(old, both) == 4
    (old / "recipe.yaml").write_text((old / "recipe.yaml").read_text().replace("/train", "/gone"))
    assert (scored(old, both), scored(old, both, unheard=True)) == (0, 4)


def test_heard_texts_and_their_authors_are_not_scored(tiny_text, tmp_path):
    words = np.random.default_rng(0).choice(["sun", "rain", "snow", "wind", "fog", "hail"], (40, 12))
    rows = pd.DataFrame({"text": list(map(" ".join, words)), "label": ["a", "b"] * 20})
    settings = {"featurizer.checkpoint": tiny_text, "epochs": 1, "folds": 2}
    run = mejaj.train("text", table(rows[:22]), tmp_path / "run", **settings)
    assert run.scores and scored(run, table(rows), speaker=None) == 18
    assert scored(run, table(rows.assign(speaker=np.arange(40) // 4)), speaker=None) == 16


@pytest.mark.parametrize("name", ["emotion", "emotion-fast", "three-stream", "big-momf"])
def test_the_built_in_models_know_their_corpora(name):
    from mejaj.zoo.storage.loading import find_model, read_heard

    speakers = {hearing.corpus: len(hearing.speakers) for hearing in read_heard(find_model(name))}
    assert (speakers.pop("common-voice", 0) > 1000) == ("emotion" in name)
    assert speakers == ({"banglaser": 34, "crema-d": 91, "emodb": 10} if "emotion" in name else {"banglaser": 28})


def test_crema_ds_actors_are_known_by_their_file_names(tmp_path, write_audio):
    from mejaj.core.schema import DataOptions
    from mejaj.datamodules import load_corpus
    from mejaj.datamodules.heard.overlap import find_unheard
    from mejaj.zoo.storage.loading import find_model, read_heard

    for name in ("angry/1001_DFA_ANG_XX.wav", "angry/anna_1.wav", "sad/1091_IEO_SAD_LO.wav", "sad/ben_1.wav"):
        write_audio(tmp_path / "clips" / name)
    corpus = load_corpus(tmp_path / "clips", DataOptions(speaker="^([^_]+)_"))
    unheard = find_unheard(read_heard(find_model("emotion")), corpus)
    assert unheard.rows.tolist() == [False, True, False, True]


def test_speech_without_speakers_gets_a_model_and_the_setting_for_a_score(trained, tmp_path, cli):
    data = trained[1]
    status, printed, said = cli("train", "demo", "--data", data, "epochs=1", "--out", "plain")
    assert (status, "no score: speakers are not named" in printed) == (0, True)
    assert mejaj.load(tmp_path / "plain").labels == tuple(PITCHES)
    (setting,) = shlex.split(said.partition("if so, add ")[2].partition(". ")[0])
    assert "4 folds by speaker" in cli("check", "--data", data, setting)[1]
    asked = mejaj.train("demo", data, tmp_path / "asked", split="random", **QUICK)
    assert asked.scores and asked.metrics["protocol"] == "random split, speakers unknown"


def test_confounding_is_in_the_output_the_metrics_the_report_and_the_card(trained, tmp_path, capsys):
    rows = rows_of(trained[1])
    rows["label"] = np.where(rows["speaker"].isin(HEARD[:2]), "ill", "well")
    run = mejaj.train("demo", table(rows), tmp_path / "run", **QUICK)
    assert json.loads((run.path / "metrics.json").read_text())["confounded"] == {"ill": 1, "well": 1}
    texts = [capsys.readouterr().err, *((run.path / name).read_text() for name in ("report.html", "model/README.md"))]
    assert all("who speaks explains 100% of ill" in text for text in texts)
    assert trained[0].metrics["confounded"] == {}
