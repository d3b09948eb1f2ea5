"""Models score the speech and only the speech, in training and predicting alike. The speech is synthetic vowels."""

import io
import json
import shutil

import lightning
import numpy as np
import pandas as pd
import pytest
import soundfile
import torch

import mejaj
from mejaj.core.errors import DataError
from mejaj.core.listening import Listening
from mejaj.core.task import Task
from mejaj.datamodules import CorpusDataModule
from mejaj.featurizers import MFCC, Pool
from mejaj.zoo import Classifier, Model, SoftVote

RATE = 16_000
SPEAKER = r"^(s\d+)_"


def room(seconds, seed=0):
    return np.random.default_rng(seed).normal(0, 0.001, int(seconds * RATE))


def pooled():
    return Pool(featurizer=MFCC(sample_rate=RATE, n_mfcc=8, n_fft=400, hop_length=160, n_mels=20))


@pytest.fixture
def model():
    torch.manual_seed(0)
    model = Model(Task(kind="classes", labels=("a", "b")), pooled(), listening=Listening(sound="speech", window=4))
    torch.nn.init.normal_(model.network.weight, std=0.3)
    model.scaler.scale.fill_(30)
    return model


@pytest.fixture
def paused(spoken, tmp_path):
    """The spoken corpus with every second clip said twice, between long pauses."""
    for place, path in enumerate(sorted(shutil.copytree(spoken, tmp_path / "paused").glob("*/*.wav"))[::2]):
        samples = soundfile.read(path)[0]
        soundfile.write(path, np.concatenate([room(2, place), samples, room(3), samples[:9000], room(2)]), RATE)
    return tmp_path / "paused"


def test_a_result_is_the_mean_of_its_timeline_by_duration(model, speech):
    samples = np.concatenate([room(2), speech(1), room(3), speech(6, 200), room(2)]), RATE
    (whole,), timeline = model.predict(samples), model.timeline(samples)
    seconds = [part.end - part.start for part in timeline]
    assert list(whole.stretches) == timeline and len(timeline) == 3
    assert whole.seconds == pytest.approx(sum(seconds)) and 7 < whole.seconds < 8.2
    assert whole.scores["a"] == pytest.approx(np.average([part.scores["a"] for part in timeline], weights=seconds))
    assert np.ptp([part.scores["a"] for part in timeline]) > 0.002


def test_no_speech_gets_no_label_unless_any_sound_is_asked_for(model, cli, tmp_path, write_audio):
    model.save(tmp_path / "model")
    words = "predict", "--model", "model", write_audio(tmp_path / "room.wav", 50 * room(3)), "--format", "json"
    status, out, _ = cli(*words)
    assert status == 2 and list(json.loads(out)) == ["input", "error"] and "no speech" in out
    assert json.loads(cli(*words, "--sound", "any")[1])["seconds"] == 3


def test_audio_in_any_form_gets_the_files_scores(model, speech, tmp_path, write_audio):
    whole = (np.concatenate([room(1), speech(1), room(1)]) * 32768).astype(np.int16)
    path, floats = write_audio(tmp_path / "a.wav", whole), whole / 32768
    stereo, content = np.stack([whole, whole], 1), path.read_bytes()
    (written := io.BytesIO()).write(content)
    with path.open("rb") as file:
        forms = [content, bytearray(content), file, written, {"bytes": content, "path": "gone.wav"}]
        forms += [{"bytes": None, "path": str(path)}, {"audio": {"array": floats, "sampling_rate": RATE}}]
        forms += [(whole, RATE), (RATE, whole), (RATE, stereo), (torch.tensor(stereo.T), 16e3), (whole.tolist(), RATE)]
        forms += [(np.stack([floats, -floats]), np.int64(RATE)), (whole.astype(np.int32) << 16, RATE)]
        expected = pytest.approx(model.predict(path)[0].scores, abs=1e-5)
        assert [one.scores for form in forms for one in model.predict(form)] == [expected] * len(forms)
        assert [one.scores for one in model.predict(forms)] == [expected] * len(forms)
    assert np.array_equal(floats, whole / 32768)
    for wrong in (floats, 7, {"array": floats}, io.StringIO("a"), (np.zeros((99, 99)), RATE)):
        with pytest.raises(DataError, match=r"not audio that can be read|at most 64 channels"):
            model.predict(wrong)


def test_each_channel_and_each_speaker_gets_a_result(model, speech, cli, tmp_path, write_audio):
    model.save(tmp_path / "model")
    ann = np.concatenate([room(1), speech(2), room(4), speech(1), room(1)])
    bob = np.concatenate([room(3, 1), speech(2, 200), room(4, 1)])
    three = write_audio(tmp_path / "three.wav", np.stack([ann, room(9), bob], 1), subtype="FLOAT")
    left, silent, right = model.predict(three, channels=True)
    assert (silent.label, silent.channel) == (None, 1) and "channel 1 has no speech" in silent.error
    assert [left.scores, right.scores] == [pytest.approx(model.predict((one, RATE))[0].scores) for one in (ann, bob)]
    status, out, _ = cli("predict", "--model", "model", three, "--channels", "--format", "csv")
    assert status == 0 and pd.read_csv(io.StringIO(out))["channel"].tolist() == [0, 2]

    turns = (1, 2, "ann"), (3, 2, "bob"), (7, 1, "ann"), (4, 0.1, "cat")
    lines = (f"SPEAKER waveform 1 {start} {length} <NA> <NA> {who} <NA> <NA>" for start, length, who in turns)
    (tmp_path / "call.rttm").write_text("\n".join(lines))
    mono = write_audio(tmp_path / "mono.wav", ann + bob)
    status, out, _ = cli("predict", "--model", "model", mono, "--speakers", "call.rttm", "--format", "json")
    found = [json.loads(line) for line in out.splitlines()]
    assert status == 0 and [(one["speaker"], "error" in one) for one in found] == [("ann", 0), ("bob", 0), ("cat", 1)]
    assert [one["seconds"] for one in found[:2]] == pytest.approx([3, 1.9], abs=0.25)
    timeline = model.timeline(mono, speakers=tmp_path / "call.rttm")
    assert [one.speaker for one in timeline] == ["ann", "bob", "bob", "ann"] and timeline[0].end == 3


