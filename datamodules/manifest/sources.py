"""From what a user gives as DATA to rows, before their columns are interpreted."""

import itertools
import os
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TypeAlias

import datasets
import pandas as pd

from mejaj.core.components.corpora import CORPORA, is_corpus
from mejaj.core.errors import DataError
from mejaj.core.files import absolute, cache_folder
from mejaj.datamodules.files.folders import file_rows, read_folder
from mejaj.datamodules.files.hub import read_hub
from mejaj.datamodules.files.tables.arrow import read_dataset, read_parquet
from mejaj.datamodules.files.tables.spreadsheets import TABLE_SUFFIXES, read_table
from mejaj.datamodules.manifest.annotations import annotated_rows
from mejaj.datamodules.ratings.labels import rated_rows
from mejaj.datamodules.ratings.votes import voted_rows

EXPORTS = (rated_rows, annotated_rows, voted_rows)
"""Each turns the table of one kind of program into plain rows and labels, and leaves any other table as it is."""


@dataclass(frozen=True)
class Source:
    """One DATA argument's rows."""

    name: str
    rows: pd.DataFrame
    folder: Path
    """What relative paths in the rows start from."""
    address: str | None
    """The DATA argument that finds it again from any directory; None for data in memory."""
    corpus: str | None = None


Data: TypeAlias = str | os.PathLike[str] | datasets.Dataset | datasets.DatasetDict | Source


def _pooled(name: str, paths: str) -> Source:
    """A corpus that is read from several files and folders at once, which have `|` between them."""
    if not paths:
        raise DataError(f"Give the place of its files: {name}:PATH.")
    places = [absolute(path) for path in ([paths] if absolute(paths).exists() else paths.split("|"))]
    folder = places[0] if places[0].is_dir() else places[0].parent
    return Source(name, CORPORA[name].rows(places), folder, f"{name}:{'|'.join(map(str, places))}", corpus=name)


def _known_corpus(name: str, path: str) -> Source:
    corpus = CORPORA[name]
    if corpus.pooled:
        return _pooled(name, path)
    if path:
        folder = absolute(path)
    elif name == "synthetic":
        folder = cache_folder() / "corpora" / name
    elif corpus.md5:
        from mejaj.datamodules.files.downloads import Archive, fetch

        folder = fetch(name, Archive(corpus.source, corpus.md5))
    else:
        raise DataError(f"{name} is not downloaded automatically. Get it from {corpus.source}, then give {name}:PATH.")
    if name != "synthetic" and not folder.is_dir():
        raise DataError(f"{path} is not a folder. Give the unpacked corpus, as in {name}:PATH.")
    rows, address = corpus.rows(folder), f"{name}:{folder}" if path else name
    # A reader of many corpora says which one it has read.
    return Source(rows.attrs.get("name", name), rows, folder, address, rows.attrs.get("corpus", name))


def read_source(data: Data) -> Source:
    """Read class folders, a table, `hf:ORG/NAME`, a known corpus or a `datasets` object."""
    if isinstance(data, Source):
        return data
    if isinstance(data, datasets.Dataset | datasets.DatasetDict):
        return Source("dataset", read_dataset(data, "The data set"), Path.cwd(), None)
    if not isinstance(data, str | os.PathLike):
        raise DataError(f"data must be a path, a name or a datasets.Dataset, not {type(data).__name__}.")
    text = os.fspath(data)
    prefix, colon, rest = text.partition(":")
    if isinstance(data, str) and prefix == "hf" and colon:
        return Source(rest, *read_hub(rest), text)
    path = Path(text).expanduser()
    if isinstance(data, str) and (colon or not path.exists()) and is_corpus(prefix.lower()):
        return _known_corpus(prefix.lower(), rest)
    whole = absolute(text)
    if path.is_dir():
        return Source(whole.name, read_folder(whole), whole, os.fspath(whole))
    if not path.exists():
        raise DataError(
            f"{text} does not exist. Give a folder of class folders, a table, hf:ORG/NAME, "
            f"or NAME:PATH for one of {', '.join(CORPORA)}."
        )
    if path.suffix.lower() == ".parquet":
        return Source(path.name, read_parquet(path), whole.parent, os.fspath(whole))
    if path.suffix.lower() not in TABLE_SUFFIXES:
        raise DataError(
            f"{text} is neither a folder nor a table. Tables end in {', '.join(TABLE_SUFFIXES)} or .parquet."
        )
    return Source(path.name, read_table(path), whole.parent, os.fspath(whole))


def _named_apart(sources: list[Source]) -> list[Source]:
    """`de/clips` and `en/clips` are two corpora, so they get as much of their paths as tells them apart."""
    named = list(sources)
    for name in {source.name for source in sources if not source.corpus}:
        paths = {
            place: Path(source.address or f"{name} {place + 1}").parts
            for place, source in enumerate(sources)
            if source.name == name and not source.corpus
        }
        if (count := len(set(paths.values()))) > 1:
            depth = next(
                depth for depth in itertools.count(1) if len({own[-depth:] for own in paths.values()}) == count
            )
            for place, parts in paths.items():
                named[place] = replace(sources[place], name="/".join(parts[-depth:]))
    return named


def read_sources(data: Sequence[Data]) -> list[Source]:
    """Read each DATA argument. Those of one pooled corpus become one source."""
    pools, others = defaultdict(list), []
    for item in data:
        name, _, path = item.partition(":") if isinstance(item, str) else ("", "", "")
        if path and name.lower() in CORPORA and CORPORA[name.lower()].pooled:
            pools[name.lower()].append(path)
        else:
            others.append(item)
    pooled = (_pooled(name, "|".join(paths)) for name, paths in pools.items())
    return _named_apart([*pooled, *map(read_source, others)])


def read_unlabelled(data: Data) -> Source:
    """Read a folder of any layout, or other DATA, and give every row one label."""
    if isinstance(data, str | os.PathLike) and (folder := absolute(data)).is_dir():
        source = Source(folder.name, file_rows(folder), folder, os.fspath(folder))
    else:
        source = read_source(data)
    return replace(source, rows=source.rows.assign(label="unlabelled"))
