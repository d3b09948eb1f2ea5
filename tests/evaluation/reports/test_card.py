from dataclasses import replace

import datasets
import pandas as pd
import pytest
from huggingface_hub import ModelCard

from mejaj.core.recipes import load_recipe
from mejaj.core.task import Task
from mejaj.datamodules.manifest.corpus import Corpus
from mejaj.datamodules.manifest.sources import Source
from mejaj.evaluation.reports.card import Parent, model_card
from mejaj.featurizers import MFCC
from mejaj.zoo import Model

TASK = Task(kind="classes", labels=("sad", "<b>angry"))
METRICS = {
    "protocol": "5 folds by speaker",
    "clips": 90,
    "resampled": {"unit": "speaker", "count": 9},
    "scores": {"uar": 0.75, "accuracy": None},
    "intervals": {"uar": [0.7, 0.8], "accuracy": [None, None]},
    "baseline": {"uar": 0.5, "accuracy": 0.6},
}
OWN = Source("clinic.csv", pd.DataFrame(), None, "/home/rahima/clinic.csv")


def known(name):
    return replace(OWN, name=name, address=f"{name}:/home/rahima", corpus=name)


def card_of(*sources, metrics=METRICS, description="", parent=None, network="linear"):
    rows = datasets.Dataset.from_dict({"audio": ["a", "b", "c"], "language": ["HI", "Rahima's dialect", None]})
    model = Model(TASK, MFCC(sample_rate=16_000), network)
    text = model_card(model, Corpus(rows, TASK, list(sources), []), metrics, description, parent)
    assert "rahima" not in text.lower() and "clinic" not in text and "<b>" not in text
    return ModelCard(text)


def test_the_metadata_is_what_the_hubs_client_reads():
    card = card_of(known("banglaser"))
    assert (card.data.language, card.data.datasets) == (["bn", "hi"], ["banglaser"])
    (result,) = card.data.eval_results
    assert (result.task_type, result.dataset_type, result.metric_value) == ("audio-classification", "banglaser", 0.75)
    assert result.metric_name == "UAR (5 folds by speaker)"
    assert "| UAR | 75.0% | 70.0% to 80.0% | 50.0% |" in card.text and "Das et al." in card.text


@pytest.mark.parametrize(
    ("sources", "licence"),
    [
        ([known("banglaser"), known("emodb")], "cc-by-4.0"),
        ([known("banglaser"), OWN], "unknown"),
        ([known("banglaser"), known("ravdess"), OWN], "cc-by-nc-sa-4.0"),
        ([known("sspnet"), known("emodb")], "other"),
        ([known("synthetic")], "unknown"),
        ([known("survey")], "unknown"),
    ],
)
def test_the_licence_is_the_strictest_of_the_datas(sources, licence):
    assert card_of(*sources).data.license == licence


def test_only_public_names_and_built_in_descriptions_appear():
    on_hub, on_disk = (replace(OWN, name=name, address=f"hf:{name}") for name in ("org/moods:bn", "/home/rahima/d"))
    assert card_of(on_hub, on_disk, OWN, description="Rahima's calls").data.datasets == ["org/moods"]
    description = load_recipe("demo").description
    assert description in card_of(OWN, description=description).text


@pytest.mark.parametrize(("given", "named"), [("hf:org/base@v1", "org/base"), ("/home/rahima/run", "a local model")])
def test_a_fine_tuned_model_without_a_score_names_its_parent_and_keeps_its_credit(given, named):
    loaded = Model(TASK, MFCC(sample_rate=16_000))
    loaded.card = str(card_of(known("ravdess")))
    card = card_of(OWN, metrics={"scores": {}}, parent=Parent.of(given, loaded))
    assert f"fine-tuned from {named}." in card.text and "Livingstone" in card.text
    assert "no unheard speakers were held out" in card.text and card.data.eval_results is None
    assert (card.data.license, card.data.language) == ("cc-by-nc-sa-4.0", ["en", "hi"])
    assert card.data.base_model == ([named] if "/" in named else None)


@pytest.mark.parametrize("network", ["linear", "knn", "svm"])
def test_a_model_that_keeps_training_clips_says_so(network):
    assert ("single training clips" in card_of(OWN, network=network).text) == (network != "linear")
