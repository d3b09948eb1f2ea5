"""`mejaj push`"""

from typing import Annotated

import typer

import mejaj
from mejaj.cli.app import MODEL_HELP, app
from mejaj.core.errors import MejajError
from mejaj.core.escaping import terminal_text


@app.command()
def push(
    model: Annotated[str, typer.Argument(help=MODEL_HELP)],
    repo_id: Annotated[str, typer.Argument(help="ORG/NAME on the Hugging Face Hub.")],
    public: Annotated[bool, typer.Option("--public", help="Let anyone download it.")] = False,
    onnx: Annotated[bool, typer.Option("--onnx", help="Add model.onnx, which runs without mejaj.")] = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Show what would be sent, and send nothing.")] = False,
    license: Annotated[
        str | None, typer.Option("--license", metavar="ID", help="Such as cc-by-4.0; by default the data's.")
    ] = None,
    languages: Annotated[
        list[str] | None, typer.Option("--language", metavar="CODE", help="Such as bn. Repeat it for several.")
    ] = None,
    checkpoints: Annotated[
        list[str] | None,
        typer.Option("--checkpoint", metavar="FOLDER=ORG/NAME", help="The Hub id of a local pretrained encoder."),
    ] = None,
) -> None:
    """Publish a model on the Hugging Face Hub, privately by default."""
    pairs = [word.rpartition("=") for word in checkpoints or ()]
    if not all(folder for folder, _, _ in pairs):
        raise MejajError("--checkpoint takes FOLDER=ORG/NAME: a local encoder, and the Hub id of the same weights.")
    upload = mejaj.load(model, device="cpu").push_to_hub(
        repo_id,
        private=not public,
        license=license,
        language=languages or (),
        checkpoints={folder: name for folder, _, name in pairs},
        onnx=onnx,
        dry_run=dry_run,
    )
    visibility = "private" if upload.private else "public"
    if dry_run:
        print(f"These files would go to {repo_id} ({visibility}). Nothing was sent.")
    else:
        print(f"Pushed to {upload.url} ({visibility}) as revision {upload.commit}")
    for name, content in upload.files.items():
        print(f"  {name:<18} {len(content):>13,} bytes")
    if dry_run:
        for name in ("config.json", "README.md"):
            print(terminal_text(f"\n==> {name} <==\n{upload.files[name].decode()}"), end="")
