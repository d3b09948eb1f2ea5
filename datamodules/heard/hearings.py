"""Making the record of some rows of a corpus."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd

from mejaj.core.components.corpora import is_corpus
from mejaj.core.console import silence
from mejaj.core.errors import MejajError
from mejaj.core.escaping import csv_text
from mejaj.core.recipes import load_recipe
from mejaj.core.schema import Recipe
from mejaj.core.task import canonical
from mejaj.datamodules.features.cache import key_of
from mejaj.datamodules.files.tables.arrow import embedded_folder
from mejaj.datamodules.heard.record import MARK, Heard, Hearing, joined, published
from mejaj.datamodules.manifest.corpus import Corpus, load_corpus
from mejaj.datamodules.manifest.names import side_of
from mejaj.datamodules.manifest.sources import Source

_SITTING = re.compile(r"(session|day|batch|part|round|take|week)[ _-]?\d+|new|old|more", re.IGNORECASE)


def plain_name(speaker: str) -> str:
    """A speaker's name without case, spaces and leading zeros, which change when a table is saved again."""
    return re.sub(r"(?<!\d)0+(?=\d)|[\s_-]", "", canonical(speaker))


def by_source(corpus: Corpus) -> Iterator[tuple[Source, np.ndarray]]:
    """Each source, and which rows are from it."""
    names = corpus.column("corpus") if len(corpus.sources) > 1 else None
    for source in corpus.sources:
        yield source, np.ones(len(corpus), bool) if names is None else names == source.name


def people(corpus: Corpus) -> np.ndarray:
    """Each row's speaker, or failing those its group, by the `plain_name` in its own source; "" if it has none."""
    names = corpus.names("speaker")
    names = corpus.names("group") if names is None else names
    plain, found = cache(plain_name), np.full(len(corpus), "", object)
    if names is None:
        return found
    for source, rows in by_source(corpus):
        found[rows] = [plain(name.removeprefix(f"{source.name}/")) for name in names[rows]]
    return found


def marks(corpus: Corpus) -> np.ndarray:
    """The start of each row's digest."""
    return np.array([scan.digest[:MARK] for scan in corpus.scans], object)


def file_marks(corpus: Corpus) -> np.ndarray:
    """The start of the digest of each row's whole file, or "" for a text."""
    return np.array([scan.file[:MARK] for scan in corpus.scans], object)


def places(corpus: Corpus, source: Source, rows: np.ndarray) -> set[str]:
    """Digests of some rows' files and folders. `train/sad` and `test/sad` are one folder, as are two sessions."""
    folders = {Path(corpus.clips[row].path).parent for row in rows} if corpus.spoken else set()
    folders = {folder for folder in folders if not folder.is_relative_to(embedded_folder())}
    if not folders and source.address:
        folders = {Path(source.address) if source.address.startswith("hf:") else source.folder}
    kept = ([part for part in own.parts if not (side_of(part) or _SITTING.fullmatch(part))] for own in folders)
    return {key_of(parts)[:MARK] for parts in kept} | set(file_marks(corpus)[rows]) - {""}


def heard_in(corpus: Corpus, rows: np.ndarray) -> Heard:
    """The record of a model that has learned from some rows."""
    names, digests, hearings = people(corpus), marks(corpus), []
    for source, own in by_source(corpus):
        if len(chosen := np.intersect1d(np.flatnonzero(own), rows)):
            speakers = set(names[chosen])
            spared = own & [name not in speakers and name != "" and "" not in speakers for name in names]
            hearing = Hearing(
                corpus=published(source.corpus),
                speakers=tuple(sorted(speakers)),
                clips=tuple(sorted(set(digests[chosen]))),
                contours=tuple(filter(None, (corpus.scans[row].contour for row in chosen))),
                spared=tuple(sorted(set(digests[spared]))),
                places=tuple(sorted(places(corpus, source, chosen))),
            )
            hearings.append(hearing)
    return tuple(hearings)


def _is_local(address: str) -> bool:
    """Whether a run's DATA can be read again without a download."""
    return address == "synthetic" or Path(address).is_absolute() or Path(address.partition(":")[2]).is_absolute()


def _read_again(recipe: Recipe) -> Corpus | None:
    with suppress(MejajError), silence(True):
        if recipe.data and all(map(_is_local, recipe.data)):
            return load_corpus(recipe.data, recipe, prefer_text=recipe.only_text())
    return None


def _of_run(folder: Path) -> Heard | None:
    """What a run of format 1 trained on: its clips if they are still where its recipe says, or else its speakers."""
    try:
        recipe = load_recipe(folder / "recipe.yaml", {"skip_unreadable": True})
        scored = pd.read_csv(folder / "predictions.csv", dtype=str, keep_default_na=False)
        single = len(json.loads((folder / "metrics.json").read_bytes())["per_fold"]) == 1
    except (MejajError, OSError, ValueError, KeyError):
        return None
    # The model of a single fold is the one that was scored. After several, it was fitted on all that they scored.
    names = {re.sub(r"#copy\d+$", "", name) for name in scored["id"]}
    if (corpus := _read_again(recipe)) and names <= set(ids := list(map(csv_text, corpus.ids))):
        return heard_in(corpus, np.flatnonzero([(name in names) != single for name in ids]))
    if single or any(is_corpus(address.partition(":")[0]) for address in recipe.data):
        return None
    return (Hearing(speakers=tuple(sorted(set(map(plain_name, scored["speaker"]))))),)


def completed(heard: Heard) -> Heard:
    """A record with what the run folders of format 1 in it tell."""
    runs = {run: _of_run(Path(run)) for run in {hearing.run for hearing in heard} if run}
    return joined(*(runs.get(hearing.run or "") or [hearing] for hearing in heard))
