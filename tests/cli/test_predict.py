"""Predicting and timelines, with untrained models on synthetic speech."""

import csv
import io
import json
import os
import sys
import tracemalloc
from xml.etree import ElementTree

import numpy as np
import pytest
import soundfile
import torch

import mejaj
from mejaj.core.errors import DataError, MejajError
from mejaj.core.listening import Listening
from mejaj.core.task import Task
from mejaj.datamodules.corpora.synthetic import synthetic_clip
from mejaj.featurizers import MFCC
from mejaj.featurizers.papers.segments import Segments
from mejaj.zoo import Model, SoftVote

RATE = 16_000
LABELS = ("রাগ", "=1+1", "<script>${1+1}{{x}}")


def untrained(seed, labels=LABELS, featurizer=None):
    torch.manual_seed(seed)
    featurizer = featurizer or MFCC(sample_rate=RATE, n_mfcc=8, n_fft=400, n_mels=20)
    model = Model(Task(kind="classes", labels=labels), featurizer, "attention")
    model.scaler.scale.fill_(20)
    return model


@pytest.fixture
def vote():
    vote = SoftVote({"first": untrained(0), "<b>second": untrained(1, LABELS[::-1])}, [1, 3])
    vote.listening = Listening(sound="speech", window=5, ends=0.5)
    return vote


@pytest.fixture
def saved(vote, tmp_path):
    vote.save(tmp_path / "vote")
    return tmp_path / "vote"


@pytest.fixture
def call(tmp_path, write_audio, speech):
    """Twelve seconds of room noise on three channels. The first speaks at 1 s and 8 s, the second at 4 s."""
    samples = np.random.default_rng(0).normal(0, 0.002, (12 * RATE, 3))
    for channel, second, pitch in ((0, 1, 120), (0, 8, 100), (1, 4, 200)):
        clip = speech(1, pitch)
        samples[second * RATE : second * RATE + len(clip), channel] += clip
    return write_audio(tmp_path / "call.wav", samples, subtype="FLOAT")


@pytest.fixture
def two_cores():
    before = torch.get_num_threads()
    torch.set_num_threads(2)
    yield
    torch.set_num_threads(before)


def test_members_are_matched_by_label_and_computed_once(vote, call):
    passes = []
    vote.members[1].network.register_forward_hook(lambda *_: passes.append(1))
    (prediction,) = vote.predict(call)
    assert len(passes) == 1
    for name, member in vote.voters().items():
        assert prediction.members[name] == pytest.approx(member.predict(call)[0].scores, abs=1e-6)
    first, second = prediction.members.values()
    assert prediction.scores == pytest.approx({label: (first[label] + 3 * second[label]) / 4 for label in LABELS})


def test_many_files_score_as_they_do_alone_and_bad_ones_cost_nothing(vote, spoken, speech, tmp_path, two_cores):
    (tmp_path / "bad.wav").write_text("not audio")
    long = (np.resize(speech(2), 70 * RATE), RATE)
    files = 2 * sorted(spoken.glob("*/*.wav"))
    inputs = [*files, files[-1], tmp_path / "bad.wav", long, *files[:9], tmp_path / "bad.wav"]
    together, alone = list(vote.stream(inputs)), [next(vote.stream([item])) for item in inputs]
    assert [place for place, item in enumerate(together) if item.error] == [49, 60]
    for ours, expected in zip(together, alone, strict=True):
        assert ours.scores == pytest.approx(expected.scores, abs=1e-4)
    assert vote.training and torch.get_num_threads() == 2


def test_a_timeline_scores_each_utterance_as_a_clip(vote, call):
    samples = soundfile.read(call, dtype="float32")[0]
    apart = vote.timeline(call, channels=True)
    assert [(item.channel, round(item.start)) for item in apart] == [(0, 1), (0, 8), (1, 4)]
    assert [(item.channel, round(item.start)) for item in vote.timeline(call)] == [(None, 1), (None, 4), (None, 8)]
    for item in apart:
        (clip,) = vote.predict((samples[round(item.start * RATE) : round(item.end * RATE), item.channel], RATE))
        assert item.scores == pytest.approx(clip.scores, abs=1e-4) and item.label == clip.label
    with pytest.raises(DataError, match="no speech"):
        vote.timeline((samples[:, 2], RATE))
    with pytest.raises(MejajError, match="from 1 to 600"):
        vote.timeline(call, window=float("nan"))


