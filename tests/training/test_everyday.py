"""Unlabelled everyday speech beside the labelled clips. All of it is synthetic here."""

import shutil

import numpy as np
import pytest
import soundfile
import torch
from scipy.signal import lfilter

import mejaj
from mejaj.core.errors import DataError, RecipeError
from mejaj.core.recipes import load_recipe
from mejaj.zoo import ridge


@pytest.fixture(scope="module")
def everyday(tmp_path_factory, speech):
    """Voices at the pitch of `happy`, each through a microphone of its own: 80 to learn from and 40 others."""
    folder, random = tmp_path_factory.mktemp("everyday"), np.random.default_rng(0)
    for seed in range(120):
        voice = speech(random.uniform(1.3, 1.6), int(random.integers(135, 166)), 1000 + seed)
        samples = lfilter([1, random.uniform(-0.9, 0.9)], [1], voice * np.geomspace(1, 0.3, len(voice)))
        (path := folder / ("known" if seed < 80 else "new") / f"{seed}.wav").parent.mkdir(exist_ok=True)
        soundfile.write(path, samples / 2, 16_000)
    return folder


@pytest.fixture
def train(spoken, quick, tmp_path):
    def run(name="run", data=spoken, **keys):
        settings = quick | {"speaker": "^(s.)", "folds": 2, "everyday_label": "Happy"} | keys
        return mejaj.train("demo", data, tmp_path / name, **settings)

    return run


def share_of(model, folder):
    return np.mean([found.label == "happy" for found in model.stream(sorted(folder.iterdir()))])


def test_new_everyday_speech_gets_the_class_about_as_often_as_asked(train, everyday):
    shares = [
        share_of(train(str(share), everyday=everyday / "known", everyday_share=share).model, everyday / "new")
        for share in (0.4, 0.9)
    ]
    assert shares == pytest.approx([0.4, 0.9], abs=0.2) and shares[1] > shares[0] + 0.25


def test_the_head_learns_to_ignore_what_varies_in_it(train, everyday, spoken):
    def spread(model):
        """Of the logits over new everyday speech, against that over the labelled classes."""
        logits = [
            np.log([list(own.scores.values()) for own in model.stream(sorted(folder.rglob("*.wav")))])
            for folder in (everyday / "new", spoken)
        ]
        return np.divide(*((own - own.mean(1, keepdims=True)).std(0).mean() for own in logits))

    plain, taught = train("plain"), train("taught", everyday=everyday / "known")
    assert spread(taught.model) < 0.9 * spread(plain.model)
    assert len(taught.model.heard) == 2 and len(taught.model.heard[1].clips) == 80
    assert load_recipe(taught.path / "recipe.yaml").everyday == [str(everyday / "known")]


def test_a_corpus_past_the_ridges_sample_gets_about_the_same_head(train, everyday, monkeypatch):
    copies = [{"name": "telephone", "sample_rate": 16_000}]
    keys = {"everyday": everyday / "known", "everyday_augment": copies, "network.penalties": [1], "batch_size": 24}
    whole = train("whole", **keys).model.network.weight
    monkeypatch.setattr(ridge, "SAMPLE", 100)
    assert torch.cosine_similarity(whole.flatten(), train("parts", **keys).model.network.weight.flatten(), 0) > 0.98


def test_labelled_clips_and_their_speakers_are_kept_out_of_it(train, everyday, spoken, tmp_path, cli, capsys):
    shutil.copytree(everyday / "known", mixed := tmp_path / "mixed")
    (mixed / "broken.wav").write_bytes(b"RIFF")
    shutil.copy(spoken / "sad/s1_1.wav", mixed / "again.wav")
    with pytest.raises(DataError, match=r"0 of 82 clips; 1 unreadable.*81 may be of the labelled speakers"):
        train(everyday=mixed)
    run = train(everyday=mixed, unheard=True)
    assert len(run.model.heard[1].clips) == 80 and run.metrics["clips"] == 24


def test_mistakes_are_named_before_any_work(train, everyday, tmp_path):
    with pytest.raises(DataError, match="everyday_label=, which is now neutral"):
        train(everyday=everyday, everyday_label="neutral")
    with pytest.raises(RecipeError, match="needs the network linear"):
        train(everyday=everyday, network="attention")
    (tmp_path / "few").mkdir()
    shutil.copy(everyday / "new/80.wav", tmp_path / "few")
    with pytest.raises(DataError, match="too little everyday speech: 1 of 1 clips"):
        train(everyday=tmp_path / "few")
    assert not (tmp_path / "run").exists()


def test_common_voice_is_read_with_its_unescaped_quotes(tmp_path, write_audio):
    for locale in ("de", "ga-IE"):
        rows = [f'{locale}{take}\t{take}.wav\t"Open\n' for take in range(2)]
        for take in range(2):
            write_audio(tmp_path / "cv" / locale / "clips" / f"{take}.wav")
        (tmp_path / "cv" / locale / "validated.tsv").write_text("".join(["client_id\tpath\tsentence\n", *rows]))
    rows = mejaj.datamodules.read_data(f"common-voice:{tmp_path / 'cv'}").dataset
    assert list(rows["speaker"]) == ["de0", "de1", "ga-IE0", "ga-IE1"] and rows[3]["language"] == "ga-IE"
