"""Inputs that have broken similar tools, through the whole product. Those of one layer are tested with that layer."""

import shutil
import tracemalloc

import av
import numpy as np
import pytest
import soundfile
import torch

import mejaj
from mejaj.core.errors import DataError
from mejaj.core.task import Task
from mejaj.datamodules.corpora.synthetic import synthetic_clip
from mejaj.featurizers import MelSpectrogram, NineFeatures, Pool
from mejaj.zoo import Model

SPEAKER = r"^(s\d+)_"


def untrained(featurizer):
    torch.manual_seed(0)
    model = Model(Task(kind="classes", labels=("sad", "angry")), featurizer)
    torch.nn.init.normal_(model.network.weight, std=0.1)
    return model


def write_m4a(path, samples):
    with av.open(str(path), "w") as container:
        stream = container.add_stream("aac", rate=16_000, layout="mono")
        frame = av.AudioFrame.from_ndarray(samples[None].astype(np.float32), format="flt", layout="mono")
        frame.sample_rate, frame.pts = 16_000, 0
        container.mux([*stream.encode(frame), *stream.encode(None)])
    return path


def test_one_recording_gets_one_label_in_any_format_and_at_a_tenth_of_the_volume(
    clips, tmp_path, tiny_whisper, write_audio
):
    overrides = {"featurizer.checkpoint": tiny_whisper, "featurizer.layers": [1, 2], "split": "holdout"}
    model = mejaj.train("speech", clips, tmp_path / "run", speaker=SPEAKER, **overrides).model
    for label in model.labels:
        samples = soundfile.read(clips / label / "s1_1.wav")[0]
        files = [write_audio(tmp_path / f"a.{suffix}", samples) for suffix in ("wav", "flac", "mp3")]
        files += [write_m4a(tmp_path / "a.m4a", samples), write_audio(tmp_path / "quiet.wav", samples / 10)]
        assert [prediction.label for prediction in model.predict(files)] == [label] * 5


def test_a_silent_or_empty_file_gets_no_emotion(tmp_path, write_audio):
    (tmp_path / "nothing.wav").touch()
    write_audio(tmp_path / "silent.wav", np.zeros(16_000))
    write_audio(tmp_path / "header.wav", np.zeros(0))
    predictions = list(untrained(MelSpectrogram(sample_rate=16_000)).stream(sorted(tmp_path.glob("*.wav"))))
    assert [(item.label, item.scores, "no signal" in item.error) for item in predictions] == [(None, {}, True)] * 3


@pytest.mark.parametrize("samples", [200, 8000])
def test_a_clip_shorter_than_what_the_recipe_skips_is_scored(tmp_path, write_audio, samples):
    model = untrained(NineFeatures(sample_rate=22_050, offset=0.6, duration=2.5))
    (prediction,) = model.predict(write_audio(tmp_path / "a.wav", synthetic_clip("sad", 0)[2000:][:samples]))
    assert sum(prediction.scores.values()) == pytest.approx(1)


@pytest.mark.filterwarnings("ignore:You passed")
@pytest.mark.parametrize("precision", ["bf16-mixed", "16-mixed"])
def test_half_precision_trains_through_an_fft_of_400(clips, tmp_path, quick, precision, monkeypatch):
    rfft, types = torch.fft.rfft, set()
    monkeypatch.setattr(torch.fft, "rfft", lambda frames: types.add(frames.dtype) or rfft(frames))
    mfcc = quick["featurizer"]["featurizer"] | {"n_fft": 400, "trainable": "mel"}
    settings = {"featurizer": mfcc, "epochs": 1, "split": "holdout", "precision": precision}
    run = mejaj.train("demo", clips, tmp_path / "run", speaker=SPEAKER, **settings)
    assert np.isfinite(run.metrics["curves"][0]["model"]["train_loss"]).all()
    assert types == {torch.float32}


def test_an_hour_is_scored_to_its_end_a_piece_at_a_time(tmp_path):
    rate, minute = 8000, np.resize(synthetic_clip("sad", 0), 60 * 8000)
    with soundfile.SoundFile(tmp_path / "hour.wav", "w", rate, 1) as file:
        for _ in range(60):
            file.write(minute)
    model, heard = untrained(Pool(featurizer=MelSpectrogram(sample_rate=rate, n_fft=64, n_mels=4))), []
    model.featurizer.register_forward_pre_hook(lambda _, inputs: heard.append(int(inputs[1].sum()) / rate))
    tracemalloc.start()
    model.predict(tmp_path / "hour.wav")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert sum(heard) == pytest.approx(3600)
    assert peak < 3600 * rate * 4 / 4


def test_a_truncated_file_among_a_thousand_stops_the_run_before_it_starts(tmp_path, write_audio, quick):
    for label in ("sad", "angry"):
        first = write_audio(tmp_path / "d" / label / "0.wav")
        for number in range(1, 500):
            shutil.copyfile(first, first.with_stem(str(number)))
    cut = tmp_path / "d/sad/317.wav"
    cut.write_bytes(cut.read_bytes()[:4000])
    with pytest.raises(DataError, match=r"1 of 1000 clips.*\n.*317\.wav is truncated"):
        mejaj.train("demo", tmp_path / "d", tmp_path / "run", **quick)
    assert not (tmp_path / "run").exists()
