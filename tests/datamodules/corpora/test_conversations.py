"""Generated miniatures in the published layouts."""

import itertools
import json

import pandas as pd
import pytest

from mejaj.core.errors import DataError
from mejaj.core.schema import DataOptions, SplitOptions
from mejaj.datamodules import load_corpus, make_split, read_data
from mejaj.datamodules.heard.known import identify


def write(path, lines):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("\n".join(lines) + "\n", encoding="utf-8")


@pytest.fixture
def iemocap(tmp_path, write_audio):
    for session in range(1, 6):
        folder, dialogue = tmp_path / f"IEMOCAP/Session{session}", f"Ses0{session}F_script01_1b"
        lines, words = ["% [START_TIME - END_TIME] TURN_NAME EMOTION [V, A, D]", ""], ["M: [BREATHING]"]
        for turn, code in {"F000": "exc", "M000": "hap", "F001": "sad", "M001": "fru", "M002": "xxx"}.items():
            write_audio(folder / f"sentences/wav/{dialogue}/{dialogue}_{turn}.wav")
            lines += [f"[6.2901 - 8.2357]\t{dialogue}_{turn}\t{code}\t[2.5000, 3.5000, 4.0000]"]
            lines += ["C-E2:\tFrustration; Anger;\t()", "C-E3:\tFrustration;\t(sad; tired)", "C-F1:\tNeutral;\t()"]
            lines += ["A-E3:\tval 3; act 2; dom  2;\t()", ""]
            words.append(f"{dialogue}_{turn} [006.2901-008.2357]: Excuse me.")
        write(folder / f"dialog/EmoEvaluation/{dialogue}.txt", lines)
        write(folder / f"dialog/EmoEvaluation/Categorical/{dialogue}_e2_cat.txt", [f"{dialogue}_F000 :Anger; ()"])
        write(folder / f"dialog/EmoEvaluation/._{dialogue}.txt", ["[litter"])
        write(folder / f"dialog/transcriptions/{dialogue}.txt", words)
    return f"iemocap:{tmp_path / 'IEMOCAP'}"


def test_iemocap_has_its_usual_classes_and_leaves_out_sessions(iemocap):
    corpus = load_corpus(iemocap)
    assert corpus.dataset["label"][:3] == ["happy", "happy", "sad"]
    assert corpus.dataset["speaker"][:3] == ["Ses01F", "Ses01M", "Ses01F"]
    assert "10 clip(s) are left out" in corpus.notes[0]
    split = make_split(corpus)
    assert split.protocol == "leave one session out, unheard speakers"
    assert [set(corpus.column("session")[fold.test]) for fold in split.folds] == [{own} for own in "12345"]


def test_iemocap_has_other_labels(iemocap):
    scored = load_corpus(iemocap, DataOptions(label="arousal,valence,dominance"))
    assert (len(scored), scored.targets[0].tolist()) == (25, [3.5, 2.5, 4])
    assert read_data(iemocap, DataOptions(label="category")).task.labels == ("excited", "frustrated", "happy", "sad")
    assert json.loads(read_data(iemocap, DataOptions(label="perceived")).dataset[0]["(votes)"]) == {
        "frustrated": 2,
        "angry": 1,
    }
    assert read_data(iemocap, prefer_text=True).dataset[0]["text"] == "Excuse me."


@pytest.mark.parametrize("form", ["FileName,EmoDetail", "FileName,WorkerID,EmoClass_Major"])
def test_msp_podcast_has_its_own_partitions(tmp_path, write_audio, form):
    parts = [("1", "Train"), ("Unknown", "Train"), ("2", "Development"), ("3", "Test1"), ("4", "Test2")]
    consensus, detailed = ["FileName,EmoClass,EmoAct,EmoVal,EmoDom,SpkrID,Gender,Split_Set"], [form]
    for number, ((speaker, part), code) in enumerate(itertools.product(parts, "UNXO")):
        name = write_audio(tmp_path / f"d/Audios/MSP-PODCAST_0001_{number:04}.wav").name
        consensus.append(f"{name},{code},2.2,4.0,2.6,{speaker},Male,{part}")
        for answer in ("Sad", "Sad", "Other-Bored", "Angry"):
            row = f'"WORKER01; {answer}; Fear,Sad; A:4.0; V:3.0; D:4.0;"' if "Detail" in form else f"WORKER01,{answer}"
            detailed.append(f"{name},{row}")
    write(tmp_path / "d/Labels/labels_consensus.csv", consensus)
    write(tmp_path / "d/Labels/labels_detailed.csv", detailed)
    corpus = load_corpus(data := f"msp-podcast:{tmp_path / 'd'}")
    assert (len(corpus), corpus.task.labels) == (10, ("neutral", "surprise"))
    safe, published = make_split(corpus), make_split(corpus, SplitOptions(split="given"))
    assert (safe.protocol, safe.folds[0].train.tolist()) == ("given split, unheard speakers", [0, 1, 4, 5])
    assert (published.protocol, len(published.folds[0].train)) == ("given split, speakers unknown", 6)
    assert corpus.metadata()["test_set"][-4:] == ["Test1", "Test1", "Test2", "Test2"]
    assert len(read_data(data, DataOptions(label="arousal,valence")).dataset) == 20
    assert read_data(data, DataOptions(label="perceived")).dataset[0]["(votes)"] == '{"angry": 1, "sad": 2}'


