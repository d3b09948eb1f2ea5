import json
import random

import numpy as np
import pandas as pd
import pytest

import mejaj
from mejaj.core.errors import DataError
from mejaj.core.schema import DataOptions
from mejaj.datamodules import read_data

PARTS = [(0.0, 1.49), (1.5, 3.19), (61.25, 64.0)]
LABELS = ["angry", "sad", "angry"]


@pytest.fixture
def read(tmp_path):
    def read(columns, name="t.csv", **options):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        count = max(len(values) for values in columns.values() if isinstance(values, list))
        table = pd.DataFrame({"audio": [f"{row}.wav" for row in range(count)]} | columns)
        table.to_csv(tmp_path / name, index=False)
        return read_data(tmp_path / name, DataOptions(**options))

    return read


def parts_of(table):
    return list(zip(table.dataset["start"], table.dataset["end"], strict=True))


def test_times_under_any_names_and_in_any_form_give_the_clean_parts(read):
    pairs = ["start end", "start_time end_time", "onset offset", "Begin_Time stop", "StartTime EndTime", "tmin tmax"]
    pairs += ["start duration", "offset duration", "offset end", "segment_start segment_end"]
    clocks = [str, lambda time: f"{time:.2f}".replace(".", ","), lambda time: f"{time // 60:02.0f}:{time % 60:05.2f}"]
    clocks += [lambda time: str(pd.Timedelta(milliseconds=round(time * 1000))), "{:.2f} s".format]
    for rng in map(random.Random, range(60)):
        first, second = rng.choice(pairs).split()
        unit = rng.choice(["", "", " (s)", "_sec", " - ss.msec", "_ms", " [ms]", "Ms"])
        write = (lambda time: round(time * 1000)) if "ms" in unit.lower().replace("ss.ms", "") else rng.choice(clocks)
        ends = [round(end - start * (second == "duration"), 2) for start, end in PARTS]
        columns = {first + unit: [write(start) for start, _ in PARTS], second + unit: list(map(write, ends))}
        assert parts_of(read({"audio": "long.wav", "label": LABELS, **columns})) == PARTS, columns


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"offset": [0, 1, 2]}, "'offset' may be where each part starts or where it ends"),
        ({"von": [0, 1, 2], "bis": [1, 2, 3]}, "times may have been missed among von, bis"),
        ({"start_ms": [0, 10, 20], "end": [1, 2, 3]}, "only one of start_ms and end names its unit"),
        ({"start_ms": [0, "1,500", 20]}, "row 3: start_ms must be a time"),
        ({"start_sample": [0, 8000, 16000]}, "counts sample"),
        ({"start": [0, 1, 2], "duration": [1, "#N/A", 1]}, "row 3: duration must be a time"),
    ],
)
def test_doubtful_times_are_named(read, columns, message):
    with pytest.raises(DataError, match=message):
        read({"audio": "long.wav", "label": LABELS, **columns})


def test_columns_of_times_can_be_named_or_turned_off(read):
    columns = {"audio": "long.wav", "label": LABELS, "von": [0, 1, 2], "bis": [1, 2, 3], "start": 7}
    assert parts_of(read(columns, start="von", end="bis")) == [(0, 1), (1, 2), (2, 3)]
    assert parts_of(read(columns, start="von", duration="bis")) == [(0, 1), (1, 3), (2, 5)]
    assert "start" not in read(columns, start="none").dataset.column_names


@pytest.mark.parametrize(
    "columns",
    [
        {"duration": [0.25] * 3},
        {"Start time": ["2024-05-01 10:00:00"] * 3},
        {"begin_time": [0, 5, 70], "end_time": [0.25, 5.25, 70.25]},  # Where the clips were cut from
        {"channel": [1] * 3},  # EmoBox counts them.
    ],
)
def test_columns_that_only_describe_whole_files(read, columns, tmp_path, write_audio):
    for row in range(3):
        write_audio(tmp_path / f"{row}.wav")
    assert not {"start", "end", "channel"} & set(read({"label": LABELS, **columns}).dataset.column_names)


def test_channel_1_of_stereo_files_is_the_second(read, tmp_path, write_audio):
    for row in range(3):
        write_audio(tmp_path / f"{row}.wav", np.zeros((800, 2)))
    assert read({"label": LABELS, "channel": 1}).dataset["channel"] == [1, 1, 1]


@pytest.mark.parametrize(
    ("name", "values", "expected"),
    [
        ("label", ["1", "2", "1.0", "2.0", "01"], ("1", "2")),
        ("label", ["+", "-"], ("+", "-")),
        ("label", ["sad", 'sad"', "none"], ("none", "sad")),
        ("arousal", [1, 4, 7], "regression"),
        ("label", list(range(25)), "classes"),
        ("class_id", list(range(100, 150, 2)), "classes"),
        ("label", ["['a', 'b']", '["a"]'], "multilabel"),
    ],
)
def test_labels_and_their_task(read, name, values, expected):
    task = read({name: values}).task
    assert expected in (task.kind, task.labels)


@pytest.mark.parametrize(("name", "values"), [("mood", [1, 2, 5]), ("label", list(range(18, 80, 2)))])
def test_whole_numbers_whose_name_does_not_decide_ask_for_the_task(read, name, values):
    with pytest.raises(DataError, match="task=classes or task=regression"):
        read({name: values}, label=name)
    assert read({name: values}, label=name, task="regression").task.kind == "regression"


