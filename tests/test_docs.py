import re
from pathlib import Path

import pytest

from mejaj.core.recipes import load_recipe

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *ROOT.glob("docs/**/*.md"), *ROOT.glob("recipes/*/README.md")]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text(encoding="utf-8"), re.DOTALL)


@pytest.mark.parametrize(("page", "made"), [("docs/python.md", "big"), ("docs/featurizers/README.md", "scalogram")])
def test_the_examples_run(page, made, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {}
    exec("\n".join(blocks(page, "python")), names)
    assert made in names


@pytest.mark.parametrize("page", ["docs/training.md", "docs/featurizers/README.md"])
def test_the_example_recipes_are_valid(page, tmp_path):
    (tmp_path / "recipe.yaml").write_text(blocks(page, "yaml")[0])
    assert load_recipe(tmp_path / "recipe.yaml").learners()


def test_links_lead_somewhere():
    for page in PAGES:
        for target in re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text(encoding="utf-8")):
            assert (page.parent / target).exists(), f"{page.name} links to {target}"
