"""The page of `mejaj serve`."""

import asyncio
import shutil
import threading
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import gradio
from fastapi import FastAPI

from mejaj.cli.serving.playback import Playback, playback
from mejaj.core.errors import AudioError
from mejaj.core.escaping import terminal_text
from mejaj.evaluation.reports.pages import render
from mejaj.evaluation.reports.timeline import timeline_lanes
from mejaj.zoo.predictor import Predictor

_LARGEST_UPLOAD = "4gb"
_STYLE = """
.app { max-width: 62rem !important; padding: 1rem !important }
.html-container, .html-container a { padding: 0 !important }
"""


class _Shown:
    """The upload that each open page shows. Once none shows it, it is deleted, with the sound that was played of it."""

    def __init__(self) -> None:
        self._uploads: dict[str | None, Path] = {}
        self._sounds: dict[Path, Playback | None] = {}
        self._lock = threading.Lock()

    def show(self, session: str | None, upload: Path | None) -> Playback | None:
        with self._lock:
            before = self._uploads.pop(session, None)
            if upload:
                self._uploads[session] = upload
            if before and before not in self._uploads.values():
                before.unlink(missing_ok=True)
                if sound := self._sounds.pop(before, None):
                    shutil.rmtree(sound.path.parent, ignore_errors=True)
            if upload and upload not in self._sounds:
                with suppress(AudioError):  # The results say why, unless it is a text for a model that reads.
                    self._sounds[upload] = playback(upload)
            return self._sounds.get(upload) if upload else None


def _result(model: Predictor, upload: Path, sound: Playback | None, channels: bool) -> str:
    """The scores, votes, items, player and timeline of an upload, or what is wrong with it, as escaped HTML."""
    results = [
        replace(result, error=result.error and result.error.replace(str(upload), upload.name))
        for result in model.stream(upload, channels=channels)
    ]
    stretches = [replace(stretch, input=upload.name) for result in results for stretch in result.stretches]
    lanes = timeline_lanes(stretches, model.task, sound.seconds) if sound else []
    heard = "speech" if model.listening.sound == "speech" else "sound"
    return render(
        "serve/prediction.html.jinja", results=results, task=model.task, sound=sound, lanes=lanes, heard=heard
    )


def _page(model: Predictor, name: str) -> gradio.Blocks:
    shown = _Shown()

    def score(path: str | None, channels: bool, request: gradio.Request) -> str:
        sound = shown.show(request.session_hash, upload := Path(path) if path else None)
        return _result(model, upload, sound, channels) if upload else ""

    def leave(request: gradio.Request) -> None:
        shown.show(request.session_hash, None)

    with gradio.Blocks(title="mejaj", analytics_enabled=False) as page:
        gradio.HTML(render("serve/heading.html.jinja", name=terminal_text(name), task=model.task), padding=False)
        with gradio.Row(equal_height=True):
            # Gradio's own player and its check of file types are left out, since our decoder reads far more.
            file = gradio.File(label="File", height=130, min_width=280)
            microphone = gradio.Audio(sources=["microphone"], type="filepath", label="Microphone", min_width=280)
        if not model.listener().music:
            live = render("serve/live.html.jinja", task=model.task)
            gradio.HTML(live, elem_id="live", padding=False, js_on_load=render("serve/live.js.jinja"))
        channels = gradio.Checkbox(label="Score each channel on its own", container=False)
        result = gradio.HTML(elem_id="result", padding=False, min_height=60, js_on_load=render("serve/player.js.jinja"))
        microphone.stop_recording(lambda path: (path, None), microphone, [file, microphone], api_name="record")
        changes = [file.change, channels.change]
        gradio.on(changes, score, [file, channels], result, api_name="score", trigger_mode="always_last")
        page.unload(leave)
    return page


def mount_page(app: FastAPI, model: Predictor, name: str) -> asyncio.Event:
    """Serve the page at every path that an app does not have yet. The event ends the connections of open pages."""
    gradio.mount_gradio_app(
        app,
        _page(model, name),
        "/",
        ssr_mode=False,
        mcp_server=False,
        enable_monitoring=False,
        show_error=False,
        max_file_size=_LARGEST_UPLOAD,
        theme=gradio.themes.Base(font=["system-ui", "sans-serif"], font_mono=["monospace"]),
        css=_STYLE,
        footer_links=[],
    )
    mount: Any = app.routes[-1]
    return mount.app.stop_event
