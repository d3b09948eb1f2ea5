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
    host: Annotated[
        str, typer.Option(help="The address to listen on. One that other computers reach needs a token.")
    ] = "127.0.0.1",
    token: Annotated[
        str | None, typer.Option(envvar="MEJAJ_TOKEN", help="A secret that the API and the page then ask for.")
    ] = None,
    max_upload: Annotated[int, typer.Option(min=1, metavar="MB", help="The API's largest upload.")] = 500,
    queue: Annotated[int, typer.Option(min=1, metavar="N", help="The most requests that the API holds at once.")] = 64,
) -> None:
    """Serve a page and a JSON API that score recordings and live audio, by default to this computer only."""
    if missing := [name for name in ("gradio", "websockets") if importlib.util.find_spec(name) is None]:
        raise MejajError(f"Serving needs {missing[0]}. In mejaj's folder, run: pip install '.[serve]'")
    from mejaj.cli.serving.guard import check_access

    check_access(host, token)
    loaded = mejaj.load(model_or_default(model))
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    # Settings meant for other Gradio apps could open files to the page, or the page to other sites.
    for variable in [name for name in os.environ if name.startswith(("GRADIO_", "SPACE_"))]:
        del os.environ[variable]
    # Left to itself, Gradio keeps uploads for good, in a folder that every user can read, and results in the browser.
    with tempfile.TemporaryDirectory(prefix="mejaj-") as uploads:
        os.environ |= {"GRADIO_TEMP_DIR": uploads, "GRADIO_ANALYTICS_ENABLED": "False", "GRADIO_RUN_HISTORY": "False"}
        from mejaj.cli.serving.server import run
        from mejaj.cli.serving.uploads import Queue

        run(loaded, model or "emotion", host, port, token, Queue(queue, max_upload))
