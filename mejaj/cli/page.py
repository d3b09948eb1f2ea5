"""The page of `mejaj serve`."""

from dataclasses import replace
from pathlib import Path

import gradio
from starlette.middleware import Middleware
from starlette.middleware.trustedhost import TrustedHostMiddleware

from mejaj.core.escaping import terminal_text
from mejaj.evaluation.reports.pages import render
from mejaj.evaluation.reports.timeline import timeline_picture
from mejaj.zoo.predictor import Predictor

_HOST = "127.0.0.1"
_LARGEST_UPLOAD = "4gb"


def _result(model: Predictor, path: str | None, channels: bool) -> str:
    """The scores, votes, items and timeline of an upload, or what is wrong with it, as escaped HTML."""
    if path is None:
        return ""
    whole = next(model.stream(Path(path)))
    timeline = [] if whole.error else list(model.stream_timeline(Path(path), channels=channels))
    name = Path(path).name
    errors = [terminal_text(item.error.replace(path, name)) for item in (whole, *timeline) if item.error]
    picture = None if errors else timeline_picture([replace(item, input=name) for item in timeline], model.task)
    return render("prediction.html.jinja", whole=whole, task=model.task, errors=errors, picture=picture)


def _page(model: Predictor, name: str) -> gradio.Blocks:
    with gradio.Blocks(title="mejaj", analytics_enabled=False) as page:
        gradio.HTML(render("heading.html.jinja", name=terminal_text(name), task=model.task), padding=False)
        # Audio's type is "filepath" so that our decoder reads it, and the scores are those of `mejaj predict`.
        audio = gradio.Audio(sources=["upload", "microphone"], type="filepath", label="Recording", buttons=["download"])
        channels = gradio.Checkbox(label="A timeline for each channel", container=False)
        result = gradio.HTML(elem_id="result", padding=False, min_height=60)
        gradio.on(
            [audio.change, channels.change],
            lambda path, apart: _result(model, path, apart),
            [audio, channels],
            result,
            api_name="score",
            trigger_mode="always_last",
        )
    return page


def launch(model: Predictor, name: str, port: int | None) -> tuple[gradio.Blocks, str]:
    """Start serving, and return the page and its address. What the environment could open up is set here."""
    page = _page(model, name)
    _, address, _ = page.launch(
        server_name=_HOST,
        server_port=port,
        share=False,
        ssr_mode=False,
        mcp_server=False,
        enable_monitoring=False,
        max_file_size=_LARGEST_UPLOAD,
        # Another site cannot reach the page by pointing a name of its own at the loopback address.
        app_kwargs={"middleware": [Middleware(TrustedHostMiddleware, allowed_hosts=[_HOST, "localhost"])]},
        theme=gradio.themes.Base(font=["system-ui", "sans-serif"], font_mono=["monospace"]),
        css=".gradio-container .app { max-width: 62rem !important }",
        footer_links=[],
        prevent_thread_lock=True,
        quiet=True,
    )
    return page, address
