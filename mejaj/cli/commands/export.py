"""`mejaj export`"""

import json
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

import mejaj
from mejaj.cli.app import MODEL_HELP, app
from mejaj.core.escaping import terminal_text
from mejaj.core.files import refuse_existing


class Precision(StrEnum):
    int8 = "int8"
    float32 = "float32"


@app.command()
def export(
    model: Annotated[str, typer.Argument(help=MODEL_HELP)],
    out: Annotated[Path, typer.Option("--out", metavar="FILE", help="A new .onnx file.")],
    precision: Annotated[
        Precision, typer.Option("--precision", help="Of a pretrained encoder's linear layers.")
    ] = Precision.int8,
) -> None:
    """Write a model as one ONNX file, which runs without mejaj and PyTorch."""
    refuse_existing(out, folder=False)
    loaded = mejaj.load(model, device="cpu")
    size = loaded.export(out, precision=precision.value).stat().st_size
    labels = json.dumps(loaded.labels, ensure_ascii=False)
    print(terminal_text(f"Wrote {out} ({size / 1e6:.1f} MB)\nsample_rate: {loaded.sample_rate}\nlabels: {labels}"))
