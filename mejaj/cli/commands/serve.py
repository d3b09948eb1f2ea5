"""`mejaj serve`"""

import importlib.util
import os
import signal
import tempfile
from typing import Annotated

import typer

import mejaj
from mejaj.cli.app import MODEL_HELP, app
from mejaj.cli.commands.predict import model_or_default
from mejaj.core.errors import MejajError


@app.command()
def serve(
    model: Annotated[str | None, typer.Argument(help=f"{MODEL_HELP} By default, emotion.")] = None,
    port: Annotated[
        int | None, typer.Option(min=1, max=65535, help="By default, the first free one from 7860.")
    ] = None,
) -> None:
    """Serve a page, to this computer only, that scores what you record or upload."""
    if importlib.util.find_spec("gradio") is None:
        raise MejajError("The page needs Gradio. In mejaj's folder, run: pip install '.[serve]'")
    loaded = mejaj.load(model_or_default(model))
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    # Settings meant for other Gradio apps could open files to the page, or the page to other sites.
    for variable in [name for name in os.environ if name.startswith(("GRADIO_", "SPACE_"))]:
        del os.environ[variable]
    # Left to itself, Gradio keeps uploads for good, in a folder that every user can read, and results in the browser.
    with tempfile.TemporaryDirectory(prefix="mejaj-") as uploads:
        os.environ |= {"GRADIO_TEMP_DIR": uploads, "GRADIO_ANALYTICS_ENABLED": "False", "GRADIO_RUN_HISTORY": "False"}
        from mejaj.cli.page import launch

        page, address = launch(loaded, model or "emotion", port)
        print(f"Open {address} in a browser. Ctrl+C stops the page and deletes the recordings.", flush=True)
        page.block_thread()
