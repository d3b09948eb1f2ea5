"""Results on standard output."""

import csv
import json
import sys
from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Any

from rich.cells import cell_len

from mejaj.core.console import progress, say
from mejaj.core.escaping import csv_text, terminal_text
from mejaj.core.task import Task

if TYPE_CHECKING:
    from mejaj.training.run import Run
    from mejaj.zoo.predictions import Prediction


def _cells(row: Iterable[str]) -> list[str]:
    return [terminal_text(text).replace("\n", " ") for text in row]


def _print_row(cells: Sequence[str], widths: Sequence[int]) -> None:
    print("  ".join(text + " " * (width - cell_len(text)) for text, width in zip(cells, widths, strict=True)).rstrip())


def print_table(rows: Sequence[Sequence[str]]) -> None:
    """Aligned columns that are never cut or wrapped, so that other programs can read them too."""
    cells = list(map(_cells, rows))
    widths = [max(map(cell_len, column)) for column in zip(*cells, strict=True)]
    for row in cells:
        _print_row(row, widths)


def _print_left_out(metrics: dict[str, Any], column: str, mean: dict[str, float], baseline: dict[str, Any]) -> None:
    from mejaj.evaluation.reports.pages import NAMES, show

    name = next(iter(mean))
    rows = [[f"{column} left out", "clips", NAMES[name], "95% interval", "baseline"]]
    for value, own in metrics["per_column"][column].items():
        interval = " to ".join(show(end, name) for end in own["intervals"][name]) if own.get("intervals") else "-"
        rows.append([value, str(own["clips"]), show(own[name], name), interval, show(baseline[value][name], name)])
    print()
    print_table([*rows, ["mean", "", show(mean[name], name), "", ""]])


def _print_scores(metrics: dict[str, Any]) -> None:
    from mejaj.evaluation.reports.pages import NAMES, TITLES, show

    rows = [["", "score", "95% interval", "baseline"]]
    for name, value in metrics["scores"].items():
        interval = " to ".join(show(end, name) for end in metrics["intervals"][name])
        rows.append([NAMES[name], show(value, name), interval, show(metrics["baseline"][name], name)])
    if (rater := metrics.get("agreement") or {}).keys() >= metrics["scores"].keys():
        cells = ["one rater", *(show(rater[name], name) for name in metrics["scores"])]
        rows = [[*row, cell] for row, cell in zip(rows, cells, strict=True)]
    print_table(rows)
    if metrics.get("left_out"):
        _print_left_out(metrics, **metrics["left_out"])
    for title, found in ((title, metrics[key]) for key, title in TITLES.items() if key in metrics):
        name = next(iter(found["before"]))
        before, after = (show(found[side][name], name) for side in ("before", "after"))
        print(f"{title}, {len(found['labels'])} labels: {NAMES[name]} {before} before, {after} after")


def print_run(run: "Run") -> None:
    """The headline scores, if there are any, each beside its interval and its baseline. Only the first rank prints."""
    from mejaj.core.search import in_words
    from mejaj.training.runtime.devices import Devices

    if Devices.find(None).rank:
        return
    metrics = run.metrics
    print(f"Protocol: {metrics['protocol']}" + (f"; {metrics['clips']} clips" if metrics["scores"] else ""))
    if metrics["scores"]:
        _print_scores(metrics)
    if "search" in metrics:
        print_table(
            [[f"{stage} chose", in_words(own["settings"])] for stage, own in metrics["search"]["chosen"].items()]
        )
    if run.path:
        print(f"Report: {run.path / 'report.html'}")


def _fields(prediction: "Prediction") -> dict[str, Any]:
    """What stands before the scores, without the fields that do not apply."""
    fields = {name: getattr(prediction, name) for name in ("input", "channel", "speaker", "start", "end", "label")}
    return {name: value for name, value in fields.items() if value is not None}


def _field_cells(prediction: "Prediction") -> list[str]:
    return [f"{value:.2f}" if isinstance(value, float) else str(value) for value in _fields(prediction).values()]


