import pytest

import mejaj
from mejaj.core.errors import MejajError
from mejaj.core.recipes import dump_recipe, load_recipe, parse_overrides
from mejaj.datamodules import read_data

TABLE = """file,Emotion,Subject,Language,age,arousal,valence
a.wav,Calm,010,no,17,1.5,2
b.wav,neutral,8,NO ,30,2.5,3
c.wav,sad,8,de,65,3.5,4
d.wav,bored,03,de,,4.5,5
"""


@pytest.fixture
def read(tmp_path):
    def read(*words, text=TABLE):
        (tmp_path / "t.csv").write_text(text)
        return read_data(tmp_path / "t.csv", load_recipe("demo", parse_overrides(words)))

    return read


@pytest.mark.parametrize(
    ("words", "kept"),
    [
        (["where.language=no"], "ab"),
        (["where={language: no, age: {low: 18}}"], "b"),
        (["where={language:de}"], "cd"),
        (["where.Subject=010,3"], "ad"),
        (["where={speaker: [010]}"], "a"),
        (["where.age.low=30", "where.age.high=65"], "bc"),
        (["where.age.exclude=17"], "bcd"),
        (["classes=[Sad, calm]"], "ac"),
        (["rename={calm: neutral}", "classes=neutral,sad"], "abc"),
        (["classes=sad", "classes=null"], "abcd"),
    ],
)
def test_rows_are_chosen_as_the_settings_are_typed(read, words, kept):
    assert "".join(name[0] for name in read(*words).dataset["id"]) == kept


def test_renaming_merges_and_swaps_classes_and_says_so(read):
    table = read("rename={calm: Neutral, sad: bored, bored: sad}", "classes=neutral,sad")
    assert (table.task.labels, table.dataset["label"]) == (("neutral", "sad"), ["neutral", "neutral", "sad"])
    assert table.notes == ("Renamed: Calm to Neutral, bored to sad.", "Left out on request: sad (1 clips).")


@pytest.mark.parametrize("word", ["where.language=de", "classes=sad,bored"])
def test_rows_that_are_left_out_need_no_label(read, word):
    assert read(word, text=TABLE.replace("Calm", "").replace("neutral", "?")).task.labels == ("bored", "sad")


def test_targets_and_multiple_labels_are_renamed_and_chosen(read):
    table = read("label=arousal,valence", "rename.arousal=energy", "classes=energy")
    assert (table.task.labels, table.dataset["energy"]) == (("energy",), [1.5, 2.5, 3.5, 4.5])
    table = read("task=multilabel", "rename={calm: sad, bored: sad}", text=TABLE.replace("bored", "bored; neutral"))
    assert (table.dataset["sad"], table.dataset["neutral"]) == ([1, 0, 1, 1], [0, 1, 0, 1])


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["rename.clam=neutral"], "rename: the data has no label 'clam'. It has Calm, bored"),
        (["rename.calm=neutral", "classes=calm,sad"], "classes: the data has no label 'calm'"),
        (["classes=[]"], "classes: .*at least 1"),
        (["rename=calm:neutral"], "Give a mapping"),
        (["where.sex=f"], "no column 'sex'"),
        (["where.language=fr"], "no language 'fr'"),
        (["where.language.low=1"], "need numbers"),
        (["where.age.lo=1"], "Did you mean 'low'"),
        (["where.language=de", "where.speaker=010"], "no row is left"),
        (["label=arousal,valence", "rename.arousal=valence"], "cannot be one target"),
        (["label=arousal,valence", "rename.arousal=age"], "another column"),
    ],
)
def test_a_choice_that_cannot_be_made_is_named(read, words, message):
    with pytest.raises(MejajError, match=message):
        read(*words)


def test_a_recipe_file_keeps_names_as_they_are_written(tmp_path):
    path = tmp_path / "recipe.yaml"
    path.write_text("featurizer: whisper\nnetwork: linear\nclasses: [yes, no]\nwhere: {speaker: 010, age: {low: 3}}")
    recipe = load_recipe(path, {"rename": {1: "yes"}})
    assert (recipe.classes, recipe.where["speaker"].include, recipe.rename) == (["yes", "no"], ["010"], {"1": "yes"})
    path.write_text(dump_recipe(recipe))
    assert load_recipe(path) == recipe


def test_a_model_is_trained_and_evaluated_on_chosen_data(clips, quick, tmp_path):
    choice = {"speaker": "^(s\\d)", "rename": {"happy": "angry"}}
    run = mejaj.train("demo", clips, tmp_path / "run", where={"speaker": {"exclude": "s6"}}, **choice, **quick)
    assert (run.model.labels, run.metrics["clips"]) == (("angry", "sad"), 45)
    assert mejaj.evaluate(run, clips, **choice).metrics["clips"] == 9