def test_training_hears_clips_as_predicting_does(paused, tmp_path, quick):
    run = mejaj.train("demo", paused, tmp_path / "run", speaker=SPEAKER, split="holdout", **quick)
    model, held_out = mejaj.load(run), pd.read_csv(tmp_path / "run/predictions.csv")
    assert (model.listening.sound, model.listening.window) == ("speech", 3) and held_out["id"].is_unique
    found = model.predict([paused / name for name in held_out["id"]])
    assert {len(one.stretches) for one in found} == {1, 2}
    np.testing.assert_allclose(held_out.filter(like="p_"), [[*one.scores.values()] for one in found], atol=1e-3)
    with pytest.raises(DataError, match="no speech"):
        model.predict((50 * room(2), RATE))


def test_your_own_trainer_scores_each_clip_once_and_saves_how_it_heard(paused, tmp_path):
    data = CorpusDataModule.from_data(paused, featurizer := pooled(), speaker=SPEAKER)
    module = Classifier(Model(data.task, featurizer))
    trainer = lightning.Trainer(max_epochs=1, devices=1, logger=False, enable_checkpointing=False)
    trainer.fit(module, data)
    assert len(torch.cat(trainer.predict(module, data))) == len(data.test_rows)
    labels = [one.label for one in module.predict([data.corpus.clips[row].path for row in data.test_rows])]
    right = np.array(data.task.labels)[data.corpus.targets[data.test_rows]] == labels
    assert trainer.test(module, data)[0]["test_accuracy"] == pytest.approx(right.mean())
    trainer.save_checkpoint(tmp_path / "a.ckpt")
    assert Classifier.load_from_checkpoint(tmp_path / "a.ckpt").model.listening.sound == "speech"


@pytest.mark.parametrize("skip", [False, True])
def test_a_training_clip_without_speech_is_named(paused, cli, write_audio, skip, tmp_path):
    write_audio(paused / "sad/s1_9.wav", 50 * room(2))
    assert "Clips without speech: 1\n  sad/s1_9.wav" in cli("check", "--data", paused)[1]
    keys = f"speaker={SPEAKER}", "epochs=1", "folds=2", "refit=false", f"skip_unreadable={skip}"
    status, _, messages = cli("train", "demo", "--data", paused, "--out", "run", *keys)
    assert status == 0 and "No speech was found in 1 of 25 clips: sad/s1_9.wav" in messages
    metrics = json.loads((tmp_path / "run/metrics.json").read_text())
    assert metrics["clips"] == 25 - skip and any("speech" in note for note in metrics["notes"])


def test_one_class_of_other_sounds_makes_a_model_of_any_sound(paused, write_audio):
    for speaker in range(1, 5):
        write_audio(paused / f"hiss/s{speaker}_1.wav", 50 * room(1, speaker))
    assert CorpusDataModule.from_data(paused, pooled(), speaker=SPEAKER).corpus.listening.sound == "any"


def test_a_model_of_trimmed_clips_keeps_as_little_around_the_speech_as_they_had(spoken, tmp_path):
    for path in shutil.copytree(spoken, tmp_path / "untrimmed").glob("*/*.wav"):
        soundfile.write(path, np.concatenate([room(1), soundfile.read(path)[0], room(1)]), RATE)
    found = (CorpusDataModule(folder, pooled(), speaker=SPEAKER).corpus for folder in (spoken, tmp_path / "untrimmed"))
    assert [corpus.listening.margin for corpus in found] == [0.05, 0.2]


def test_a_vote_hears_as_its_most_particular_member(model):
    other = Model(model.task, pooled(), listening=Listening(sound="any", window=9, margin=0.6))
    assert SoftVote({"a": other, "b": model}).listening == Listening(sound="speech", window=4, margin=0.6)


@pytest.mark.parametrize(
    ("labels", "card", "sound"),
    [
        (("x", "y"), "## Data\n\n- emodb: German", "speech"),
        (("Anger", "neutral", "joy"), "## Data", "speech"),
        (("extraversion", "openness"), "## Data", "speech"),
        (("angry", "neutral"), "## Data\n\n- synthetic: vowels", "any"),
        (("angry", "happy", "sad"), "## Data", "speech-or-any"),
        (("laughing", "coughing"), "## Data", "speech-or-any"),
        (("angry", "neutral"), "", "speech-or-any"),
    ],
)
def test_a_model_of_format_1_is_judged_by_its_card_and_labels(labels, card, sound, tmp_path, speech):
    Model(Task(kind="classes", labels=labels), pooled()).save(tmp_path / "old", card)
    config = json.loads((path := tmp_path / "old/config.json").read_text())
    del config["model"]["listening"]
    path.write_text(json.dumps(config | {"format_version": 1}))
    old = mejaj.load(tmp_path / "old")
    assert old.listening.sound == sound
    studio, real = (np.concatenate([room(ends), speech(1), room(ends)]) for ends in (1, 3))
    assert [one.seconds for one in old.predict([(studio, RATE), (real, RATE)])] == pytest.approx([3, 1.5], abs=0.15)