def test_a_timeline_holds_only_a_part_of_a_long_file(tmp_path, two_cores):
    minute = np.zeros(60 * 4000)
    minute[4000:8000] = np.resize(synthetic_clip("angry", 0)[::4], 4000)
    with soundfile.SoundFile(tmp_path / "long.wav", "w", 4000, 1) as file:
        for _ in range(20):
            file.write(minute)
    model = untrained(0)
    model.timeline((minute, 4000))
    tracemalloc.start()
    timeline = model.timeline(tmp_path / "long.wav")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert [round(item.start) for item in timeline] == list(range(1, 1200, 60))
    assert peak < 20 * minute.size * 4 / 2


def test_a_model_of_segments_gets_windows_that_are_long_enough():
    model = untrained(0, featurizer=Segments(featurizer=MFCC(sample_rate=RATE, n_mfcc=2), seconds=7, hop=7))
    song = np.resize(synthetic_clip("sad", 0), 65 * RATE)
    timeline = model.timeline((song, RATE))
    assert timeline[0].start == 0 and timeline[-1].end > 58
    assert min(item.end - item.start for item in timeline) > 6.9
    for score in (model.predict, model.timeline):
        with pytest.raises(DataError, match="minimum length is 7 s"):
            score((song[: 6 * RATE], RATE))


def test_a_timeline_is_printed_in_every_format_and_drawn(cli, saved, call, tmp_path):
    words = ("predict", "--model", saved, "absent.wav", call, "--channels", "--timeline")
    code, out, err = cli(*words, "--format", "json", "--plot", "plot.svg")
    assert code == 2 and "absent.wav does not exist" in err and "channel 2 has no speech" in err
    failed, *lines = map(json.loads, out.splitlines())
    assert list(failed) == ["input", "error"]
    assert [list(line) for line in lines] == [["input", "channel", "start", "end", "label", "scores"]] * 3
    rows = list(csv.DictReader(io.StringIO(cli(*words, "--format", "csv")[1])))
    assert [float(row["end"]) for row in rows] == [line["end"] for line in lines]
    assert [float(row["p_=1+1"]) for row in rows] == pytest.approx([line["scores"]["=1+1"] for line in lines])
    table = [line.split() for line in cli(*words)[1].splitlines()]
    assert table[0] == ["input", "channel", "start", "end", "label", *LABELS] and len(table) == 4

    picture = ElementTree.parse(tmp_path / "plot.svg")
    texts = {text.text for text in picture.iterfind(".//{*}text")}
    assert set(LABELS) <= texts and any(text.endswith("call.wav, channel 1") for text in texts)
    assert sum(path.get("d").count("Z") for path in picture.iterfind(".//{*}path")) == 3 * len(LABELS)
    assert "never overwritten" in cli(*words, "--plot", "plot.svg")[2]
    assert "must end in .svg or .html" in cli(*words, "--plot", "plot.doc")[2]
    assert cli("predict", "--model", saved, call, "--plot", "plot.html")[0] == 0
    assert "&lt;script&gt;" in (page := (tmp_path / "plot.html").read_text()) and "<script" not in page


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse such a name")
def test_a_name_that_is_not_utf_8_is_still_written(cli, saved, call):
    path = call.rename(call.with_name(os.fsdecode(b"caf\xe9.wav")))
    assert "caf\ufffd.wav" in cli("predict", "--model", saved, path, "--format", "csv")[1]
    assert cli("featurize", "mfcc", path, "--out", "features.parquet")[0] == 0


def test_items_are_printed_in_every_format(cli, saved, call, monkeypatch):
    monkeypatch.setattr(SoftVote, "item_scores", lambda _, batch: {"=trait": {"shy": torch.full([len(batch)], 0.25)}})
    words = ("predict", "--model", saved, call)
    assert json.loads(cli(*words, "--format", "json")[1])["items"] == {"=trait": {"shy": 0.25}}
    assert next(csv.DictReader(io.StringIO(cli(*words, "--format", "csv")[1])))["'=trait/shy"] == "0.25"
    assert cli(*words)[1].split()[-2:] == ["=trait/shy", "0.250"]


def test_a_plot_has_a_lane_for_each_speaker(vote, call, tmp_path):
    turns = [f"SPEAKER call 1 {start} 1 <NA> <NA> {name} <NA> <NA>" for start, name in ((1, "a"), (4, "b"), (8, "a"))]
    (tmp_path / "call.rttm").write_text("\n".join(turns))
    mejaj.plot_timeline(vote.timeline(call, speakers=tmp_path / "call.rttm"), vote.task, tmp_path / "plot.svg")
    lanes = ElementTree.parse(tmp_path / "plot.svg").findall("{*}g")
    assert [(lane[0].text[-3:], len(lane.findall("*[@data-start]"))) for lane in lanes] == [(", a", 2), (", b", 1)]
