"""`mejaj suggest`"""

from pathlib import Path
from typing import Annotated

import typer

import mejaj
from mejaj.cli.app import MODEL_HELP, Settings, app, settings


@app.command()
def suggest(
    model: Annotated[str, typer.Argument(help=MODEL_HELP)],
    folder: Annotated[str, typer.Argument(help="Unlabelled clips: a folder of any layout, or a table.")],
    words: Settings = None,
    out: Annotated[Path, typer.Option("--out", metavar="FILE", help="A new .csv file.")] = Path("to_label.csv"),
) -> None:
    """Write a table of the clips most worth labelling for fine-tuning. Add count=N for more or fewer than 40."""
    mejaj.suggest(model, folder, out, **settings(words))