def test_meld_tells_its_parts_apart_and_says_that_they_share_speakers(tmp_path, write_audio):
    folders = {"train": "train/train_splits", "dev": "dev_splits_complete", "test": "output_repeated_splits_test"}
    header = "Sr No.,Utterance,Speaker,Emotion,Sentiment,Dialogue_ID,Utterance_ID,Season,Episode,StartTime,EndTime"
    for part, videos in folders.items():
        lines = [header, '9,Hm,Ross,fear,negative,125,3,4,7,"0:1:2,3","0:1:3,4"'][: 1 + (part == "train")]
        people = ["Joey", "Joey/Drake", "Ross", "Ross", "Ross and Joey"]
        for number, (speaker, emotion) in enumerate(zip(people, itertools.cycle(["joy", "anger"]))):
            write_audio(tmp_path / f"d/{videos}/dia0_utt{number}.wav")
            lines.append(f'1,"Oh, my",{speaker},{emotion},positive,0,{number},4,7,"00:20:57,256","00:21:00,049"')
        write(tmp_path / "d" / ("train" if part == "train" else "") / f"{part}_sent_emo.csv", lines)
    corpus = load_corpus(f"meld:{tmp_path / 'd'}")
    assert (len({scan.digest for scan in corpus.scans}), corpus.task.labels) == (15, ("angry", "happy"))
    assert corpus.dataset["speaker"][:5] == ["Joey", "Joey", "Ross", "Ross", None]
    assert make_split(corpus).protocol == "2 folds by speaker"
    assert make_split(corpus, SplitOptions(split="given")).protocol == "given split, speakers shared"


@pytest.fixture
def emobox(tmp_path, write_audio):
    def make(name, speakers, fold_of):
        """Two classes and two takes of each speaker. A clip whose `fold_of` is 0 is never tested."""
        folder, clips = tmp_path / "EmoBox/data" / name, []
        for speaker, emo, take in itertools.product(speakers, ("boredem", "neutral"), (1, 2)):
            wav = f"downloads/{name}/wav/{len(clips)}.wav"
            write_audio(tmp_path / "EmoBox" / wav)
            clips.append({"key": f"{name}-{len(clips)}", "wav": wav, "length": 9, "emo": emo, "channel": 1})
            clips[-1] |= {"spk": speaker or len(clips), "fold": fold_of(speaker, take)}
        table = pd.DataFrame(clips)
        for fold in set(table["fold"]) - {0}:
            for side, rows in {"test": table[table["fold"] == fold], "train": table[table["fold"] != fold]}.items():
                lines = map(json.dumps, rows.drop(columns=["spk", "fold"]).to_dict("records"))
                write(folder / f"fold_{fold}/{name}_{side}_fold_{fold}.jsonl", lines)
        stm = "{key} 1 {spk} 0 9 <id={key},lang=en,spk={spk},emotion={emo}> {emo}"
        write(folder / "data.seg.wrd.stm", [stm.format(**clip) for clip in clips])
        write(folder / "label_map.json", ['{"boredem": "Boredom", "Neutral": "Neutral"}'])
        return f"emobox:{folder}"

    return make


@pytest.mark.parametrize(
    ("speakers", "fold_of", "overlap", "folds"),
    [
        (["a", "b"], lambda speaker, take: 1 + (speaker == "a"), "unheard speakers", 2),
        (["a", "b"], lambda speaker, take: take, "speakers shared", 2),
        (["a", "b"], lambda speaker, take: take - 1, "speakers shared", 1),
        ([None], lambda speaker, take: take - 1, "speakers unknown", 1),
    ],
)
def test_emobox_folds_say_whether_they_share_speakers(emobox, speakers, fold_of, overlap, folds):
    corpus = load_corpus(emobox("cafe", speakers, fold_of))
    split = make_split(corpus, SplitOptions(split="emobox"))
    assert (split.protocol, len(split.folds)) == (f"EmoBox folds, {overlap}", folds)
    assert corpus.task.labels == ("bored", "neutral")
    assert "shared" not in make_split(corpus).protocol


def test_emobox_names_a_known_corpus_and_finds_its_audio_elsewhere(emobox, tmp_path):
    data = emobox("emodb", ["male_03", "female_08"], lambda speaker, take: take)
    (tmp_path / "EmoBox/downloads/emodb/wav").rename(tmp_path / "mine")
    corpora, speakers = identify(load_corpus(data, DataOptions(audio_root=str(tmp_path / "mine"))))
    assert (set(corpora), set(speakers)) == ({"emodb"}, {"3", "8"})
    (tmp_path / "EmoBox/data/emodb/fold_2/emodb_train_fold_2.jsonl").unlink()
    with pytest.raises(DataError, match="train of fold 2"):
        read_data(data)


@pytest.mark.parametrize("name", ["iemocap", "msp-podcast", "meld", "emobox"])
def test_a_wrong_folder_is_named(tmp_path, name):
    with pytest.raises(DataError, match=r"has no .* Give"):
        read_data(f"{name}:{tmp_path}")
