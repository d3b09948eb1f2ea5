import pytest
import yaml

from mejaj.core.components.registry import builtin_recipes
from mejaj.core.errors import MejajError, RecipeError
from mejaj.core.files import new_file, new_folder
from mejaj.core.recipes import dump_recipe, is_dialog, load_recipe, override, parse_overrides
from mejaj.dialog.settings import load_settings


@pytest.mark.parametrize("name", [name for name, path in builtin_recipes().items() if not is_dialog(path)])
def test_a_resolved_recipe_loads_as_itself(name, tmp_path):
    recipe = load_recipe(name)
    (tmp_path / "again.yaml").write_text(dump_recipe(recipe))
    assert load_recipe(tmp_path / "again.yaml").model_dump() == recipe.model_dump()
    assert builtin_recipes()[name].read_text().startswith("# mejaj train ")


def test_resolving_fills_in_a_components_defaults():
    assert yaml.safe_load(dump_recipe(load_recipe("demo")))["featurizer"]["top_db"] == 80


@pytest.mark.parametrize(
    ("word", "message"),
    [
        ("epoch=3", "Unknown key 'epoch'. Did you mean 'epochs'"),
        ("featurizer.layer=[1]", "featurizer: Unknown key 'layer'. Did you mean 'layers'"),
        ("featurizer.layers=[0]", "featurizer.layers.0: Input should be greater than 0"),
        ("featurizer=os:system", "no featurizer named 'os:system'"),
        ("featurizer=mfcc", "featurizer.sample_rate: This key is required"),
        ("split=speakers", "split: .* Did you mean 'speaker'"),
        ("split=paper", "follows no paper"),
        ("epochs.x=1", "'epochs' has no keys"),
        ("lr=.nan", "lr: Input should be a finite number"),
        ("vote={a: 1}", "each member a weight"),
        ("epochs", "not a key=value"),
    ],
)
def test_a_mistake_names_its_key(word, message):
    with pytest.raises(RecipeError, match=message):
        load_recipe("speech", parse_overrides([word]))


def test_overrides_are_read_as_people_type_them():
    words = ["lr=1e-4", "refit=false", r"speaker=[a-z]+(\d+)", "label=valence,arousal", "network.penalties=[1]"]
    recipe = load_recipe("speech", parse_overrides(words))
    assert (recipe.lr, recipe.refit, recipe.speaker) == (1e-4, False, r"[a-z]+(\d+)")
    assert (recipe.label, recipe.network.penalties) == (["valence", "arousal"], [1])


def test_members_inherit_what_they_leave_out_even_after_resolving(tmp_path):
    recipe = load_recipe("demo", {"members": {"a": {"epochs": 2}, "b": {"network": "linear"}}})
    (tmp_path / "r.yaml").write_text(dump_recipe(recipe))
    learners = load_recipe(tmp_path / "r.yaml", {"epochs": 7}).learners()
    assert [(item.epochs, item.network.name) for item in learners.values()] == [(2, "attention"), (7, "linear")]


@pytest.mark.parametrize("writer", [new_file, new_folder])
def test_an_interrupted_write_leaves_nothing(writer, tmp_path):
    with pytest.raises(KeyboardInterrupt), writer(tmp_path / "out") as partial:
        (partial / "half" if partial.is_dir() else partial).write_text("half")
        raise KeyboardInterrupt
    assert not list(tmp_path.iterdir())


def test_what_a_killed_run_left_does_not_block_the_next(tmp_path):
    (tmp_path / ".0123.partial").mkdir()
    with new_folder(tmp_path) as partial:
        (partial / "result").touch()
    assert (tmp_path / "result").exists()


def test_a_folder_that_appears_meanwhile_is_kept_and_so_are_the_results(tmp_path):
    with pytest.raises(MejajError, match="The results are in"), new_folder(tmp_path / "out") as partial:
        (partial / "ours").touch()
        (tmp_path / "out").mkdir()
        (tmp_path / "out" / "theirs").touch()
    assert (partial / "ours").exists()
    assert [path.name for path in (tmp_path / "out").iterdir()] == ["theirs"]


@pytest.mark.parametrize(
    ("recipe", "words", "given"),
    [
        ("speech", ["label=valence,arousal"], {"label": "valence, arousal"}),
        ("speech", ["featurizer.layers=[4,5]"], {"featurizer": {"layers": [4, 5]}}),
        ("speech", ["featurizer.layers=[4,5]", "patience=null"], {"featurizer.layers": "[4,5]", "patience": "null"}),
        ("speech", ["network.penalties=[1]"], {"network": {"penalties": [1]}}),
        ("speech", ["network=gru", "network.dense=3"], {"network": "gru", "network.dense": 3}),
        ("speech", ["network=gru", "network.dense=3"], {"network": {"name": "gru", "dense": 3}}),
        ("big-mfcc", ["members.gru.network.dense=3"], {"members": {"gru": {"network": {"dense": 3}}}}),
        ("big-mfcc", ["members.gru.lr=0.5"], {"members": {"gru": {"lr": 0.5}}}),
    ],
)
def test_python_takes_what_the_command_line_takes_and_nested_mappings(recipe, words, given):
    assert load_recipe(recipe, given) == load_recipe(recipe, parse_overrides(words)) != load_recipe(recipe)


def test_a_new_member_replaces_the_members_and_a_list_keeps_a_comma_in_a_label():
    recipe = load_recipe("big-mfcc", {"members": {"own": {"network": "linear"}}, "label": ["mood, rated"]})
    assert (list(recipe.members), recipe.label) == (["own"], ["mood, rated"])


def test_a_nested_key_that_the_recipe_leaves_out_keeps_its_neighbours():
    nested = load_settings("personatab/paper", {"llm": {"attempts": 1}})
    assert nested == load_settings("personatab/paper", {"llm.attempts": 1}) and nested.llm.model == "gpt-4o-2024-11-20"
    assert override({"llm": {"model": "a", "key_variable": "KEY"}}, {"llm": {"model": "b"}}) == {"llm": {"model": "b"}}
