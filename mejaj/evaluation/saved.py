"""Run folders read back, and cut down to the clips and labels that they share."""

import json
import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from mejaj.core.errors import DataError, some
from mejaj.core.escaping import csv_text
from mejaj.core.files import absolute
from mejaj.core.task import TaskKind, canonical
from mejaj.evaluation.scores.metrics import statistics


@dataclass(frozen=True)
class SavedRun:
    """A run's `metrics.json`, and its `predictions.csv` as text."""

    name: str
    metrics: dict[str, Any]
    rows: pd.DataFrame

    @property
    def kind(self) -> TaskKind:
        return self.metrics["task"]

    def column(self, name: str) -> pd.Series:
        """A column by the name that it had before it was made safe for spreadsheets."""
        if csv_text(name) not in self.rows:
            raise DataError(f"The predictions.csv of {self.name} has no column '{name}'. Restore it, or train again.")
        return self.rows[csv_text(name)]

    def values(self, labels: Sequence[str]) -> tuple[np.ndarray, np.ndarray]:
        """The truth and the predictions as scores, for some canonical labels."""
        if self.kind == "classes":
            truth, guess = (pd.Index(labels).get_indexer(self.classes(name)) for name in ("label", "prediction"))
            return truth, np.eye(len(labels))[guess]
        own = {canonical(label): label for label in self.metrics["labels"]}
        sides = [[self.column(own[label] + end) for label in labels] for end in ("", "_prediction")]
        truth, guess = (np.stack([pd.to_numeric(part, errors="coerce") for part in side], axis=1) for side in sides)
        if not np.isfinite([truth, guess]).all():
            raise DataError(f"The predictions.csv of {self.name} has cells that are no numbers. Restore it.")
        return truth.astype(float), guess.astype(float)

    def classes(self, column: str) -> pd.Series:
        """A column of classes in their canonical form."""
        return self.column(column).map({name: canonical(name) for name in self.column(column).unique()})


def _names(folders: Sequence[Path]) -> list[str]:
    """The fewest last parts of the paths that tell them apart."""
    if twice := [folder for folder in folders if folders.count(folder) > 1]:
        raise DataError(f"{twice[0]} is given twice. Give each run once.")
    depths = range(1, max(len(folder.parts) for folder in folders) + 1)
    names = (["/".join(folder.parts[-depth:]) for folder in folders] for depth in depths)
    return next(own for own in names if len(set(own)) == len(own))


def _read(folder: Path, name: str) -> SavedRun:
    for file in ("metrics.json", "predictions.csv"):
        if not (folder / file).is_file():
            problem = f"has no {file}" if folder.exists() else "does not exist"
            raise DataError(f"{folder} {problem}. Give the folders of finished runs that scored held-out clips.")
    try:
        metrics = json.loads((folder / "metrics.json").read_bytes())
        rows = pd.read_csv(folder / "predictions.csv", dtype=str, keep_default_na=False)
        lacking = {"task", "labels", "protocol", "resampled", "id", "fold", "speaker"} - {*metrics, *rows}
    except (ValueError, TypeError) as error:
        raise DataError(f"The results in {folder} cannot be read ({error}). Restore them, or train again.") from None
    if lacking:
        raise DataError(f"The results in {folder} lack {some(sorted(lacking))}. Restore them, or train again.")
    return SavedRun(name, metrics, rows if "repeat" in rows else rows.assign(repeat="0"))


def read_runs(runs: Sequence[str | os.PathLike[str]]) -> tuple[list[SavedRun], list[str]]:
    """Runs of one kind of task, each with only the clips that all have scored, and notes on what was left out."""
    if len(runs) < 2:
        raise DataError("A comparison needs two runs or more. Give their folders.")
    folders = list(map(absolute, runs))
    found = list(map(_read, folders, _names(folders)))
    if len({run.kind for run in found}) > 1:
        raise DataError(f"The tasks differ: {some([f'{run.name} is {run.kind}' for run in found])}. Give one kind.")
    ids = [set(run.rows["id"]) for run in found]
    if not (shared := set.intersection(*ids)):
        examples = [f"{run.name} has {some(sorted(own), 1)}" for run, own in zip(found, ids, strict=True)]
        raise DataError(
            f"The runs share no held-out clip, so they cannot be paired: {some(examples, 4, '; ')}. "
            "Give runs on the same data, all by whole clips or all by segments."
        )
    most = max(map(len, ids))
    notes = [f"Only the {len(shared)} clips that every run held out are scored, of up to {most}."] * (
        len(shared) < most
    )
    return [replace(run, rows=run.rows[run.rows["id"].isin(shared)]) for run in found], notes


def _labels(runs: Sequence[SavedRun]) -> list[str]:
    """Every class that occurs, or the targets that all the runs have."""
    if runs[0].kind == "classes":
        return sorted({name for run in runs for column in ("label", "prediction") for name in run.classes(column)})
    if not (shared := set.intersection(*({canonical(label) for label in run.metrics["labels"]} for run in runs))):
        raise DataError("The runs share no target. Give runs that predict the same ones.")
    return sorted(shared)


def clip_terms(runs: Sequence[SavedRun]) -> list[np.ndarray]:
    """The `statistics` of each run's rows. The runs must agree on every clip's true label."""
    labels = _labels(runs)
    truths, scores = zip(*(run.values(labels) for run in runs), strict=True)
    firsts = [
        pd.DataFrame(truth).groupby(run.rows["id"].to_numpy()).first() for run, truth in zip(runs, truths, strict=True)
    ]
    for run, own in zip(runs, firsts, strict=True):
        if differing := list(own.index[~np.isclose(own, firsts[0]).all(1)]):
            raise DataError(
                f"{runs[0].name} and {run.name} give other true labels to {some(differing, 5)}. "
                "Give runs on the same data and labels."
            )
    # In one call, so that regression's terms share an origin.
    terms = statistics(runs[0].kind, np.concatenate(truths), np.concatenate(scores))
    return np.split(terms, np.cumsum([len(run.rows) for run in runs])[:-1])


def shared_units(runs: Sequence[SavedRun]) -> pd.Series:
    """A number for each id. Clips that any run kept together, by speaker, group or song, share one."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    links = []
    for place, run in enumerate(runs):
        ids = run.rows["id"]
        by_speaker = run.metrics["resampled"]["unit"] == "speaker"
        own = run.rows["speaker"] if by_speaker else run.rows.get("unit", ids.str.replace(r"#\w+$", "", regex=True))
        links.append(pd.DataFrame({"id": ids, "unit": f"{place}/" + own}))
    table = pd.concat(links)
    (clips, names), (units, known) = pd.factorize(table["id"], sort=True), pd.factorize(table["unit"])
    size = len(names) + len(known)
    graph = coo_array((np.ones(len(clips)), (clips, units + len(names))), shape=(size, size))
    found = connected_components(graph, directed=False)[1][: len(names)]
    return pd.Series(found if found.any() else np.arange(len(names)), names)
