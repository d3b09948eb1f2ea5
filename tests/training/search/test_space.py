import subprocess
import sys

import numpy as np
import pytest

import mejaj
from mejaj.core.errors import RecipeError
from mejaj.core.recipes import dump_recipe, load_recipe, parse_overrides
from mejaj.evaluation.scores.search import summary
from mejaj.training.search.sampling import sampler_for
from mejaj.training.search.space import Space, pinned


def space_of(*words, recipe="demo"):
    return Space(load_recipe(recipe, parse_overrides(words)))


@pytest.mark.parametrize(
    ("search", "message"),
    [
        ("{rl: [1]}", "Unknown key 'rl'"),
        ("{network.hiden: [8, 16]}", "Did you mean 'hidden'"),
        ("{lr: []}", "lr is empty"),
        ("{lr: {low: 1e-2, high: 1e-4}}", "lr: The range is empty"),
        ("{lr: {low: 0, high: 1, log: true}}", "above 0"),
        ("{lr: {low: 1e-3}}", "high: This key is required"),
        ("{lr: 0.1}", "needs a list"),
        ("{lr: [0.1, -1]}", "with lr=-1"),
        ("{epochs: {low: 1.5, high: 3}}", "with epochs=1.5"),
        ("{split: [loso, holdout]}", "same clips, labels and folds"),
        ("{network.name: [linear, svm]}", "search the whole"),
        ("{members: [{a: {}}, {b: {}}]}", "same members"),
        ("{}", "Give keys"),
    ],
)
def test_a_wrong_search_is_named_before_the_data_is_read(search, message):
    with pytest.raises(RecipeError, match=message):
        mejaj.train("demo", "absent", search=search)


def test_a_search_is_the_same_however_it_is_typed(tmp_path):
    recipe = load_recipe("speech", {"search": {"featurizer.layers": [range(3, 5), (5, 6)], "lr": np.array([1e-4, 1])}})
    assert recipe.search == {"featurizer.layers": [[3, 4], [5, 6]], "lr": [1e-4, 1]}
    words = ["search.featurizer.layers=[[3,4],[5,6],[3,4]]", "search.lr=[1e-4,1]"]
    assert load_recipe("speech", parse_overrides(words)) == recipe
    (tmp_path / "r.yaml").write_text(dump_recipe(recipe))
    assert load_recipe(tmp_path / "r.yaml") == recipe
    assert list(load_recipe(tmp_path / "r.yaml", {"search": {"lr": [1]}}).search) == ["lr"]


def test_the_key_decides_whether_a_range_is_of_whole_numbers():
    assert space_of("search={epochs: {low: 1, high: 3}}").grid() == [{"epochs": count} for count in (1, 2, 3)]
    assert space_of("search={weight_decay: {low: 0, high: 1}}").grid() is None


def test_a_trial_that_tunes_gets_the_rates_for_it_but_keeps_those_that_were_given():
    given = {"search": {"featurizer.tune": ["none", "lora"]}, "epochs": 2}
    space = Space(pinned(load_recipe("speech", given), given))
    plain = [load_recipe("speech", {"featurizer.tune": tune, "epochs": 2}) for tune in ("none", "lora")]
    assert list(map(space.recipe, space.grid())) == plain and plain[0].featurizer_lr != plain[1].featurizer_lr


def test_an_option_is_set_after_its_component_and_need_suit_only_one():
    space = space_of("search={network.c: [1, 2], network: [linear, svm]}")
    assert dict(space.recipe({"network.c": 2, "network": "svm"}).network)["c"] == 2


@pytest.mark.parametrize(
    "words", ["search={lr: {low: 1e-5, high: 1, log: true}}", "search={epochs: {low: 1, high: 20}}"]
)
def test_a_guided_search_repeats_itself_tries_nothing_twice_and_nears_the_best(words):
    def tried():
        sampler, found = sampler_for(space_of(words, "trials=15"), 0), []
        while settings := sampler.ask():
            found.append(value := next(iter(settings.values())))
            sampler.tell(
                settings, None if value == 20 else -abs(np.log(value / (7 if "epochs" in words else 1e-3))) / 20
            )
        return found

    assert (found := tried()) == tried() and len(set(found)) == 15
    assert 7 in found or min(abs(np.log(np.array(found) / 1e-3))) < 0.5


def test_a_key_gets_no_credit_for_the_company_that_it_keeps():
    pairs = [(0, 0)] * 5 + [(1, 1)] * 5 + [(0, 1), (1, 0)]
    trials = [{"stage": "final", "settings": {"a": a, "b": b}, "score": 0.5 + 0.2 * b, "error": None} for a, b in pairs]
    effects = summary(trials, "uar", [])["effects"]
    assert list(effects) == ["b", "a"] and effects["a"]["spread"] < 1e-9
    assert effects["b"]["scores"] == pytest.approx({"0": 0.5, "1": 0.7})


def test_checking_a_search_imports_neither_optuna_nor_torch():
    code = "import sys, mejaj.training.search.sampling; assert not {'optuna', 'torch'} & {*sys.modules}"
    subprocess.run([sys.executable, "-c", code], check=True)
