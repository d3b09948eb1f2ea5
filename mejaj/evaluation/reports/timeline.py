"""A timeline as a picture: for each recording and channel, one row of bars for each label."""

import itertools
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from mejaj.core.errors import MejajError
from mejaj.core.escaping import terminal_text
from mejaj.core.files import new_file, refuse_existing
from mejaj.core.task import Task
from mejaj.evaluation.reports.pages import render, tail

if TYPE_CHECKING:
    from mejaj.zoo.predictor import Prediction

_TEMPLATES = {".svg": "timeline.html.svg.jinja", ".html": "timeline.html.jinja"}
_TICK_SECONDS = (0.5, 1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600)
_MOST_TICKS = 6
_LONGEST_NAME = 32


def _ticks(seconds: float) -> list[tuple[float, str]]:
    """Round times with their places from 0 to 1."""
    hours = 3600 * (seconds // (3600 * _MOST_TICKS) + 1)
    step = next((step for step in _TICK_SECONDS if seconds / step <= _MOST_TICKS), hours)

    def clock(time: float) -> str:
        minutes, second = divmod(int(time), 60)
        if seconds < 60:
            return f"{time:g} s"
        return f"{minutes}:{second:02}" if seconds < 3600 else f"{minutes // 60}:{minutes % 60:02}:{second:02}"

    return [(count * step / seconds, clock(count * step)) for count in range(int(seconds / step) + 1)]


def _row(label: str, lane: Sequence["Prediction"], seconds: float, task: Task) -> dict[str, Any]:
    """A label's bars as (left, right, height) from 0 to 1, apart by whether the model chose the label there."""
    values = [prediction.scores[label] for prediction in lane]
    low, high = (min(values), max(values)) if task.kind == "regression" else (0, 1)
    bars: dict[bool, list[tuple[float, float, float]]] = {False: [], True: []}
    for prediction, value in zip(lane, values, strict=True):
        chosen = {"classes": label == prediction.label, "multilabel": value >= 0.5, "regression": True}[task.kind]
        height = (value - low) / (high - low) if high > low else 0.5
        bars[chosen].append(((prediction.start or 0) / seconds, (prediction.end or 0) / seconds, height))
    return {"label": terminal_text(label), "low": low, "high": high, "bars": bars}


def _lanes(predictions: Iterable["Prediction"], task: Task) -> list[dict[str, Any]]:
    lanes = []
    for name, own in itertools.groupby((item for item in predictions if not item.error), lambda item: item.input):
        channels = {channel: list(lane) for channel, lane in itertools.groupby(own, lambda item: item.channel)}
        seconds = max(lane[-1].end or 0 for lane in channels.values())
        for channel, lane in channels.items():
            title = tail(terminal_text(name), _LONGEST_NAME) + ("" if channel is None else f", channel {channel}")
            rows = [_row(label, lane, seconds, task) for label in task.labels]
            lanes.append(
                {"title": title, "ticks": _ticks(seconds), "rows": rows, "stretches": lane, "seconds": seconds}
            )
    return lanes


def timeline_picture(predictions: Iterable["Prediction"], task: Task, suffix: str = ".svg") -> str:
    """An SVG picture, or an HTML page that holds it. Neither needs another file or runs a script."""
    return render(
        _TEMPLATES[suffix], title="Timeline", lanes=_lanes(predictions, task), task=task, inline=suffix != ".svg"
    )


def check_plot_path(path: Path) -> None:
    """Raise unless a plot can be written there."""
    if path.suffix.lower() not in _TEMPLATES:
        raise MejajError(f"A plot's name must end in {' or '.join(_TEMPLATES)}, unlike {path}.")
    refuse_existing(path)


def plot_timeline(predictions: Iterable["Prediction"], task: Task, path: str | Path) -> None:
    """Draw what `model.timeline` gave, with `model.task`, to a new `.svg` or `.html` file."""
    check_plot_path(path := Path(path))
    with new_file(path) as partial:
        partial.write_text(timeline_picture(predictions, task, path.suffix.lower()), encoding="utf-8")
