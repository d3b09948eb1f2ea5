"""`mejaj featurize`"""

from pathlib import Path
from typing import Annotated

import typer

import mejaj
from mejaj.cli.app import app, settings


@app.command()
def featurize(
    featurizer: Annotated[
        str, typer.Argument(metavar="FEATURIZER|MODEL", help="A featurizer such as mfcc, or a model such as emotion.")
    ],
    words: Annotated[list[str], typer.Argument(metavar="INPUT... [key=value ...]", help="Audio, and options.")],
    out: Annotated[Path, typer.Option("--out", metavar="FILE", help="A new .parquet, .csv or .npz file.")],
    timeline: Annotated[
        bool, typer.Option("--timeline", help="With a model, a row for each stretch of speech.")
    ] = False,
) -> None:
    """Write the features of recordings, or a model's embeddings of them, to a table."""
    options = [word for word in words if "=" in word and not Path(word).exists()]
    mejaj.featurize(
        featurizer, [word for word in words if word not in options], out, **{"timeline": timeline} | settings(options)
    )
