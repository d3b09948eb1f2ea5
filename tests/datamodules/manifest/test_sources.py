import shutil

import datasets
import numpy as np
import pandas as pd
import pytest

from mejaj.core.errors import DataError
from mejaj.core.schema import DataOptions
from mejaj.datamodules import load_corpus, read_data

CLEAN = "audio,label,speaker,start\nclips/a.wav,angry,007,0.1\nclips/b.wav,angry,7,0\nclips/c.wav,sad,007,0\n"


def read(tmp_path, text, name="t.csv", **options):
    (tmp_path / name).write_bytes(text.encode() if isinstance(text, str) else text)
    return read_data(tmp_path / name, DataOptions(**options))


@pytest.mark.parametrize(
    "text",
    [
        "\ufeffMy corpus;;;\r\n\r\nAudio; Label ;Speaker ID;start\r\nclips\\a.wav;Angry;007;0,1\r\n;;;\r\n"
        "clips\\b.wav;angry ;7;0\r\nclips\\c.wav;sad;007;0\r\n",
        CLEAN.replace(",", "\t").replace("audio", "file_name").replace("label", "emotion"),
        "".join(f"{number or ''},{line}\n" for number, line in enumerate(CLEAN.split())),
        ",Title\n" + "".join(f",{line}\n" for line in CLEAN.split()),
        "sep=|\n" + CLEAN.replace(",", "|"),
        CLEAN.replace(",", ", ").replace("\n", ",\n"),
    ],
)
def test_a_table_as_people_save_it_gives_the_clean_result(tmp_path, text):
    clean, saved = read(tmp_path, CLEAN), read(tmp_path, text)
    assert clean.dataset["speaker"] == ["007", "7", "007"]
    assert saved.task == clean.task
    assert saved.dataset.to_dict() == clean.dataset.to_dict()


@pytest.mark.parametrize("name", ["t.xlsx", "t.jsonl", "t.parquet"])
def test_every_table_format_gives_the_same_rows(tmp_path, name):
    clean = read(tmp_path, CLEAN)
    table = pd.read_csv(tmp_path / "t.csv", dtype={"speaker": str})
    if name.endswith("jsonl"):
        table.to_json(tmp_path / name, orient="records", lines=True)
    else:
        (table.to_excel if name.endswith("xlsx") else table.to_parquet)(tmp_path / name, index=False)
    assert read_data(tmp_path / name).dataset.to_dict() == clean.dataset.to_dict()


@pytest.mark.parametrize(
    ("text", "options", "kind", "labels"),
    [
        ("audio,label\na,2\nb,10\n", {}, "classes", ("10", "2")),
        ("audio,label\na,2\nb,10\n", {"task": "regression"}, "regression", ("label",)),
        ("audio;Arousal\na;0,5\nb;1\n", {"label": "arousal"}, "regression", ("arousal",)),
        ("audio,Openness,extraversion\na,1,2\nb,3,4\n", {}, "regression", ("openness", "extraversion")),
        ("audio,loud,fast\na,1,0\nb,TRUE,yes\n", {"label": ["loud", "fast"]}, "multilabel", ("loud", "fast")),
        ("audio,label\na,sad; angry\nb,Sad\n", {"task": "multilabel"}, "multilabel", ("angry", "sad")),
    ],
)
def test_the_task_follows_the_label_columns(tmp_path, text, options, kind, labels):
    task = read(tmp_path, text, **options).task
    assert (task.kind, task.labels) == (kind, labels)


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("audio,mood\na,sad\n", {}, "no label column. Its columns are audio, mood. Name one with label="),
        ("sound,label\na,sad\n", {}, "no column of audio paths"),
        (CLEAN, {"speaker": "person"}, "no column 'person'"),
        (CLEAN, {"speaker": r"(\d+)"}, "does not match a.wav"),
        ("audio,label\na,sad\nb,\nc,sad\n", {}, "row 3: label is empty"),
        ("audio,label\na,sad\nb,N/A\n", {}, "row 3: no label, since 'N/A' stands for a missing value"),
        ("audio,label\na,0.5\nb,o.7\nc,0.1\n", {}, "row 3: label must be a number"),
        ('audio,label\na,0.5\nb,"1,200"\nc,0.1\n', {}, "row 3: label must be a number"),
        ("audio,label,start,end\na,sad,2,1\n", {}, "end must be after start"),
        ("audio,label,Label\na,b,c\n", {}, "more than one column"),
        ("audio,label\n", {}, "no rows"),
        (CLEAN.replace("sad", "müde").encode("cp1252"), {}, "not UTF-8"),
    ],
)
def test_a_fault_in_a_table_is_named(tmp_path, text, options, message):
    with pytest.raises(DataError, match=message):
        read(tmp_path, text, **options)


