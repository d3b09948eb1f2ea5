"""The JSON API, with its health check and its OpenAPI page."""

import asyncio
import json
from importlib.metadata import version
from typing import Annotated, Any

from fastapi import FastAPI, Query, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import HTMLResponse, Response
from pydantic import BaseModel, Field, ValidationError
from starlette.exceptions import HTTPException

from mejaj.cli.output import json_object
from mejaj.cli.serving.batching import Batcher
from mejaj.cli.serving.guard import HEALTH
from mejaj.cli.serving.uploads import Queue
from mejaj.core.errors import MejajError
from mejaj.datamodules.files.audio.decoding import LONGEST_CLIP
from mejaj.evaluation.reports.pages import render
from mejaj.zoo.predictions import summed_up

# A small file can hold days of compressed silence.
_LONGEST_HOURS = 12


class Options(BaseModel, extra="forbid"):
    """As those of `mejaj predict`."""

    timeline: bool = Field(False, description="One result for each stretch of speech between pauses.")
    channels: bool = Field(False, description="Score each channel or track on its own.")
    window: float | None = Field(
        None, ge=1, le=LONGEST_CLIP, description="A timeline's longest stretch, in seconds. It implies timeline."
    )


class Result(BaseModel):
    """An object as 'mejaj predict --format json' prints it. Fields that do not apply are left out."""

    input: str = Field(description="The file's name in the form, or 'upload'.")
    channel: int | None = Field(None, description="Counted from 0, with channels=true.")
    start: float | None = Field(None, description="Where a timeline's stretch begins, in seconds.")
    end: float | None = Field(None, description="Where it ends.")
    label: str | None = Field(None, description="The likeliest class, for a model of classes.")
    scores: dict[str, float] | None = Field(None, description="Each label's probability, or each target's value.")
    seconds: float | None = Field(None, description="How much audio a whole recording's scores rest on.")
    items: dict[str, dict[str, float]] | None = Field(None, description="The questionnaire items behind each trait.")
    error: str | None = Field(None, description="Why a channel has no scores, when another one has.")


class Refusal(BaseModel):
    """Why a request has no result."""

    error: str = Field(description="The cause, and what to do about it.")


def _json(content: object, status: int = 200, headers: Any = None) -> Response:
    return Response(json.dumps(content), status, headers, "application/json")


async def _refused(_: Request, error: Exception) -> Response:
    if isinstance(error, HTTPException):
        return _json({"error": error.detail}, error.status_code, error.headers)
    if isinstance(error, RequestValidationError | ValidationError):
        faults = " ".join(f"{fault['loc'][-1]}: {fault['msg']}." for fault in error.errors())
        return _json({"error": f"{faults} The options are {', '.join(Options.model_fields)}."}, 422)
    return _json({"error": str(error)}, 422)


def _description(queue: Queue) -> dict[str, Any]:
    """What OpenAPI cannot read from the signature of `predict`, which receives its body itself."""
    causes = {
        400: "The form is malformed, or has no file or several.",
        401: "The server has a token, and the request lacks it.",
        408: "The upload stalled.",
        413: f"The upload is over {queue.megabytes} MB.",
        422: f"It is not audio, has no speech or lasts over {_LONGEST_HOURS} hours, or an option is wrong.",
        503: "The queue is full. Retry-After says when to try again.",
    }
    file = {"type": "string", "format": "binary"}
    form = {"type": "object", "properties": {"file": file}, "required": ["file"]}
    bodies = {"multipart/form-data": {"schema": form}, "application/octet-stream": {"schema": file}}
    return {
        "response_model": list[Result],
        "response_description": "A list of results.",
        "responses": {status: {"model": Refusal, "description": cause} for status, cause in causes.items()},
        "openapi_extra": {"requestBody": {"required": True, "content": bodies}},
    }


def api(batcher: Batcher, queue: Queue, name: str, has_token: bool) -> FastAPI:
    """The routes that programs use. FastAPI's own pages are left out, since they load scripts from other hosts."""
    model = batcher.model
    about = f"The model {name} scores: {', '.join(model.labels)}."
    app = FastAPI(title="mejaj", version=version("mejaj"), description=about, docs_url=None, redoc_url=None)
    for kind in (HTTPException, RequestValidationError, ValidationError, MejajError):
        app.add_exception_handler(kind, _refused)

    @app.post("/v1/predict", **_description(queue))
    async def predict(request: Request, options: Annotated[Options, Query()]) -> Response:
        """Score one recording: any audio or video file, as the request's body or as the file of a form."""
        async with queue.received(request) as upload:
            options = Options.model_validate(options.model_dump() | upload.fields)
            timeline = options.timeline or options.window is not None
            listener = model.listener(
                timeline=timeline, window=options.window, channels=options.channels, longest=3600 * _LONGEST_HOURS
            )
            stretches = await asyncio.wrap_future(batcher.submit(listener, upload.name, upload.content))
        if stretches[-1].failed:
            return _json(json_object(stretches[-1]), 422)
        results = (
            (stretch for stretch in stretches if not stretch.error) if timeline else summed_up(stretches, model.task)
        )
        return _json([json_object(result) for result in results])

    @app.get(HEALTH, response_description='{"status": "ok"}')
    async def health() -> dict[str, str]:
        """Whether the server is up, with its model loaded. It needs no token."""
        return {"status": "ok"}

    @app.get("/docs", include_in_schema=False)
    async def docs() -> HTMLResponse:
        return HTMLResponse(render("serve/openapi.html.jinja", title="mejaj's API", api=app.openapi()))

    if has_token:
        schema = app.openapi()
        schema["components"]["securitySchemes"] = {"token": {"type": "http", "scheme": "bearer"}}
        schema["paths"]["/v1/predict"]["post"]["security"] = [{"token": []}]
    return app
