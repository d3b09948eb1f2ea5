"""The page of `mejaj serve`."""

from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import gradio
from starlette.middleware import Middleware
from starlette.middleware.trustedhost import TrustedHostMiddleware

from mejaj.cli.playback import playback
from mejaj.core.errors import AudioError
from mejaj.core.escaping import terminal_text
from mejaj.evaluation.reports.pages import render
from mejaj.evaluation.reports.timeline import timeline_lanes
from mejaj.zoo.predictor import Predictor

_HOST = "127.0.0.1"
_LARGEST_UPLOAD = "4gb"
_STYLE = ".app { max-width: 62rem !important; padding: 1rem !important } .html-container { padding: 0 !important }"


def _result(model: Predictor, path: str | None, channels: bool) -> str:
    """The scores, votes, items, player and timeline of an upload, or what is wrong with it, as escaped HTML."""
    if path is None:
        return ""
    upload, sound = Path(path), None
    results = [
        replace(result, error=result.error and result.error.replace(path, upload.name))
        for result in model.stream(upload, channels=channels)
    ]
    with suppress(AudioError):  # The results say why, unless it is a text for a model that reads.
        sound = playback(upload)
    stretches = [replace(stretch, input=upload.name) for result in results for stretch in result.stretches]
    lanes = timeline_lanes(stretches, model.task, sound.seconds) if sound else []
    heard = "speech" if model.listening.sound == "speech" else "sound"
    return render(
        "serve/prediction.html.jinja", results=results, task=model.task, sound=sound, lanes=lanes, heard=heard
    )


def _page(model: Predictor, name: str) -> gradio.Blocks:
    with gradio.Blocks(title="mejaj", analytics_enabled=False) as page:
        gradio.HTML(render("serve/heading.html.jinja", name=terminal_text(name), task=model.task), padding=False)
        with gradio.Row(equal_height=True):
            # Gradio's own player and its check of file types are left out, since our decoder reads far more.
            file = gradio.File(label="File", height=130, min_width=280)
            microphone = gradio.Audio(sources=["microphone"], type="filepath", label="Microphone", min_width=280)
        channels = gradio.Checkbox(label="Score each channel on its own", container=False)
        result = gradio.HTML(elem_id="result", padding=False, min_height=60, js_on_load=render("serve/player.js.jinja"))
        microphone.stop_recording(lambda path: (path, None), microphone, [file, microphone], api_name="record")
        gradio.on(
            [file.change, channels.change],
            lambda path, apart: _result(model, path, apart),
            [file, channels],
            result,
            api_name="score",
            trigger_mode="always_last",
        )
    return page


def launch(model: Predictor, name: str, port: int | None) -> tuple[gradio.Blocks, str]:
    """Start serving, and return the page and its address."""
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
        css=_STYLE,
        footer_links=[],
        prevent_thread_lock=True,
        quiet=True,
    )
    return page, address