def test_class_folders_are_read_without_their_litter(tmp_path, write_audio):
    for name in ("sad/anna/A.WAV", "sad/ben/রাগ.flac", "Sad /ben/b.wav", "রাগ/anna/c.wav"):
        write_audio(tmp_path / "d" / name)
    for name in (".DS_Store", "sad/._A.WAV", "sad/README.md", "__MACOSX/sad/x.wav"):
        (tmp_path / "d" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "d" / name).write_text("litter")
    corpus = load_corpus(tmp_path / "d", DataOptions(speaker="folder"))
    assert corpus.task.labels == ("sad", "রাগ")
    assert corpus.ids == ["Sad /ben/b.wav", "sad/anna/A.WAV", "sad/ben/রাগ.flac", "রাগ/anna/c.wav"]
    assert list(corpus.column("speaker")) == ["ben", "anna", "ben", "anna"]


@pytest.mark.parametrize(
    ("names", "message"),
    [(["a/1.wav", "2.wav"], "in no class folder: 2.wav"), (["Actor_01/1.wav", "Actor_02/1.wav"], "ravdess:")],
)
def test_folders_that_are_not_classes_are_refused(tmp_path, write_audio, names, message):
    for name in names:
        write_audio(tmp_path / "d" / name)
    with pytest.raises(DataError, match=message):
        read_data(tmp_path / "d")


def test_an_unreadable_file_is_named_and_left_out_only_on_request(clips, tmp_path):
    folder = shutil.copytree(clips, tmp_path / "d")
    (folder / "sad/s1_1.wav").write_bytes((folder / "sad/s1_1.wav").read_bytes()[:5000])
    with pytest.raises(DataError, match=r"1 of 54 clips(.|\n)*sad/s1_1.wav is truncated"):
        load_corpus(folder)
    corpus = load_corpus(folder, DataOptions(skip_unreadable=True))
    assert len(corpus) == 53
    assert "1 unreadable" in corpus.notes[0]


def test_a_dataset_in_memory_may_hold_arrays_or_bytes(clips):
    content = (clips / "sad/s1_1.wav").read_bytes()
    arrays = [{"array": np.sin(np.arange(4000) / period), "sampling_rate": 8000} for period in (8, 9)]
    files = [{"bytes": content, "path": name} for name in ("a.wav", "b.wav")]
    for audio, seconds in ((arrays, 0.5), (files, (len(content) - 44) / 32_000)):
        data = datasets.Dataset.from_dict({"audio": audio, "label": [1, 0]})
        corpus = load_corpus(data.cast_column("label", datasets.ClassLabel(names=["sad", "angry"])))
        assert list(corpus.column("label")) == ["angry", "sad"]
        assert corpus.scans[0].seconds == seconds


def test_hf_data_sets_keep_their_splits(manifest, tmp_path, monkeypatch):
    monkeypatch.setattr(datasets.config, "HF_DATASETS_CACHE", tmp_path / "hf")
    monkeypatch.setattr(datasets.config, "HF_UPDATE_DOWNLOAD_COUNTS", False)
    manifest["audio"] = [{"bytes": open(path, "rb").read(), "path": "x.wav"} for path in manifest["audio"]]  # noqa: SIM115, PTH123
    for name, rows in (("train", manifest[:40]), ("test", manifest[40:])):
        part = datasets.Dataset.from_dict(rows.to_dict("list")).cast_column("audio", datasets.Audio())
        part.to_parquet(tmp_path / "repo" / "data" / f"{name}-00000-of-00001.parquet")
    corpus = load_corpus(f"hf:{tmp_path / 'repo'}")
    assert list(corpus.column("split")) == ["train"] * 40 + ["test"] * 14
    assert load_corpus(next((tmp_path / "repo").rglob("test*.parquet"))).scans == corpus.scans[40:]
    assert len(set(corpus.ids)) == len({scan.digest for scan in corpus.scans}) == 54


def test_corpora_merge_by_label_name(tmp_path, write_audio):
    write_audio(tmp_path / "e/wav/03a01Wa.wav")
    write_audio(tmp_path / "r/Actor_03/03-01-04-01-01-01-03.wav")
    (tmp_path / "t.csv").write_text("audio,label,speaker\nx.wav,Angry,03\n")
    table = read_data([f"emodb:{tmp_path / 'e'}", f"ravdess:{tmp_path / 'r'}", tmp_path / "t.csv"])
    assert table.dataset["label"] == ["angry", "sad", "angry"]
    assert table.dataset["speaker"] == ["emodb/03", "ravdess/03", "03"]