def _duration(prediction: "Prediction") -> dict[str, float]:
    """What stands after the scores: the seconds that a whole recording's result rests on."""
    return {"seconds": prediction.seconds} if prediction.seconds and prediction.stretches else {}


def _items(prediction: "Prediction") -> dict[str, float]:
    return {f"{trait}/{item}": value for trait, items in prediction.items.items() for item, value in items.items()}


def json_object(prediction: "Prediction") -> dict[str, Any]:
    """A result as `--format json` and the API give it."""
    result = {"error": prediction.error} if prediction.error else {"scores": prediction.scores} | _duration(prediction)
    return _fields(prediction) | result | ({"items": prediction.items} if prediction.items else {})


def _print_json(predictions: Iterable["Prediction"], task: Task) -> None:
    for prediction in predictions:
        print(json.dumps(json_object(prediction)))


def _print_csv(predictions: Iterable["Prediction"], task: Task) -> None:
    writer = csv.writer(sys.stdout, lineterminator="\n")
    names = task.labels if task.kind == "regression" else [f"p_{label}" for label in task.labels]
    header: list[str] = []
    for prediction in (prediction for prediction in predictions if not prediction.error):
        fields, items = _fields(prediction), _items(prediction) | _duration(prediction)
        if not header:
            writer.writerow(map(csv_text, header := [*fields, *names, *items]))
        numbers = (f"{value:.7g}" for value in (*prediction.scores.values(), *items.values()))
        writer.writerow([*(csv_text(terminal_text(str(value))) for value in fields.values()), *numbers])
    if not header:
        writer.writerow(map(csv_text, ["input", *["label"] * (task.kind == "classes"), *names]))


def _print_aligned(predictions: Iterable["Prediction"], task: Task) -> None:
    """The scores, and below them the items, which would be too many for columns."""
    scores: list[list[str]] = []
    items: list[list[str]] = []
    with progress("Scoring", None) as advance:
        for prediction in (prediction for prediction in predictions if not prediction.error):
            fields, cells = _fields(prediction), _field_cells(prediction)
            scores += [] if scores else [[*fields, *task.labels, *_duration(prediction)]]
            scores.append([*cells, *(f"{value:.3f}" for value in prediction.scores.values())])
            scores[-1] += [f"{value:.1f}" for value in _duration(prediction).values()]
            for item, value in _items(prediction).items():
                items += [] if items else [[*fields, "item", "score"]]
                items.append([*cells, item, f"{value:.3f}"])
            advance()
    print_table(scores)
    if items:
        print()
        print_table(items)


def _print_growing(predictions: Iterable["Prediction"], task: Task) -> None:
    """A table whose rows cannot wait for each other, so its columns are as wide as they are likely to get."""
    widths: list[int] = []
    for prediction in (prediction for prediction in predictions if not prediction.error):
        fields, numbers = _fields(prediction), [*prediction.scores.items(), *_items(prediction).items()]
        if not widths:
            header = _cells([*fields, *(name for name, _ in numbers)])
            widths = [max(cell_len(name), len("1000.00")) for name in header]
            if "label" in fields:
                widths[len(fields) - 1] = max(map(cell_len, ["label", *task.labels]))
            _print_row(header, widths)
        _print_row(_cells([*_field_cells(prediction), *(f"{value:.3f}" for _, value in numbers)]), widths)


def print_predictions(predictions: Iterable["Prediction"], task: Task, form: str, *, live: bool = False) -> int:
    """Print each prediction, at once if it is `live`, and each error on standard error.

    Returns the number of inputs that failed.
    """
    errors = []

    def reported() -> Iterator["Prediction"]:
        for prediction in predictions:
            if prediction.error:
                errors.append(prediction.failed)
                say(prediction.error)
            yield prediction
            if live:
                sys.stdout.flush()

    printers = {"table": _print_growing if live else _print_aligned, "csv": _print_csv, "json": _print_json}
    printers[form](reported(), task)
    return sum(errors)
