"""The music recipes on synthetic songs of 3 s, in segments of 1 s."""

import shutil

import av
import lightning
import numpy as np
import pandas as pd
import pyloudnorm
import pytest
import soundfile
import torch

import mejaj
from mejaj.datamodules import CorpusDataModule, gram_loader
from mejaj.featurizers import MIRDescriptors, Segments, VAEEncoder
from mejaj.featurizers.papers.autoencoder import GramAutoencoder
from mejaj.zoo import VAE, NaiveBayes
from mejaj.zoo.modules.vae import CollapseError

RATE = 22_050
SHORT = {"featurizer.seconds": 1, "featurizer.hop": 1, "repeats": 1, "folds": 2}
MIR = SHORT | {"featurizer.featurizer.frame": 0.2}
QUIET = {"logger": False, "enable_checkpointing": False, "enable_progress_bar": False, "enable_model_summary": False}


def song(genre, seed, seconds=3.0):
    """Harmonics over noise. The genre sets the register and the noise, and the seed the rest."""
    random, time = np.random.default_rng([genre, seed]), np.arange(round(seconds * RATE)) / RATE
    pitch = 110 * 4**genre * random.uniform(0.7, 1.4)
    tones = sum(random.uniform(0.1, 1) * np.sin(2 * np.pi * pitch * order * time) for order in range(1, 5))
    return (0.1 * tones + 0.001 * 6**genre * random.uniform(0.5, 2) * random.normal(size=len(time))).astype(np.float32)


@pytest.fixture(scope="module")
def songs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("songs")
    for genre, name in enumerate(["blues", "jazz", "metal"]):
        (folder / name).mkdir()
        for seed in range(6):
            soundfile.write(folder / name / f"{name}.{seed:05}.wav", song(genre, seed), RATE)
    return folder


def trainer(epochs):
    return lightning.Trainer(max_epochs=epochs, accelerator="cpu", **QUIET)


def test_segments_are_at_minus_19_lufs_and_silent_ones_are_left_out():
    parts = [song(0, 0, 1), 0 * song(0, 0, 1), 0.01 * song(2, 0, 1), song(1, 0, 0.5)]
    descriptors = MIRDescriptors(sample_rate=RATE, frame=0.2)
    values, frames = Segments(featurizer=descriptors, seconds=1, hop=1)(torch.from_numpy(np.concatenate(parts))[None])
    assert (values.shape[1], frames.tolist()) == (45, [2])
    for column, part in zip(values[0].T, parts[::2], strict=False):
        gain = 10 ** ((-19 - pyloudnorm.Meter(RATE).integrated_loudness(part)) / 20)
        expected = descriptors(torch.from_numpy(part * float(gain))[None])[0].flatten()
        torch.testing.assert_close(column, expected, rtol=5e-3, atol=1e-4)


def test_the_first_layer_equals_a_convolution_and_a_max_pool():
    layer, grams = GramAutoencoder(45).encoder[0], torch.randn(5, 120, 510, generator=torch.manual_seed(0))
    padded = torch.nn.functional.pad(grams.requires_grad_()[:, None], (1, 1, 1, 1))
    outputs = layer(grams), torch.nn.functional.max_pool2d(layer.convolution(padded), (1, 85))
    torch.testing.assert_close(*outputs)
    gradients = (torch.autograd.grad(output.square().mean(), [grams, *layer.parameters()]) for output in outputs)
    torch.testing.assert_close(*gradients, rtol=1e-3, atol=1e-4)


