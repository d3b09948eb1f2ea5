import pytest

from mejaj.core.recipes import dump_recipe, load_recipe
from mejaj.core.tuning import TUNING

LORA = {"featurizer.tune": "lora"}


def keys(recipe, overrides=None, member="model"):
    return load_recipe(recipe, overrides).learners()[member].model_dump(include=set(TUNING["lora"]))


@pytest.mark.parametrize("tune", TUNING)
def test_asking_for_tuning_replaces_the_keys_of_a_frozen_recipe_but_not_the_users(tune):
    assert keys("speech-fast", {"featurizer.tune": tune}) == TUNING[tune] != keys("speech-fast")
    assert keys("speech-fast", {"featurizer": {"tune": tune}, "epochs": 1}) == TUNING[tune] | {"epochs": 1}


def test_a_file_that_tunes_keeps_its_own_keys_unless_the_way_of_tuning_changes(tmp_path):
    path = tmp_path / "mine.yaml"
    path.write_text("{featurizer: {name: whisper, tune: full}, network: linear, featurizer_lr: 0.5}")
    assert keys(path) == TUNING["full"] | {"featurizer_lr": 0.5}
    assert keys(path, LORA) == TUNING["lora"]


def test_only_the_tuned_member_of_a_vote_changes_and_the_written_recipe_repeats_it(tmp_path):
    chain = {"name": "chain", "transforms": [], "featurizer": {"name": "whisper", "tune": "lora"}}
    overrides = {"members": {"tuned": {"featurizer": chain}, "frozen": {}}, "batch_size": 5}
    (path := tmp_path / "run.yaml").write_text(dump_recipe(load_recipe("speech-fast", overrides)))
    assert keys(path, member="tuned") == TUNING["lora"] | {"batch_size": 5}
    assert keys(path, member="frozen") == keys("speech-fast") | {"batch_size": 5}


def test_other_networks_keep_their_keys():
    assert keys("speech-fast", LORA | {"network": "attention"}) == keys("speech-fast")
