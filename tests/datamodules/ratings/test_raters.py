import json
import random
from collections import Counter

import numpy as np
import pandas as pd
import pytest
import torch

import mejaj
from mejaj.core.errors import DataError
from mejaj.core.schema import DataOptions
from mejaj.datamodules import load_corpus, read_data
from mejaj.datamodules.batches import Batch
from mejaj.datamodules.ratings.raters import VOTES
from mejaj.evaluation.scores.reliability import kappa_of_counts
from mejaj.evaluation.scores.votes import against_votes, vote_agreement
from mejaj.featurizers import MFCC
from mejaj.zoo import Classifier, Model

CLASSES = ["angry", "happy", "sad"]
ANSWERS = [["sad", "sad", "angry"], ["happy", "happy", "happy"], ["angry", "happy", "angry"], ["sad", "happy", "sad"]]


@pytest.fixture
def read(tmp_path):
    def read(rows, **options):
        pd.DataFrame(rows).to_csv(tmp_path / "t.csv", index=False)
        return read_data(tmp_path / "t.csv", DataOptions(**options))

    return read


def by_row(answers, rater="rater", label="label"):
    return [
        {"file": f"{clip}.wav", rater: f"r{who}", label: answer}
        for clip, own in enumerate(answers)
        for who, answer in enumerate(own)
    ]


def by_column(answers, names):
    return [{"file": f"{clip}.wav", **dict(zip(names, own, strict=True))} for clip, own in enumerate(answers)]


def by_class(answers, form="{}", scale=1):
    counts = [[own.count(label) * scale or None for label in CLASSES] for own in answers]
    return by_column(counts, [form.format(label) for label in CLASSES])


def votes_of(table):
    return dict(zip(table.dataset["id"], map(json.loads, table.dataset[VOTES]), strict=True))


def test_every_form_gives_the_same_votes(read):
    for rng in map(random.Random, range(3)):
        answers = ANSWERS + [[rng.choice(CLASSES) for _ in range(3)] for _ in range(5)]
        untidy = [
            row | {"label": rng.choice([str.upper, str])(row["label"]), "ms": rng.random()} for row in by_row(answers)
        ]
        forms = [
            (rng.sample(untidy, len(untidy)), {}),
            ([row | {"id": number} for number, row in enumerate(by_row(answers, "Annotator ID"))], {}),
            ([*by_row(answers, "participant"), {"file": "0.wav", "participant": "late", "label": "N/A"}], {}),
            (by_row(answers, "who", "heard"), {"raters": "who", "label": "heard"}),
            ([{"file": row["file"], "label": row["label"]} for row in by_row(answers)], {"start": "none"}),
            (by_column([[*own, "-"] for own in answers], ["Rater 1", "rater_2", "RATER3", "rater d"]), {}),
            (by_column(answers, ["anna", "ben", "chen"]), {"label": "anna,ben,chen"}),
            (by_class(answers), {}),
            ([row | {"total_votes": 3} for row in by_class(answers, "votes_{}")], {}),
            (by_class(answers), {"label": CLASSES, "task": "classes"}),
            (by_column([[json.dumps(own)] for own in answers], ["labels"]), {}),
        ]
        tables = [read(rows, **options) for rows, options in forms]
        for table in tables:
            assert {clip: Counter({k.lower(): n for k, n in own.items()}) for clip, own in votes_of(table).items()} == {
                f"{clip}.wav": Counter(own) for clip, own in enumerate(answers)
            }
            assert not {"speaker", "rater", "ms"} & set(table.dataset.column_names)
        assert (
            len({frozenset(zip(t.dataset["id"], map(str.lower, t.dataset["label"]), strict=True)) for t in tables}) == 1
        )


def test_a_minus_beside_a_plus_is_an_answer(read):
    answers = [["+", "-", "-"], ["+", "+", "?"]]
    for rows in (by_row(answers), by_column(answers, ["r1", "r2", "r3"])):
        assert votes_of(read(rows)) == {"0.wav": {"+": 1, "-": 2}, "1.wav": {"+": 2}}


def test_percentages_are_shares(read):
    assert votes_of(read(by_class(ANSWERS, scale=33)))["0.wav"] == {"angry": 0.33, "sad": 0.66}


