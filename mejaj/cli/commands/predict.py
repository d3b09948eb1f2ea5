"""`mejaj predict`"""

import itertools
import sys
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

import mejaj
from mejaj.cli.app import MODEL_HELP, app
from mejaj.core.errors import MejajError


class Format(StrEnum):
    table = "table"
    csv = "csv"
    json = "json"


class Sound(StrEnum):
    speech = "speech"
    any = "any"


def model_or_default(model: str | None) -> str | Path:
    """The built-in `emotion` goes by its folder, since a local folder of that name would win over the name."""
    from mejaj.core.components.registry import builtin_models

    return builtin_models()["emotion"] if model is None else model


def _check_stream(alone: bool) -> None:
    if not alone:
        raise MejajError("The input - is one stream, heard as a mix. Give no other input, --channels or --speakers.")
    if sys.stdin is None or sys.stdin.isatty():
        raise MejajError("The input - reads audio from a pipe, as in: arecord -f S16_LE -r 16000 | mejaj predict -")


@app.command()
def predict(
    inputs: Annotated[
        list[str], typer.Argument(metavar="INPUT...", help="Audio files, folders of them, or - for a live stream.")
    ],
    model: Annotated[
        str | None, typer.Option("--model", metavar="MODEL", help=f"{MODEL_HELP} By default, emotion.")
    ] = None,
    form: Annotated[Format, typer.Option("--format", help="json prints one object a line.")] = Format.table,
    timeline: Annotated[bool, typer.Option("--timeline", help="Score each stretch of speech between pauses.")] = False,
    channels: Annotated[bool, typer.Option("--channels", help="Score each channel or track on its own.")] = False,
    speakers: Annotated[
        Path | None, typer.Option(metavar="FILE.rttm", help="Score each speaker that a diarizer found.")
    ] = None,
    sound: Annotated[
        Sound | None, typer.Option(help="Score speech only, or any sound. By default, what the model learned from.")
    ] = None,
    window: Annotated[
        float | None, typer.Option(metavar="SECONDS", help="A timeline's longest stretch. By default, the model's.")
    ] = None,
    plot: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Also draw the timeline, to a new .svg or .html file.")
    ] = None,
    adapt_to: Annotated[
        list[str] | None,
        typer.Option(metavar="PATH", help="Adapt to one speaker first, from that speaker's unlabelled recordings."),
    ] = None,
    sample_rate: Annotated[
        int | None, typer.Option(metavar="HZ", help="With -, read 16-bit mono samples that have no header.")
    ] = None,
) -> None:
    """Score the speech in recordings, as a whole or over time."""
    from mejaj.cli.output import print_predictions

    if live := "-" in inputs:
        _check_stream(len(inputs) == 1 and not channels and speakers is None)
    elif sample_rate is not None:
        raise MejajError("--sample-rate is for the input -, which is standard input. A file states its rate.")
    if plot:
        from mejaj.evaluation.reports.timeline import check_plot_path, plot_timeline

        check_plot_path(plot)
    loaded = mejaj.load(model_or_default(model))
    if sound:
        loaded.listening = loaded.listening.model_copy(update={"sound": sound.value})
    if adapt_to:
        loaded = mejaj.adapt(loaded, adapt_to)
    if live:
        from mejaj.cli.stdin import listen_to_stdin

        predictions = listen_to_stdin(loaded, sample_rate, window)
    elif timeline or plot or window is not None:
        predictions = loaded.stream_timeline(inputs, window=window, channels=channels, speakers=speakers)
    else:
        predictions = loaded.stream(inputs, channels=channels, speakers=speakers)
    if plot:
        predictions, drawn = itertools.tee(predictions)
    failed = print_predictions(predictions, loaded.task, form, live=live)
    if plot and (scored := [prediction for prediction in drawn if not prediction.error]):
        plot_timeline(scored, loaded.task, plot)
    if failed:
        raise MejajError(f"{failed} input(s) could not be scored; see above.")
