"""`mejaj predict`"""

import itertools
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


@app.command()
def predict(
    inputs: Annotated[list[str], typer.Argument(metavar="INPUT...", help="Audio files, or folders of them.")],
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
) -> None:
    """Score the speech in recordings, as a whole or over time."""
    from mejaj.cli.output import print_predictions

    if plot:
        from mejaj.evaluation.reports.timeline import check_plot_path, plot_timeline

        check_plot_path(plot)
    loaded = mejaj.load(model_or_default(model))
    if sound:
        loaded.listening = loaded.listening.model_copy(update={"sound": sound.value})
    if adapt_to:
        loaded = mejaj.adapt(loaded, adapt_to)
    if timeline or plot or window is not None:
        predictions = loaded.stream_timeline(inputs, window=window, channels=channels, speakers=speakers)
    else:
        predictions = loaded.stream(inputs, channels=channels, speakers=speakers)
    if plot:
        predictions, drawn = itertools.tee(predictions)
    failed = print_predictions(predictions, loaded.task, form)
    if plot and (scored := [prediction for prediction in drawn if not prediction.error]):
        plot_timeline(scored, loaded.task, plot)
    if failed:
        raise MejajError(f"{failed} input(s) could not be scored; see above.")