def test_a_tie_goes_to_the_rarer_class_but_not_to_a_stray_one(read):
    table = read(by_row([*ANSWERS, ["sad", "angry", "confused"]]))
    assert table.dataset["label"] == ["sad", "happy", "angry", "sad", "angry"]
    assert table.task.labels == tuple(CLASSES)
    assert "1 tie" in table.notes[0]
    assert "confused" in table.notes[1]


def test_votes_are_renamed_before_and_clips_chosen_after_counting(read):
    rows = by_row([*ANSWERS, ["sad", "sad", "happy", "happy", "excited"]])
    table = read(rows, rename={"excited": "happy"}, classes=["happy", "angry"])
    assert list(zip(table.dataset["id"], table.dataset["label"], strict=True)) == [
        ("1.wav", "happy"),
        ("2.wav", "angry"),
        ("4.wav", "happy"),
    ]
    assert votes_of(read(rows, where={"rater": {"exclude": "r0"}}))["0.wav"] == {"sad": 1, "angry": 1}


def test_numbers_become_means_and_several_labels_majorities(read):
    table = read(by_row([[1, 2, 6], [4, 4]], label="arousal"))
    assert (table.task.kind, table.dataset["arousal"]) == ("regression", [3, 4])
    table = read(by_row([["sad; tired", "sad", "angry"], ["angry", "angry; sad", "angry"]]), task="multilabel")
    assert [list(table.dataset[label]) for label in ("angry", "sad", "tired")] == [[0, 1], [1, 0], [0, 0]]


def test_rows_that_are_not_raters_stay(read):
    assert len(read(by_row(ANSWERS), raters="none").dataset) == 12
    lone = read([{"file": f"{clip % 5}.wav", "participant": clip, "label": CLASSES[clip % 3]} for clip in range(6)])
    assert lone.dataset["speaker"] == list("012345")
    assert read(by_class(ANSWERS), label=CLASSES, task="classes").task.kind == "classes"
    assert (
        read([row | dict.fromkeys(CLASSES, 2.5) for row in by_class(ANSWERS)], label=CLASSES).task.kind == "regression"
    )


@pytest.mark.parametrize(
    ("rows", "options", "message"),
    [
        ([row | {"rater": "anna"} for row in by_row(ANSWERS)], {"raters": "rater"}, "times may have been missed"),
        ([row | {"speaker": row["rater"]} for row in by_row(ANSWERS)], {}, "more than one speaker"),
        (by_class([*ANSWERS, ["sad"]]), {}, "task=classes if they count"),
        (by_class([*ANSWERS, []]), {}, "row 6: no rater gave a label"),
        (by_class(ANSWERS, "votes_{}", scale=-1), {}, "row 2, 4: votes_angry must be a number of votes"),
        ([*by_class(ANSWERS), {"file": "9.wav", "sad": "#REF!", "happy": 3}], {}, "row 6: sad must be a number"),
        (by_row(ANSWERS), {"where": {"label": "sad"}}, "Use classes="),
        (by_row(ANSWERS), {"raters": "judge"}, "no column 'judge'"),
    ],
)
def test_doubtful_votes_are_named(read, rows, options, message):
    with pytest.raises(DataError, match=message):
        read(rows, **options)


def test_crema_d_gives_the_votes_on_the_voice_alone(tmp_path, write_audio):
    for name in ("1001_DFA_ANG_XX", "1040_ITH_SAD_X"):
        write_audio(tmp_path / f"d/AudioWAV/{name}.wav")
    with pytest.raises(DataError, match=r"needs the corpus's processedResults/tabulatedVotes\.csv"):
        read_data(f"crema-d:{tmp_path / 'd'}", DataOptions(label="perceived"))
    (tmp_path / "d/processedResults").mkdir()
    (tmp_path / "d/processedResults/tabulatedVotes.csv").write_text(
        '"","A","D","F","H","N","S","fileName"\n"100001",2,7,0,0,0,0,"1001_DFA_ANG_XX"\n'
        '"100002",0,1,0,0,5,3,"1040_ITH_SAD_XX"\n"200001",9,0,0,0,0,0,"1001_DFA_ANG_XX"\n'
    )
    corpus = load_corpus(f"crema-d:{tmp_path / 'd'}", DataOptions(label="perceived"))
    assert (corpus.task.labels, corpus.votes.tolist()) == (("disgust", "neutral"), [[7, 0], [1, 5]])
    assert read_data(f"crema-d:{tmp_path / 'd/AudioWAV'}").dataset["label"] == ["angry", "sad"]


