"""A timeline as a picture: for each recording, channel or speaker, one row of bars for each label."""

import itertools
from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from mejaj.core.errors import MejajError
from mejaj.core.escaping import terminal_text
from mejaj.core.files import new_file, refuse_existing
from mejaj.core.task import Task
from mejaj.evaluation.reports.pages import render, tail

if TYPE_CHECKING:
    from mejaj.zoo.predictions import Prediction

_TEMPLATES = {".svg": "timeline.html.svg.jinja", ".html": "timeline.html.jinja"}
_TICK_SECONDS = (0.5, 1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600)
_MOST_TICKS = 6
_LONGEST_NAME = 28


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


def timeline_lanes(predictions: Iterable["Prediction"], task: Task, length: float = 0) -> list[dict[str, Any]]:
    """What the picture's template draws. Each lane spans at least `length` seconds."""
    lanes = []
    for name, own in itertools.groupby((item for item in predictions if not item.error), lambda item: item.input):
        voices = defaultdict(list)
        for stretch in own:
            voice = stretch.speaker or ("" if stretch.channel is None else f"channel {stretch.channel}")
            voices[voice].append(stretch)
        seconds = max(length, *(lane[-1].end or 0 for lane in voices.values()))
        for voice, lane in voices.items():
            title = terminal_text(tail(name, _LONGEST_NAME) + (voice and f", {voice}"))
            rows = [_row(label, lane, seconds, task) for label in task.labels]
            lanes.append(
                {"title": title, "ticks": _ticks(seconds), "rows": rows, "stretches": lane, "seconds": seconds}
            )
    return lanes


def check_plot_path(path: Path) -> None:
    """Raise unless a plot can be written there."""
    if path.suffix.lower() not in _TEMPLATES:
        raise MejajError(f"A plot's name must end in {' or '.join(_TEMPLATES)}, unlike {path}.")
    refuse_existing(path, folder=False)


def plot_timeline(predictions: Iterable["Prediction"], task: Task, path: str | Path) -> None:
    """Draw what `model.timeline` gave, with `model.task`, to a new `.svg` or `.html` file.

    Args:
        predictions: What `model.timeline` gave.
        task: The model's `task`.
        path: The new file.

    Raises:
        MejajError: The file exists, or has another suffix.
    """
    check_plot_path(path := Path(path))
    suffix, lanes = path.suffix.lower(), timeline_lanes(predictions, task)
    picture = render(_TEMPLATES[suffix], title="Timeline", lanes=lanes, task=task, inline=suffix == ".html")
    with new_file(path) as partial:
        partial.write_text(picture, encoding="utf-8")
