"""`mejaj list`, which reads names and docstrings without importing what they describe."""

import ast
import json
import re
import textwrap
from pathlib import Path

import yaml

from mejaj.core.corpora import CORPORA
from mejaj.core.errors import MejajError, suggest
from mejaj.core.registry import REGISTRY, builtin_models, builtin_recipes, declared_options, definition, is_dialog
from mejaj.datamodules.ratings.questionnaire import builtin_questionnaires
from mejaj.zoo.storage.cards import split_card


def _value(path: Path, key: str) -> str:
    """One top-level key of a YAML file of ours, without the time that parsing all of it would take."""
    found = re.search(rf"^{key}:.*(\n .*)*", path.read_text(encoding="utf-8"), re.MULTILINE)
    return yaml.safe_load(found[0])[key] if found else ""


def _model_summary(folder: Path) -> str:
    """A built-in model's labels, and what its card records."""
    card = split_card((folder / "README.md").read_text(encoding="utf-8"))[0]
    config = json.loads((folder / "config.json").read_bytes())
    labels = (config.get("model") or next(iter(config["vote"]["members"].values())))["task"]["labels"]
    result = card["model-index"][0]["results"][0]
    score = result["metrics"][0]
    return (
        f"{', '.join(labels)}; languages {', '.join(card['language'])}; {card['license']}; "
        f"{100 * score['value']:.1f}% {score['name']} on {result['dataset']['name']}"
    )


def _summaries() -> dict[str, dict[str, str]]:
    recipes = builtin_recipes()
    sections = {
        "Trained models": {name: _model_summary(folder) for name, folder in builtin_models().items()},
        "Recipes": {path.stem: _value(path, "description") for full, path in recipes.items() if not is_dialog(full)},
        "Recipes for `mejaj dialog`": {
            full: _value(path, "description") for full, path in recipes.items() if is_dialog(full)
        },
        "Corpora": {name: corpus.summary for name, corpus in CORPORA.items()},
        "Questionnaires": {name: _value(path, "name") for name, path in builtin_questionnaires().items()},
    }
    for kind, names in REGISTRY.items():
        docs = {name: ast.get_docstring(definition(kind, name)) or "" for name in names}
        sections[f"{kind.title()}s"] = {name: doc.partition("\n")[0] for name, doc in docs.items()}
    return sections


def overview() -> str:
    """Every name with one line about it."""
    sections = [
        "\n".join([title, *(f"  {name:20}{summary}" for name, summary in entries.items())])
        for title, entries in _summaries().items()
    ]
    return "\n\n".join([*sections, "`mejaj list NAME` shows one in full."])


def describe(name: str) -> str:
    """A recipe's file, a model's scores, a questionnaire's key, a corpus's credit, or a component's options."""
    others = [f"The trained model {name}: {_model_summary(builtin_models()[name])}"] if name in builtin_models() else []
    if key := builtin_questionnaires().get(name):
        others.append(key.read_text(encoding="utf-8").rstrip())
    for full, path in builtin_recipes().items():
        if name in (full, path.stem):  # What shares a recipe's name follows it as comments, so that it stays a recipe.
            comments = (textwrap.indent(other, "# ") for other in others)
            return "\n\n".join([path.read_text(encoding="utf-8").rstrip(), *comments])
    if others:
        return others[0]
    if corpus := CORPORA.get(name):
        usage = f"--data {name}:PATH" + (f", or --data {name} to download it" if corpus.md5 else "")
        facts = {"Credit": corpus.credit, "Licence": corpus.licence, "Source": corpus.source, "Use": usage}
        return "\n".join([corpus.summary, *(f"{key}: {value}" for key, value in facts.items() if value)])
    for kind, names in REGISTRY.items():
        if name in names:
            options = [
                f"  {key}: {ast.unparse(annotation)}" + (f" = {ast.unparse(default)}" if default else "")
                for key, annotation, default in declared_options(kind, name)
            ]
            return "\n".join([ast.get_docstring(definition(kind, name)) or "", "", "Options:", *options])
    known = [entry for entries in _summaries().values() for entry in entries]
    raise MejajError(f"Nothing is named '{name}'. {suggest(name, known)}")
