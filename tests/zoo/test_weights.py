import json
from pathlib import Path

import huggingface_hub
import pytest

import mejaj
from mejaj.core.components.registry import builtin_models
from mejaj.core.errors import FeaturizerError
from mejaj.core.listening import MUSIC
from mejaj.core.recipes import load_recipe
from mejaj.datamodules.corpora.synthetic import synthetic_clip
from mejaj.zoo.storage.cards import split_card

STORED = json.loads((Path(__file__).parents[2] / "benchmarks/results/weights.json").read_text())


def metadata(name):
    return split_card((builtin_models()[name] / "README.md").read_text(encoding="utf-8"))[0]


def unpinned(settings):
    if "parts" in settings:
        return list(map(unpinned, settings["parts"]))
    return {key: value for key, value in settings.items() if key not in ("digest", "revision")}


@pytest.mark.parametrize("name", builtin_models())
def test_a_built_in_model_gives_its_stored_outputs(name, monkeypatch):
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", True)
    clips = [(synthetic_clip(label, 0, 0).astype("float32").repeat(2), 16_000) for label in ("angry", "happy", "sad")]
    try:
        model = mejaj.load(name, device="cpu")
    except FeaturizerError as error:
        assert "Could not get" in str(error)
        pytest.skip("its checkpoints are not downloaded")
    assert model.listening.sound == "speech" and "no speech" in next(model.stream(clips)).error
    model.listening = MUSIC
    # Processors differ in how they round to int8, and some have none.
    margin = 0.1 if name.startswith("emotion") else 0.01
    for prediction, stored in zip(model.predict(clips), STORED[name]["outputs"], strict=True):
        assert prediction.scores == pytest.approx(stored, abs=margin) and list(prediction.scores) == list(stored)
    recipe = next(iter(load_recipe(name).learners().values())).featurizer
    assert unpinned(model.featurizers()[0].spec().model_dump()) == unpinned(recipe.model_dump())
    assert ("revision" in (builtin_models()[name] / "config.json").read_text()) == name.startswith("emotion")


def test_they_are_small_openly_licensed_and_listed_with_their_scores(cli):
    assert set(builtin_models()) == set(STORED) >= {"emotion", "emotion-fast", "three-stream"}
    assert sum(path.stat().st_size for folder in builtin_models().values() for path in folder.iterdir()) < 15e6
    overview = cli("list")[1]
    for name in builtin_models():
        assert metadata(name)["license"] == "cc-by-4.0"
        assert set(metadata(name)["datasets"]) <= {"banglaser", "common-voice", "crema-d", "emodb"}
        score = f"{100 * STORED[name]['scores']['uar']:.1f}%"
        assert score in overview and score in cli("list", name)[1]