def test_random_labels_score_chance_by_song_and_far_more_by_segment(songs, tmp_path):
    table = pd.DataFrame({"audio": sorted(songs.glob("*/*")), "label": [*"INE" * 5, "I", "I", "I"]})
    table.to_csv(tmp_path / "songs.csv", index=False)
    settings = MIR | {"refit": False, "repeats": 2, "paper.folds": 3}
    honest, paper = (
        mejaj.train("mir45-svm", tmp_path / "songs.csv", tmp_path / split, split=split, **settings)
        for split in ("speaker", "paper")
    )
    assert (honest.metrics["protocol"], honest.metrics["clips"]) == ("2 folds by song, 2 times", 18)
    assert (paper.metrics["protocol"], paper.metrics["clips"]) == ("paper split, songs shared, 2 times", 3 * 15)
    assert honest.scores["uar"] < 0.5 < 0.65 < paper.scores["uar"]
    folds = pd.read_csv(honest.path / "predictions.csv").pivot(index="id", columns="repeat", values="fold")
    assert folds.shape == (18, 2)
    assert 0 < (folds[0] == folds[1]).sum() < 18


def encode(path, samples, codec, decorated):
    with av.open(path, "w", "mp3" if path.suffix == ".mp3" else "mp4") as file:
        stream = file.add_stream(codec, RATE, layout="mono")
        if decorated:
            file.metadata.update(title="গান <b>", artist="=1+1")
            cover = file.add_stream("png", width=16, height=16, pix_fmt="rgb24")
            cover.disposition = av.stream.Disposition.attached_pic
            file.mux([*cover.encode(av.VideoFrame.from_ndarray(np.zeros((16, 16, 3), np.uint8))), *cover.encode()])
        frame = av.AudioFrame.from_ndarray(samples[None], "fltp", "mono")
        frame.sample_rate = RATE
        file.mux([*stream.encode(frame), *stream.encode()])
    with av.open(path) as file:
        assert len(file.streams.video) == decorated
    return path


def test_a_surveys_vote_is_saved_and_predicts_a_song_as_training_scored_it(songs, tmp_path):
    """The survey is simulated: introverts like blues, and extraverts metal."""
    likes = {"introvert": "[bj]*", "extravert": "[jm]*"}
    answers = {who: ";".join(file.stem for file in songs.glob(f"{genres}/*")) for who, genres in likes.items()}
    pd.DataFrame({"you": list(answers), "liked": list(answers.values())}).to_csv(tmp_path / "form.csv", index=False)
    members = {name: {"network": name} for name in ("svm", "knn", "random-forest", "naive-bayes", "linear")}
    data = [f"survey:{tmp_path / 'form.csv'}", f"survey:{songs}"]
    run = mejaj.train("mir45-svm", data, tmp_path / "run", split="holdout", members=members, epochs=1, **MIR)
    assert run.scores["uar"] == 1
    report = (run.path / "report.html").read_text()
    assert all(part in report for part in ("Histogram of the PAM", "Votes by genre", "PCA", "t-SNE", "F(2, 15)"))

    model, held = mejaj.load(run), pd.read_csv(run.path / "predictions.csv")
    found = model.predict([songs / name for name in held["id"]])
    np.testing.assert_allclose([list(one.scores.values()) for one in found], held[["p_E", "p_I", "p_N"]], atol=1e-4)
    for suffix, codec in {"mp3": "libmp3lame", "m4a": "aac"}.items():
        files = [encode(tmp_path / f"{art}.{suffix}", song(2, 9), codec, art) for art in (False, True)]
        plain, decorated = model.predict(files)
        assert plain.scores == decorated.scores
    with pytest.raises(mejaj.MejajError, match="too short"):
        model.predict((song(0, 0, 0.9), RATE))


def test_short_and_silent_tracks_are_named(songs, tmp_path):
    folder = shutil.copytree(songs, tmp_path / "songs")
    for name, samples in {"brief": song(0, 0, 0.9), "silent": 0 * song(0, 0)}.items():
        soundfile.write(folder / "jazz" / f"{name}.wav", samples, RATE)
        with pytest.raises(mejaj.MejajError, match=f"{name}.wav"):
            mejaj.train("mir45-nb", folder, tmp_path / "run", **MIR)
    run = mejaj.train("mir45-nb", folder, tmp_path / "run", skip_unreadable=True, split="holdout", **MIR)
    assert sum("left out" in note for note in run.metrics["notes"]) == 2


