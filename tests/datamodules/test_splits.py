import itertools

import datasets
import numpy as np
import pytest

from mejaj.core.errors import DataError
from mejaj.core.schema import SplitOptions
from mejaj.core.task import Task
from mejaj.datamodules import Corpus, make_split
from mejaj.datamodules.manifest.scanning import Scan
from mejaj.datamodules.manifest.speakers import speaker_rule
from mejaj.datamodules.splits import set_aside, trainable_rows


def corpus_of(labels, digests=None, **columns):
    names = [str(row) for row in range(len(labels))]
    table = {
        name: list(map(str, values))
        for name, values in {"id": names, "audio": names, "label": labels, **columns}.items()
    }
    task = Task(kind="classes", labels=sorted(set(table["label"])))
    return Corpus(datasets.Dataset.from_dict(table), task, [], [Scan(str(digest), 1.0) for digest in digests or names])


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.parametrize("name", ["speaker", "holdout", "loso", "random", "paper"])
def test_nothing_straddles_a_split(name, seed):
    random = np.random.default_rng(seed)
    speakers, digests = random.integers(14, size=200), np.arange(200)
    digests[:3] = digests[3:6]
    corpus = corpus_of(random.integers(4, size=200), digests.tolist(), speaker=speakers)
    split = make_split(corpus, SplitOptions(split=name, seed=seed, paper={"test_share": 0.3}))
    for fold in split.folds:
        assert sorted([*fold.train, *fold.test]) == list(range(200))
        for one, other in ((fold.train, fold.test), set_aside(corpus, fold, split.units, 0.2, seed)):
            assert len(one) and len(other)
            assert not set(digests[one]) & set(digests[other])
            assert name in ("random", "paper") or not set(speakers[one]) & set(speakers[other])
    tested = np.concatenate([fold.test for fold in split.folds])
    if name == "paper":
        assert abs(len(tested) - 60) <= 3
    elif name != "holdout":
        assert sorted(tested) == list(range(200))


