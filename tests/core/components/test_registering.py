import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

import pytest
import torch
from pydantic import PositiveInt

import mejaj
from mejaj.core.components import registry
from mejaj.core.components.digests import code_digests
from mejaj.core.components.options import signature_options
from mejaj.core.components.plugins import REGISTERED
from mejaj.core.components.specs import FeaturizerSpec, NetworkSpec, _field, options_of
from mejaj.core.errors import DataError, RecipeError
from mejaj.core.recipes import checked, load_recipe
from mejaj.featurizers import MFCC, AudioFeaturizer
from mejaj.zoo import AttentionHead, Network

WIDTH = 24


@pytest.fixture(autouse=True)
def forget():
    yield
    for names in REGISTERED.values():
        names.clear()


def test_a_corpus_reader_gives_data_a_name(clips, cli, tmp_path):
    @mejaj.register("corpus", "moods", credit="Us, 2026")
    def read(folder):
        """Three synthetic moods."""
        return [{"audio": path, "label": path.parent.name, "speaker": path.stem[:2]} for path in folder.glob("*/*.wav")]

    assert mejaj.check(f"moods:{clips}").clips == 54
    assert "Three synthetic moods" in cli("list")[1] and "Us, 2026" in cli("list", "moods")[1]
    with pytest.raises(DataError, match="found no clips"):
        mejaj.check(f"moods:{tmp_path}")


def test_options_are_those_of_the_signature_however_it_is_written(cli):
    @mejaj.register("network", "mine")
    class Mine(Network):
        def __init__(
            self,
            n_in,
            n_out,
            width: "PositiveInt" = WIDTH * 2,
            rate=0.5,
            sizes=(1, 2),
            *,
            kernel: tuple[int, int] = (3, 3),
            limit: int = None,  # noqa: RUF013
            activation=torch.nn.ReLU,
        ):
            super().__init__()

    spec = checked(NetworkSpec, {"name": "mine", "rate": "1e-3"})
    expected = {"name": "mine", "width": 48, "rate": 0.001, "sizes": [1, 2], "kernel": [3, 3], "limit": None}
    assert spec.model_dump(mode="json") == expected
    assert Mine(4, 2, 48, 0.001).spec() == Mine(n_in=4, n_out=2, rate=0.001).spec() == spec
    assert "width: int = 48" in cli("list", "mine")[1]
    assert load_recipe("demo", {"network": Mine}).network.name == "mine"
    with pytest.raises(RecipeError, match=r"network\.width: Input should be greater than 0"):
        load_recipe("demo", {"network": "mine", "network.width": 0})


def test_options_are_inherited_except_those_that_the_subclass_fixes():
    @mejaj.register("network", "same")
    class Same(AttentionHead):
        pass

    @mejaj.register("featurizer", "few")
    class Few(MFCC):
        def __init__(self, *, n_mels: int = 20, **options):
            super().__init__(n_mfcc=5, n_mels=n_mels, **options)

    assert list(options_of("network", "same").model_fields) == ["hidden", "dropout"]
    built = checked(FeaturizerSpec, {"name": "few", "sample_rate": 8000, "n_fft": 256}).build()
    assert (built.size, built.spec().n_mels, built.spec().n_fft, built.spec().top_db) == (5, 20, 256, 80)


def test_an_option_may_hold_other_components():
    @mejaj.register("featurizer", "first")
    class First(AudioFeaturizer):
        def __init__(self, parts: Sequence[AudioFeaturizer], spare: MFCC | None = None):
            super().__init__(parts[0].sample_rate)
            self.part = parts[0]

    assert First([MFCC(sample_rate=8000, n_mfcc=7)]).spec().build().part.size == 7


def test_a_cell_that_is_run_again_replaces_its_class():
    for default in (1, 2):

        @mejaj.register("network", "again")
        class Again(Network):
            def __init__(self, inputs, outputs, depth: int = default):
                super().__init__()

        assert checked(NetworkSpec, "again").depth == default
    with pytest.raises(RecipeError, match="already registered"):
        mejaj.register("network", "again")(AttentionHead)


@pytest.mark.parametrize(
    ("kind", "name", "message"),
    [
        ("netwrk", "mine", "Did you mean 'network'"),
        ("network", "os:system", "is no name"),
        ("network", "linear", "built in"),
        ("corpus", "hf", "built in"),
        ("network", "mine", "subclass of mejaj.zoo.Network"),
    ],
)
def test_a_bad_registration_is_named(kind, name, message):
    with pytest.raises(RecipeError, match=message):
        mejaj.register(kind, name)(torch.nn.Linear)


def test_a_parameter_that_no_recipe_can_give_is_named():
    @mejaj.register("network", "needy")
    class Needy(Network):
        def __init__(self, inputs, outputs, body: torch.nn.Module):
            super().__init__()

    with pytest.raises(RecipeError, match="its parameter 'body'"):
        load_recipe("demo", {"network": "needy"})


@pytest.mark.parametrize(("kind", "name"), [(kind, name) for kind, own in registry.REGISTRY.items() for name in own])
def test_a_built_in_classs_source_and_signature_give_the_same_options(kind, name):
    asked = {option.name: _field(option)[1] for option in signature_options(kind, registry.resolve(kind, name))}
    read = {option.name: option.default for option in registry.declared_options(kind, name)}
    assert asked == {key: list(value) if isinstance(value, tuple) else value for key, value in read.items()}


def test_built_in_recipes_are_checked_without_torch_or_a_look_at_plug_ins():
    code = """if True:
        import sys
        from mejaj.core.components import plugins
        from mejaj.core import recipes
        from mejaj.core.components import registry
        for name, path in registry.builtin_recipes().items():
            recipes.is_dialog(path) or recipes.load_recipe(name)
        print("torch" in sys.modules, plugins.load_installed.cache_info().misses)"""
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout.split() == ["False", "0"]


def test_a_classs_digest_follows_its_code_and_what_that_calls_but_not_its_place():
    def digest(text):
        exec(compile(text, str(Path.cwd() / f"{len(text)}.py"), "exec"), names := {"__name__": "notebook"})
        return code_digests([names["Mine"], MFCC])

    text = "K = [2]\ndef helper(x): return x * K[0]\nclass Mine:\n    def compute(self, x): return helper(x) + 1"
    assert len(digest(text)) == 1 and digest(text) == digest(f"# A comment\nother = 3\n{text}")
    for old, new in [("[2]", "[3]"), ("x * K", "x + K"), ("+ 1", "+ 2")]:
        assert digest(text.replace(old, new)) != digest(text)


@pytest.mark.parametrize(
    "body",
    [
        "pass",
        "def __init__(self, inputs, outputs, *, hidden: int = HIDDEN): ...",
        "def __init__(self, inputs, outputs, *, hidden: Size = 128): ...",
    ],
)
def test_one_line_of_the_table_is_enough_for_a_class_whose_source_does_not_spell_out_its_options(
    tmp_path, monkeypatch, body
):
    name = f"inside{len(body)}"
    text = f"from mejaj.zoo import AttentionHead\nHIDDEN, Size = 128, int\nclass Own(AttentionHead):\n    {body}"
    (tmp_path / f"{name}.py").write_text(text)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setitem(registry.REGISTRY["network"], name, f"{name}:Own")
    assert checked(NetworkSpec, name).hidden == 128