def test_a_stock_trainer_fits_a_classifier(songs):
    featurizer = Segments(featurizer=MIRDescriptors(sample_rate=RATE, frame=1), seconds=1, hop=1)
    data = CorpusDataModule.from_data(f"gtzan:{songs}", featurizer, validation=None, folds=3)
    (fitter := trainer(1)).fit(module := NaiveBayes(data.task, featurizer), data)
    assert fitter.test(module, data, verbose=False)[0]["test_uar"] > 0.8


def test_a_vae_trained_alone_serves_other_recipes_which_score_only_other_songs(songs, tmp_path):
    settings = {"featurizer.seconds": 1, "featurizer.hop": 2, "epochs": 60, "batch_size": 4, "validation": 0.3}
    vae = mejaj.train("vae45", [songs / "blues", songs / "metal"], tmp_path / "vae", **settings)
    assert vae.scores["rmse"] < vae.metrics["baseline"]["rmse"]
    featurizer = {"name": "vae", "checkpoint": str(vae.path)}
    run = mejaj.train("demo", songs, tmp_path / "run", featurizer=featurizer, network="linear", epochs=1, folds=2)
    assert run.metrics["clips"] == 6 + vae.metrics["clips"]
    for model in (vae.model, run.model):
        sent = model.push_to_hub("me/vae", dry_run=True).files["model.safetensors"]
        assert not any(mark.numpy().tobytes() in sent for mark in model.featurizer.heard)
    with pytest.raises(mejaj.MejajError, match="latent=45, not 90"):
        VAEEncoder(checkpoint=str(vae.path), latent=90)
    shutil.rmtree(vae.path)
    (alone,) = mejaj.load(run).predict(songs / "metal" / "metal.00000.wav")
    assert alone.scores == pytest.approx(run.model.predict(songs / "metal")[0].scores, abs=1e-4)
    with pytest.raises(mejaj.MejajError, match="does not exist"):
        VAEEncoder(checkpoint=str(vae.path))


def test_a_collapsed_vae_is_not_passed_on(songs, tmp_path):
    module = VAE(featurizer := VAEEncoder(seconds=1))
    module.network.decoder[0].weight.requires_grad_(False).zero_()
    with pytest.raises(CollapseError):
        trainer(2).fit(module, gram_loader(songs, featurizer))
    for use in (lambda: module.save(tmp_path / "vae"), lambda: featurizer(torch.ones(1, RATE))):
        with pytest.raises(mejaj.MejajError, match="not trained"):
            use()


def test_the_grid_trains_each_vae_once_and_never_on_held_out_songs(songs, tmp_path, monkeypatch):
    monkeypatch.setattr("mejaj.training.music.grid.SIZES", (90,))
    monkeypatch.setattr("mejaj.training.music.grid.CLASSIFIERS", ("svm", "nb"))
    settings = SHORT | {"featurizer.hop": 2, "split": "holdout", "epochs": 40, "batch_size": 4}
    found = mejaj.grid(f"gtzan:{songs}", tmp_path / "grid", **settings)
    first, second = found.runs["vae90"].values()
    assert first.metrics["protocol"] == "holdout by song, VAE trained within each fold"
    assert first.scores["uar"] > 0.6
    assert len(list((tmp_path / "cache" / "vaes").glob("*/*"))) == 1
    assert not (second.path / "logs").exists()
    corpus, held = mejaj.datamodules.load_corpus(f"gtzan:{songs}"), pd.read_csv(second.path / "predictions.csv")
    heard = mejaj.load(second).featurizer.has_heard([scan.digest for scan in corpus.scans])
    assert heard.tolist() == [name not in set(held["id"]) for name in corpus.ids]
    assert mejaj.grid(f"gtzan:{songs}", tmp_path / "grid", **settings).verdicts == found.verdicts
