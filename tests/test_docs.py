import os
import re
import shlex
import shutil
import sys
from pathlib import Path

import pytest
import soundfile
import typer
from huggingface_hub import try_to_load_from_cache

import mejaj.cli.commands  # noqa: F401
from mejaj.cli.app import app
from mejaj.core.recipes import load_recipe, parse_overrides

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *ROOT.glob("docs/**/*.md"), *ROOT.glob("recipes/*/README.md")]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text(encoding="utf-8"), re.DOTALL)


@pytest.mark.parametrize(
    ("page", "made"),
    [
        ("docs/python.md", "big"),
        ("docs/predicting.md", "timeline"),
        ("docs/live.md", "stretch"),
        ("docs/featurizers/README.md", "scalogram"),
    ],
)
def test_the_examples_run(page, made, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "argv", ["example"])
    monkeypatch.setattr(os, "environ", os.environ.copy())  # LightningCLI leaves its seed there.
    Path("config.yaml").write_text("".join(blocks(page, "yaml")))
    names = {}
    exec("\n".join(blocks(page, "python")), names)
    assert made in names


@pytest.mark.parametrize("page", ["docs/training/README.md", "docs/featurizers/README.md"])
def test_the_example_recipes_are_valid(page, tmp_path):
    (tmp_path / "recipe.yaml").write_text(blocks(page, "yaml")[0])
    assert load_recipe(tmp_path / "recipe.yaml").learners()


def commands(page):
    """The words of each `mejaj` command in a page's plain code blocks, apart from synopses."""
    lines = [
        line
        for block in re.findall(r"^```(\w*)\n(.*?)^```", page.read_text("utf-8"), re.S | re.M)
        if not block[0]
        for line in block[1].splitlines()
    ]
    return [shlex.split(line, comments=True)[1:] for line in lines if re.match(r"mejaj (?!.*\[(--|key|[A-Z]))", line)]


@pytest.mark.parametrize("page", ["README.md", "docs/finetuning.md"])
def test_a_newcomers_commands_run_as_they_are_typed(page, cli, spoken, tmp_path):
    if not isinstance(try_to_load_from_cache("openai/whisper-small", "model.safetensors"), str):
        pytest.skip("whisper-small is not downloaded")
    shutil.copytree(spoken, "clips")
    shutil.copytree(spoken / "sad", "anna", ignore=shutil.ignore_patterns("s[2-6]_*"))
    for name in ("new.mp3", "call.mp3"):
        soundfile.write(name, *soundfile.read(spoken / "sad/s4_1.wav"))
    typed = [words for words in commands(ROOT / page) if words[0] != "serve"]
    assert len(typed) > 3
    for words in typed:
        status, _, messages = cli(*words, *["--dry-run"] * (words[0] == "push"))
        assert status == 0, (words, messages)


def test_the_cross_corpus_guide_runs_as_it_is_written(cli):
    page = "docs/training/cross-corpus.md"
    exec("\n".join(blocks(page, "python")), {})
    Path("study.yaml").write_text(blocks(page, "yaml")[0])
    outputs = ""
    for words in commands(ROOT / page):
        status, output, messages = cli(*words)
        assert status == 0, (words, messages)
        outputs += output
    for told in ("Classes: 5", "corpus left out", "language left out", "final chose", "Before and after fine-tuning"):
        assert told in outputs


def test_every_command_in_the_docs_has_real_options_and_keys():
    known = typer.main.get_command(app).commands
    for name, *words in (words for page in PAGES for words in commands(page)):
        assert {word for word in words if word.startswith("--")} <= {
            o for item in known[name].params for o in item.opts
        }
        if name == "train" and re.fullmatch(r"[a-z][\w-]+", words[0]):
            load_recipe(words[0], parse_overrides(word for word in words if re.match(r"[\w.-]+=", word)))


def anchors(page):
    headings = re.findall(r"^#+ (.+)", page.read_text(encoding="utf-8"), re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_links_lead_somewhere():
    for page in PAGES:
        for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)", page.read_text(encoding="utf-8")):
            target = page.parent / path if path else page
            assert target.exists(), f"{page} links to {path}"
            assert not anchor or anchor in anchors(target), f"{page} links to {path}#{anchor}"


def test_the_generated_tables_match_the_result_files(monkeypatch):
    monkeypatch.syspath_prepend(ROOT)
    from benchmarks.tables import pages

    fresh = pages()
    assert set(fresh) == set(PAGES)
    for page, text in fresh.items():
        assert page.read_text(encoding="utf-8") == text, f"{page} is out of date: python -m benchmarks.tables"
