"""What a model's config tells its card, and the card's form: the Hub's YAML metadata above Markdown."""

import re
from pathlib import Path
from typing import Any

import yaml

from mejaj.core.components.registry import class_attribute
from mejaj.core.errors import ModelError
from mejaj.core.escaping import markdown_text
from mejaj.zoo.storage.configs import Config, components, models_of, settings_of
from mejaj.zoo.storage.downloading import is_hub_id

_FRONT = re.compile(r"\s*---[ \t]*\n(.*?)^---[ \t]*$\n*", re.DOTALL | re.MULTILINE)

KEPT_EXAMPLES = (
    "This model's weights hold the features and labels of single training clips, as nearest neighbours or support "
    "vectors. They are neither audio nor text, but could show that a recording was in the training data."
)


def is_local(checkpoint: str) -> bool:
    """Whether pretrained weights are named by a path, and so not by a Hub id."""
    return not is_hub_id(checkpoint, bare=True) or Path(checkpoint).is_dir()


def reads_text(config: Config) -> bool:
    """Whether every member reads text."""
    return all(model.featurizer.name == "text" for model in models_of(config))


def config_metadata(config: Config) -> dict[str, Any]:
    """The Hub's metadata that follows from a config. `base_model` holds no local path."""
    checkpoints = [part.get("checkpoint") for part in components(settings_of(config))]
    return {
        "library_name": "mejaj",
        "pipeline_tag": "text-classification" if reads_text(config) else "audio-classification",
        "base_model": list(dict.fromkeys(name for name in checkpoints if name and not is_local(name))),
    }


def usage(config: Config) -> str:
    """The model's labels and an example, as Markdown."""
    labels = ", ".join(map(markdown_text, models_of(config)[0].task.labels))
    example = "some text" if reads_text(config) else "clip.wav"
    return (
        f"It predicts: {labels}.\n\n"
        f'```python\nimport mejaj\n\nmejaj.load("PATH_OF_THIS_FOLDER").predict(["{example}"])\n```\n'
    )


def kept_examples(config: Config) -> str:
    """A sentence of caution if the weights hold features of single training clips, and otherwise nothing."""
    keeps = any(class_attribute("network", model.network.name, "keeps_examples") for model in models_of(config))
    return KEPT_EXAMPLES if keeps else ""


def join_card(metadata: dict[str, Any], text: str) -> str:
    """A README. Empty metadata is left out, since the Hub rejects some of it."""
    filled = {key: value for key, value in metadata.items() if value not in (None, "", [])}
    if "base_model" in filled:
        filled.setdefault("base_model_relation", "finetune")  # The Hub takes several base models for a merge.
    return f"---\n{yaml.safe_dump(filled, sort_keys=False, allow_unicode=True)}---\n\n{text.strip()}\n"


def split_card(card: str) -> tuple[dict[str, Any], str]:
    """A README's metadata and its text."""
    if not (front := _FRONT.match(card)):
        return {}, card
    try:
        metadata = yaml.safe_load(front[1]) or {}
    except (yaml.YAMLError, RecursionError):
        metadata = None
    if not isinstance(metadata, dict):
        raise ModelError("The top of the model's README.md, between the --- lines, is not YAML keys. Correct it.")
    return metadata, card[front.end() :]


def listed(metadata: dict[str, Any], key: str) -> list[str]:
    """Metadata that may be one name or several."""
    value = metadata.get(key)
    return [name for name in (value if isinstance(value, list) else [value]) if isinstance(name, str)]


def licence_of(card: str | None) -> str:
    """The Hub's id of a card's licence."""
    return ", ".join(listed(split_card(card or "")[0], "license")) or "unknown"


def plain_card(config: Config) -> str:
    """The card of a model whose data and scores are not known."""
    text = f"# A mejaj model\n\n{usage(config)}\nNo score or training data is recorded for it. {kept_examples(config)}"
    return join_card(config_metadata(config), text)