@pytest.mark.parametrize(
    ("columns", "name", "protocol"),
    [
        ({"speaker": np.arange(60) // 6}, "speaker", "5 folds by speaker"),
        ({"speaker": np.arange(60) // 20}, "speaker", "3 folds by speaker"),
        ({"speaker": np.arange(60) // 6}, "random", "random split, speakers shared"),
        ({"speaker": [1] * 60, "group": np.arange(60) // 4}, "speaker", "5 folds by group"),
        ({}, "speaker", "random split, speakers unknown"),
        ({}, "holdout", "random split, speakers unknown"),
        ({"speaker": np.arange(60) // 6, "fold": np.arange(60) // 30}, "given", "given split, unheard speakers"),
    ],
)
def test_the_protocol_says_what_was_done(columns, name, protocol):
    assert make_split(corpus_of(np.arange(60) % 2, **columns), SplitOptions(split=name)).protocol == protocol


def test_speakers_who_have_one_class_each_are_spread_over_the_folds():
    corpus = corpus_of(np.arange(100) // 50, speaker=np.arange(100) // 5)
    assert all(np.bincount(corpus.targets[fold.test]).tolist() == [10, 10] for fold in make_split(corpus).folds)


def test_a_given_split_drops_training_copies_of_test_audio():
    sides = ["Train"] * 4 + ["dev", "test", "test"]
    corpus = corpus_of([0, 1, 0, 1, 0, 1, 0], [0, 1, 2, 3, 4, 5, 0], split=sides)
    (fold,) = make_split(corpus, SplitOptions(split="given")).folds
    assert (fold.train.tolist(), fold.validation.tolist(), fold.test.tolist()) == ([1, 2, 3, 4], [4], [5, 6])


@pytest.mark.parametrize("name", ["auto", "speaker", "holdout", "loso"])
def test_clips_with_no_known_speaker_stand_on_neither_side(name):
    speakers = ["" if row % 7 == 0 else row // 6 for row in range(60)]
    split = make_split(corpus_of(np.arange(60) % 2, speaker=speakers), SplitOptions(split=name))
    assert "speaker" in split.protocol and "random" not in split.protocol
    assert all(sorted([*fold.train, *fold.test]) == [row for row in range(60) if row % 7] for fold in split.folds)


@pytest.mark.parametrize(
    ("speakers", "protocol"),
    [
        ({"speaker": np.arange(60) // 6}, "given split, unheard speakers"),
        ({"speaker": np.arange(60) // 2 % 10}, "5 folds by speaker"),
        ({}, "given split, speakers unknown"),
    ],
)
def test_rows_marked_as_test_are_trained_on_only_under_a_chosen_split(speakers, protocol):
    sides = ["Train"] * 36 + ["Development"] * 12 + ["Test1"] * 6 + ["test_clean"] * 6
    corpus = corpus_of(np.arange(60) % 2, split=sides, **speakers)
    split = make_split(corpus)
    assert split.protocol == protocol
    assert max(fold.train.max() for fold in split.folds) == trainable_rows(corpus, SplitOptions()).max() == 47
    assert max(fold.train.max() for fold in make_split(corpus, SplitOptions(split="random")).folds) == 59


def test_a_class_with_one_speaker_is_named():
    corpus = corpus_of(["a", "b"] * 10 + ["rare"] * 2, speaker=[*np.arange(20) // 4, 0, 0])
    with pytest.raises(DataError, match="'rare' has only one speaker"):
        make_split(corpus)


@pytest.mark.parametrize("name", ["auto", "speaker", "holdout"])
@pytest.mark.parametrize("columns", [{}, {"speaker": [1] * 20}, {"split": ["train"] * 14 + ["test"] * 6}])
def test_voices_that_cannot_be_kept_apart_get_no_folds_unless_asked(name, columns):
    corpus = corpus_of(["angry", "sad"] * 10, **columns)
    split = make_split(corpus, SplitOptions(split=name))
    assert not split.folds and split.protocol.startswith("no score")
    asked = "given" if "split" in columns else "random"
    assert f"split={asked}" in split.notes[0] and make_split(corpus, SplitOptions(split=asked)).folds


@pytest.mark.parametrize(
    ("layout", "speakers"),
    [
        ("{label}/name{who:c}_{take:02}.wav", 9),
        ("{label}/{who}/{take}.wav", 9),
        ("{label}/{who}a0{take}{code}a.wav", 9),
        ("{label}/03-01-0{code}-0{take}-{who}.wav", 9),
        ("{label}/{label}_{who}_{take}.wav", 9),
        ("{label}/F_{who}_S_{take}_{label}_1.wav", 9),
        ("{label}/x{code}-0{take}-{who}.wav", 9),
        ("{label}/{label}_{who}{take}.wav", 0),
        ("{label}/clip{code}{who}{take}.wav", 0),
    ],
)
def test_speakers_are_found_in_names_and_counts_of_takes_are_not(layout, speakers):
    rows = list(itertools.product(enumerate(["angry", "sad"]), range(97, 106), range(3)))
    paths = [layout.format(code=code, label=label, who=who, take=take) for (code, label), who, take in rows]
    found = speaker_rule(corpus_of([label for (_, label), *_ in rows], audio=paths))
    assert len(found[1] if found else ()) == speakers


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("shared", [0, 0.03, 1])
def test_leaving_out_a_value_tests_each_clip_once_on_other_values_and_speakers(shared, seed):
    random = np.random.default_rng(seed)
    speakers, digests = random.integers(15, size=200), np.arange(200)
    languages = np.where(random.random(200) < shared, random.integers(3, size=200), speakers % 3)
    digests[0] = digests[1]
    corpus = corpus_of(random.integers(3, size=200), digests.tolist(), speaker=speakers, Language=languages)
    split = make_split(corpus, SplitOptions(split="language", seed=seed, repeats=2))
    assert split.protocol == "leave one Language out, unheard speakers"
    assert sorted(np.concatenate([fold.test for fold in split.folds])) == list(range(200))
    for fold in split.folds:
        assert len(set(languages[fold.test])) == 1
        assert len(fold.train) > 0.55 * (languages != languages[fold.test[0]]).sum()
        assert not any(set(own[fold.train]) & set(own[fold.test]) for own in (speakers, digests, languages))


def test_clips_without_the_value_or_a_speaker_stand_on_neither_side():
    corpus = corpus_of([0, 1] * 3, speaker=[1, 1, 2, 2, 3, ""], room=["a", "A ", "b", "b", "", "b"])
    folds = make_split(corpus, SplitOptions(split="room")).folds
    assert [(fold.train.tolist(), fold.test.tolist()) for fold in folds] == [([2, 3], [0, 1]), ([0, 1], [2, 3])]


@pytest.mark.parametrize(
    ("name", "message"),
    [("rom", "Choose from: speaker, .*room"), ("corpus", "once for each"), ("city", "2 to 100"), ("room", "nothing")],
)
def test_a_column_that_cannot_be_left_out_is_named(name, message):
    corpus = corpus_of([0, 1, 2, 3], speaker=[1, 2, 3, 4], room="aabb", city="cccc")
    with pytest.raises(DataError, match=message):
        make_split(corpus, SplitOptions(split=name))
