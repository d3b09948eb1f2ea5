import shutil

import datasets
import pytest

from mejaj.core.errors import DataError
from mejaj.core.schema import DataOptions
from mejaj.datamodules import load_corpus, read_data

METADATA = "file_name,emotion,speaker\npart0/a.wav,sad,007\npart1/b.wav,angry,008\n"


@pytest.fixture
def folder(tmp_path, write_audio, monkeypatch):
    """Makes a folder of audio files and texts."""
    monkeypatch.setattr(datasets.config, "HF_DATASETS_CACHE", tmp_path / "hf")
    monkeypatch.setattr(datasets.config, "HF_UPDATE_DOWNLOAD_COUNTS", False)

    def make(*names, **texts):
        for name in names:
            write_audio(tmp_path / "d" / name)
        for name, text in texts.items():
            (tmp_path / "d" / name).write_text(text)
        return tmp_path / "d"

    return make


def zipped(folder, name):
    shutil.make_archive(folder / name, "zip", folder, name)
    shutil.rmtree(folder / name)


@pytest.mark.parametrize("prefix", ["", "hf:"])
def test_an_audio_folder_has_the_labels_of_its_metadata(folder, prefix, capsys):
    place = folder("part0/a.wav", "part1/b.wav", "part1/c.wav", **{"metadata.csv": METADATA})
    rows = load_corpus(f"{prefix}{place}").dataset
    assert (rows["id"], rows["label"]) == (["part0/a.wav", "part1/b.wav"], ["sad", "angry"])
    assert rows["speaker"] == ["007", "008"] and "left out: part1/c.wav" in capsys.readouterr().err


@pytest.mark.parametrize(("prefix", "pack"), [("", False), ("hf:", False), ("hf:", True)])
def test_each_split_of_an_audio_folder_has_its_own_metadata(folder, prefix, pack):
    names = [f"{side}/{name}" for side in ("train", "test") for name in ("part0/a.wav", "part1/b.wav")]
    place = folder(*names, **{"train/metadata.csv": METADATA, "test/metadata.csv": METADATA})
    for side in ("train", "test") * pack:
        zipped(place, side)
    corpus = load_corpus(f"{prefix}{place}")
    assert list(corpus.column("split")) == ["test", "test", "train", "train"]
    assert len({scan.digest for scan in corpus.scans}) == 4


@pytest.mark.parametrize("pack", [False, True])
def test_a_hub_data_set_of_class_folders(folder, pack):
    place = folder("data/angry/a.wav", "data/sad/b.wav")
    if pack:
        zipped(place, "data")
    assert list(load_corpus(f"hf:{place}").column("label")) == ["angry", "sad"]


def test_metadata_without_labels_does_not_make_classes_of_the_folders(folder):
    place = folder("part0/a.wav", "part1/b.wav", **{"metadata.csv": METADATA.replace("emotion", "mood")})
    with pytest.raises(DataError, match="no label column"):
        read_data(place)
    assert read_data(place, DataOptions(label="folder")).task.labels == ("part0", "part1")


def test_a_hub_data_set_cannot_name_the_users_own_files(folder, tmp_path, write_audio):
    own = write_audio(tmp_path / "private.wav")
    place = folder("a.wav", **{"metadata.csv": f"file_name,label\na.wav,sad\n{own},angry\n"})
    with pytest.raises(DataError, match=r"row 3 of metadata\.csv: the file is outside"):
        read_data(f"hf:{place}")


def test_a_damaged_hub_data_set_is_not_blamed_on_the_connection(folder):
    place = folder("a.wav", **{"metadata.csv": "file_name,label\na.wav,sad\n", "more.zip": "no archive"})
    with pytest.raises(DataError, match="not a zip file") as caught:
        read_data(f"hf:{place}")
    assert "connection" not in str(caught.value)


@pytest.mark.parametrize(("people", "classes"), [(("ann", "bo"), ("angry", "sad")), (("spk1", "spk2"), ("x", "y"))])
def test_speakers_above_classes_are_not_taken_for_the_classes(folder, people, classes):
    place = folder(*(f"{person}/{label}/1.wav" for person in people for label in classes))
    with pytest.raises(DataError, match=r"lower folders .* look like the classes"):
        read_data(place)
    table = read_data(place, DataOptions(label="folder", speaker="top_folder"))
    assert (table.task.labels, tuple(table.dataset["speaker"][::2])) == (classes, people)
    assert read_data(place, DataOptions(label="top_folder")).task.labels == people