def test_marks_for_no_label_are_named(read):
    with pytest.raises(DataError, match="row 3, 4, 5, 7: no label"):
        read({"label": ["sad", "-", "?", "#VALUE!", "angry", "#N/A"]})


@pytest.mark.parametrize("name", ["participant", "subject", "Speaker No", "SpkrID", "Subject #"])
def test_a_person_comes_before_a_condition(read, name):
    assert read({"label": LABELS, "group": ["pre", "post", "pre"], name: list("aab")}).dataset["speaker"] == list("aab")


def test_unknown_is_not_a_speaker(read):
    table = read({"label": LABELS * 2, "speaker": ["ann", "Unknown", None, "n/a", "?", "bo"]})
    assert table.dataset["speaker"] == ["ann", None, None, None, None, "bo"]
    assert "4 clip(s) have no known speaker" in table.notes[0]


def test_a_workbook_that_dropped_a_speakers_zero_names_the_same_person(tmp_path):
    (tmp_path / "a.csv").write_text("audio,label,speaker\na.wav,sad,03\nb.wav,sad,04\n")
    pd.DataFrame({"audio": ["c.wav"], "label": "angry", "speaker": 3}).to_excel(tmp_path / "b.xlsx", index=False)
    assert read_data([tmp_path / "a.csv", tmp_path / "b.xlsx"]).dataset["speaker"] == ["03", "04", "03"]


@pytest.mark.parametrize(
    ("place", "written", "root"),
    [
        ("meta", "{}", None),
        ("meta", "{}.WAV", None),
        ("meta/clips", "{}.wav", None),
        ("Audios/day1", "{}", None),
        ("data/x", "data/x/{}.wav", None),
        ("meta/wavs", "C:\\Users\\me\\corpus\\{}.wav", None),
        ("elsewhere/deep", "{}.mp3", "elsewhere"),
    ],
)
def test_audio_is_found_where_one_file_fits(read, tmp_path, write_audio, place, written, root):
    files = [str(write_audio(tmp_path / place / f"{name}.wav")) for name in "abc"]
    columns = {"audio": [written.format(name) for name in "abc"], "label": LABELS}
    assert read(columns, "meta/t.csv", audio_root=root and str(tmp_path / root)).dataset["audio"] == files


def test_audio_is_never_guessed(read, tmp_path, write_audio):
    for name in ("clips/x/1.wav", "clips/y/1.wav", "clips/x/2.wav"):
        write_audio(tmp_path / name)
    with pytest.raises(DataError, match=r"row 2: '1' may be any of .*audio_root="):
        read({"audio": ["1", "2"], "label": "sad"})
    found = read({"audio": ["/old/x/2.wav", "/old/y/2.wav"], "label": "sad"}).dataset["audio"]
    assert found == [str(tmp_path / "clips/x/2.wav"), "/old/y/2.wav"]


@pytest.mark.parametrize("name", ["t.csv", "t.jsonl", "t.parquet"])
@pytest.mark.parametrize("nested", [False, True])
def test_a_labelling_tools_records_become_parts(tmp_path, name, nested):
    records = [
        {"start": start, "end": end, "labels": [label]} for (start, end), label in zip(PARTS, LABELS, strict=True)
    ]
    records = [{"value": record, "type": "labels"} for record in records] if nested else records
    table = pd.DataFrame({"id": [1, 2], "audio": ["a.wav", "b.wav"], "label": [records[:2], records[2:]]})
    table.assign(label=table["label"].map(json.dumps)).to_csv(tmp_path / "t.csv", index=False)
    table.to_json(tmp_path / "t.jsonl", orient="records", lines=True)
    table.to_parquet(tmp_path / "t.parquet")
    found = read_data(tmp_path / name)
    assert (parts_of(found), found.dataset["label"]) == (PARTS, LABELS)


def test_a_record_is_never_a_class_of_its_own(read):
    assert read({"label": ['{"choices": ["sad"]}', "{'choices': ['angry']}", "sad"]}).task.labels == ("angry", "sad")
    for cell in ('{"mood": "sad"}', '[{"labels": ["sa'):
        with pytest.raises(DataError, match="row 3: no label can be read"):
            read({"label": ["sad", cell]})


def test_every_run_says_how_it_read_the_data(manifest, tmp_path, quick, capsys):
    table = manifest.rename(columns={"audio": "File", "label": "Emotion", "speaker": "Subject"})
    table.loc[::9, "Subject"] = "Unknown"
    table.assign(onset=0, stop=0.6, room="a").to_csv(path := tmp_path / "t.csv", index=False)
    run = mejaj.train("demo", path, tmp_path / "run", **quick)
    mejaj.check(path)
    expected = (
        "Read 54 rows of t.csv\n  audio: column 'File'\n  label: column 'Emotion'\n  speaker: column 'Subject'\n"
        "  start: column 'onset'\n  end: column 'stop'\n  columns not used: room\nTask: classes (angry, happy, sad)\n"
    )
    assert capsys.readouterr().err.count(expected) == 2
    assert (run.metrics["protocol"], run.metrics["clips"]) == ("3 folds by speaker", 48)
