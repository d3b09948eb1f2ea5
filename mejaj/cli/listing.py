"""`mejaj list`, which reads names and docstrings without importing what they describe."""

import ast

import yaml

from mejaj.core.corpora import CORPORA
from mejaj.core.errors import MejajError, suggest
from mejaj.core.registry import REGISTRY, builtin_recipes, declared_options, definition


def _summaries() -> dict[str, dict[str, str]]:
    recipes = {path.stem: yaml.safe_load(path.read_bytes())["description"] for path in builtin_recipes().values()}
    sections = {"Recipes": recipes, "Corpora": {name: corpus.summary for name, corpus in CORPORA.items()}}
    for kind, names in REGISTRY.items():
        docs = {name: ast.get_docstring(definition(kind, name)) or "" for name in names}
        sections[f"{kind.title()}s"] = {name: doc.partition("\n")[0] for name, doc in docs.items()}
    return sections


def overview() -> str:
    """Every name with one line about it."""
    sections = [
        "\n".join([title, *(f"  {name:18}{summary}" for name, summary in entries.items())])
        for title, entries in _summaries().items()
    ]
    return "\n\n".join([*sections, "`mejaj list NAME` shows one in full."])


def describe(name: str) -> str:
    """A recipe's file, a corpus's credit, or a component's documentation and options."""
    for full, path in builtin_recipes().items():
        if name in (full, path.stem):
            return path.read_text(encoding="utf-8").rstrip()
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
