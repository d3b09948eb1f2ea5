"""The card of a trained model. It is written to be published, so it names no speaker, no file and no path."""

import os
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, Self

import yaml

from mejaj.core.components.corpora import CORPORA
from mejaj.core.components.registry import builtin_models, builtin_recipes
from mejaj.datamodules.manifest.corpus import Corpus
from mejaj.datamodules.manifest.sources import Source
from mejaj.datamodules.manifest.speakers import confounding_note
from mejaj.evaluation.reports.pages import NAMES, render
from mejaj.zoo.predictor import Predictor
from mejaj.zoo.storage.cards import config_metadata, is_local, join_card, kept_examples, listed, split_card, usage
from mejaj.zoo.storage.loading import find_model, hub_address

# The Hub's names, from the most open to the least. Data whose licence is not known leaves the model's unknown, unless
# other data already restricts it.
_LICENCES = ("cc-by-4.0", "unknown", "cc-by-nc-sa-4.0", "other")
# These ask of a model at most the credit in its card. Under the ODbL it is a "produced work" (section 4.3).
_ONLY_CREDIT = ("cc0-1.0", "odbl-1.0")


@dataclass(frozen=True)
class Parent:
    """The model that another was fine-tuned from: its public name, if it has one, and its card's metadata."""

    name: str | None = None
    metadata: dict[str, Any] = field(default_factory=dict)

    @classmethod
    def of(cls, given: str | os.PathLike[str], loaded: Predictor) -> Self:
        """From a MODEL argument and the model that it gave, before that is trained further."""
        name = None
        if address := hub_address(given):
            name = address[0]
        elif isinstance(given, str) and given in builtin_models() and find_model(given) == builtin_models()[given]:
            name = given
        return cls(name, split_card(loaded.card or "")[0])


def _public_name(source: Source) -> str | None:
    """A known corpus's name, or a data set's Hub id. The name of a user's own folder or table is theirs."""
    repo_id = source.name.partition(":")[0]
    on_hub = (source.address or "").startswith("hf:") and not is_local(repo_id)
    return source.corpus or (repo_id if on_hub else None)


def _licence(name: str | None) -> str:
    # A reader without a source is for the user's own data.
    if name is None or name not in CORPORA or not CORPORA[name].source:
        return "unknown"
    licence = "-".join(CORPORA[name].licence.lower().split())
    return "cc-by-4.0" if licence in _ONLY_CREDIT else licence if licence in _LICENCES else "other"


def _strictest(licences: Iterable[str]) -> str:
    return max(licences, key=lambda name: _LICENCES.index(name if name in _LICENCES else "other"), default="unknown")


def _languages(corpus: Corpus, names: Iterable[str]) -> list[str]:
    """The known corpora's languages, and the values of a `language` column that are two-letter codes."""
    column = corpus.dataset.unique("language") if "language" in corpus.dataset.column_names else []
    codes = [CORPORA[name].language for name in names if name in CORPORA] + column
    return sorted({code.lower() for code in codes if code and re.fullmatch("[A-Za-z]{2}", code)})


def _evaluation(metrics: dict[str, Any], task: str, names: list[str | None]) -> list[dict[str, Any]]:
    """The Hub's `model-index`."""
    scores = [
        {"type": name, "name": f"{NAMES[name]} ({metrics['protocol']})", "value": round(value, 6)}
        for name, value in metrics["scores"].items()
        if value is not None
    ]
    dataset = {
        "type": names[0] if len(names) == 1 and names[0] else "custom",
        "name": " + ".join(name or "own data" for name in names),
    }
    results = [{"task": {"type": task}, "dataset": dataset, "metrics": scores}]
    return [{"name": "mejaj", "results": results}] if scores else []


def _is_ours(description: str) -> bool:
    """Whether a description is a built-in recipe's. A user's own is a note that may name people or places."""
    return any(
        yaml.safe_load(path.read_bytes()).get("description") == description for path in builtin_recipes().values()
    )


def credit_lines(names: Iterable[str]) -> list[str]:
    """A line for each known corpus among some names."""
    known = {name: CORPORA[name] for name in names if name in CORPORA}
    return [
        f"{name}: {'. '.join(filter(None, (item.summary, item.credit, item.licence)))}." for name, item in known.items()
    ]


def model_card(
    model: Predictor,
    corpus: Corpus,
    metrics: dict[str, Any],
    description: str,
    parent: Parent | None = None,
    unlabelled: Sequence[Source] = (),
) -> str:
    """A README with the Hub's metadata. `metrics` is that of the run; its `scores` may be empty."""
    config, inherited = model.config(), parent.metadata if parent else {}
    own = list(dict.fromkeys(map(_public_name, [*corpus.sources, *unlabelled])))
    names = list(dict.fromkeys([*filter(None, own), *listed(inherited, "datasets")]))
    licences = [_licence(name) for name in own if name != "synthetic"]
    metadata = config_metadata(config)
    if parent:
        licences += listed(inherited, "license") or ["unknown"]
        if parent.name and "/" in parent.name:
            metadata["base_model"].insert(0, parent.name)
    metadata |= {
        "language": sorted({*_languages(corpus, names), *listed(inherited, "language")}),
        "license": _strictest(licences),
        "datasets": names,
        "model-index": _evaluation(
            metrics, metadata["pipeline_tag"], list(dict.fromkeys(map(_public_name, corpus.sources)))
        ),
    }
    text = render(
        "model_card.md.jinja",
        metrics=metrics,
        description=description if _is_ours(description) else "",
        parent=parent,
        usage=usage(config),
        spoken=corpus.spoken,
        confounding=confounding_note(shares) if (shares := metrics.get("confounded")) else "",
        personality=model.task.personality,
        kept_examples=kept_examples(config),
        credits=credit_lines(names),
        hub_data=[name for name in names if name not in CORPORA],
        own_data=None in own,
    )
    return join_card(metadata, text)