@pytest.mark.parametrize("class_weights", ["balanced", "none"])
def test_the_loss_on_votes_is_the_mean_loss_of_their_raters(class_weights):
    torch.manual_seed(0)
    labels, outputs = torch.tensor([[0, 0, 1], [0, 2, 0], [0, 0, 0], [1, 2, 0]]), torch.randn(4, 3)
    votes = torch.eye(3)[labels].mean(1)
    model = Model(mejaj.Task(kind="classes", labels=CLASSES), MFCC(sample_rate=16_000, n_mfcc=4, n_fft=400, n_mels=20))
    module = Classifier(model, class_weights=class_weights)
    module.start([Batch({"audio/16000": (torch.randn(4, 800), torch.full((4,), 800))}, votes.argmax(1), votes=votes)])
    each = torch.stack([module.loss(outputs, module.encode(own)) for own in labels.T])
    torch.testing.assert_close(module.loss(outputs, module.encode(votes)), each.mean())
    torch.testing.assert_close(module.frequencies, votes.mean(0))


def test_agreement_on_votes():
    # Fleiss' kappa of this worked example, in Wikipedia's article on it, is 0.210.
    example = [[0, 0, 0, 0, 14], [0, 2, 6, 4, 2], [0, 0, 3, 5, 6], [0, 3, 9, 2, 0], [2, 2, 8, 1, 1]]
    example += [[7, 7, 0, 0, 0], [3, 2, 6, 3, 0], [2, 5, 3, 2, 2], [6, 5, 2, 1, 0], [0, 2, 2, 3, 7]]
    assert kappa_of_counts(np.array(example)) == pytest.approx(0.210, abs=5e-4)
    votes = np.array([[2.0, 1], [0, 3]])
    found = vote_agreement(votes, ("a", "b"))
    # In the first clip, two raters meet a tie among the others, and one is outvoted.
    assert (found["accuracy"], found["same_label"]) == pytest.approx(((1 / 3 + 1) / 2, (1 / 3 + 1) / 2))
    assert vote_agreement(votes / 3, ("a", "b")) is None
    scored = against_votes(votes, np.array([[0.6, 0.4], [0.5, 0.5]]))
    assert scored["cross_entropy"] == pytest.approx(-(2 / 3 * np.log(0.6) + np.log(0.4) / 3 + np.log(0.5)) / 2)


def test_a_run_learns_the_shares_and_reports_the_raters(manifest, quick, cli, tmp_path):
    others = manifest["label"].map(dict(zip(CLASSES, np.roll(CLASSES, 1), strict=True)))
    parts = [manifest.assign(rater=1), manifest.assign(rater=2), manifest.assign(rater=3, label=others)]
    pd.concat(parts).to_csv("votes.csv", index=False)
    members = {"a": {"network": "linear"}, "b": {"network": "linear", "lr": 0.01}}
    run = mejaj.train("demo", "votes.csv", "run", **quick | {"folds": 2}, members=members, vote="fitted")
    assert run.metrics["clips"] == len(manifest)
    assert run.scores["uar"] > 0.9
    top = pd.read_csv("run/predictions.csv").filter(like="p_").max(axis=1)
    assert top.mean() == pytest.approx(2 / 3, abs=0.1)
    assert run.metrics["agreement"]["same_label"] == pytest.approx(1 / 3)
    assert run.metrics["votes"]["cross_entropy"] < run.metrics["votes"]["baseline"]["cross_entropy"]
    page = (tmp_path / "run/report.html").read_text()
    assert all(text in page for text in ("One rater", "Another rater", "Fleiss"))
    status, out, _ = cli("finetune", "run", "--data", "votes.csv", "rename.sad=low", "--out", "tuned")
    assert (status, mejaj.load("tuned").labels) == (0, ("angry", "happy", "low"))
    assert "no score" in out
