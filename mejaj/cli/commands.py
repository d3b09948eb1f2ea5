"""The commands and their arguments."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

import typer

import mejaj
from mejaj.core.errors import MejajError, RecipeError
from mejaj.core.escaping import terminal_text

app = typer.Typer(
    help="Hear emotion and personality in speech. Start with: mejaj train demo",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)

_DATA_HELP = "Class folders, a table, hf:ORG/NAME, or a known corpus such as ravdess:PATH. Repeat it to merge."
Data = Annotated[list[str], typer.Option("--data", metavar="DATA", help=_DATA_HELP)]
Out = Annotated[Path | None, typer.Option("--out", metavar="RUN", help="A new folder for the results.")]
Settings = Annotated[list[str] | None, typer.Argument(metavar="[key=value ...]", help="Such as speaker=folder.")]


class Format(StrEnum):
    table = "table"
    csv = "csv"
    json = "json"


def _settings(words: list[str] | None) -> dict[str, Any]:
    from mejaj.core.recipes import parse_overrides

    settings = parse_overrides(words or [])
    if clash := sorted({"data", "out", "recipe", "model", "inputs"} & set(settings)):
        raise RecipeError(f"{clash[0]}= is not a setting. `mejaj COMMAND --help` shows how to give it.")
    return settings


@app.command()
def train(
    words: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="[RECIPE] [key=value ...]", help="A name or YAML file (default: speech), then its keys."
        ),
    ] = None,
    data: Annotated[list[str] | None, typer.Option("--data", metavar="DATA", help=_DATA_HELP)] = None,
    out: Out = None,
) -> None:
    """Cross-validate a recipe, then save a model and a report."""
    words = list(words or [])
    recipe = words.pop(0) if words and ("=" not in words[0] or Path(words[0]).is_file()) else "speech"
    run = mejaj.train(recipe, data or None, out, **_settings(words))
    from mejaj.cli.output import print_run

    print_run(run)


@app.command()
def evaluate(
    model: Annotated[str, typer.Argument(help="A run or model folder.")],
    data: Data,
    words: Settings = None,
    out: Out = None,
) -> None:
    """Score a trained model on other data."""
    run = mejaj.evaluate(model, data, out, **_settings(words))
    from mejaj.cli.output import print_run

    print_run(run)


@app.command()
def predict(
    inputs: Annotated[list[str], typer.Argument(metavar="INPUT...", help="Audio files, or folders of them.")],
    model: Annotated[str | None, typer.Option("--model", metavar="MODEL", help="A run or model folder.")] = None,
    form: Annotated[Format, typer.Option("--format", help="json prints one object a line.")] = Format.table,
) -> None:
    """Score recordings with a trained model."""
    if model is None:
        raise MejajError("Name a model with --model RUN. `mejaj train` makes one.")
    from mejaj.cli.output import print_predictions

    loaded = mejaj.load(model)
    if failed := print_predictions(loaded.stream(inputs), loaded.task, form):
        raise MejajError(f"{failed} input(s) could not be scored; see above.")


@app.command()
def featurize(
    featurizer: Annotated[str, typer.Argument(help="A name from `mejaj list`, such as mfcc.")],
    words: Annotated[list[str], typer.Argument(metavar="INPUT... [key=value ...]", help="Audio, and options.")],
    out: Annotated[Path, typer.Option("--out", metavar="FILE", help="A new .parquet, .csv or .npz file.")],
) -> None:
    """Write the features of recordings to a table."""
    options = [word for word in words if "=" in word and not Path(word).exists()]
    mejaj.featurize(featurizer, [word for word in words if word not in options], out, **_settings(options))


@app.command()
def check(data: Data, words: Settings = None) -> None:
    """Describe data and find its faults, without training."""
    found = mejaj.check(data, **_settings(words))
    print(terminal_text(str(found)))
    if found.unreadable:
        raise MejajError(
            f"{len(found.unreadable)} file(s) cannot be used. Mend them, or train with skip_unreadable=true."
        )


@app.command("list")
def list_names(name: Annotated[str | None, typer.Argument(help="Show this one in full.")] = None) -> None:
    """List the recipes, corpora, featurizers, transforms and networks."""
    from mejaj.cli.listing import describe, overview

    print(overview() if name is None else describe(name))
