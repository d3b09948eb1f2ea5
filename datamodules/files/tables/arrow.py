"""Rows from `datasets` objects, in memory or in a Parquet file."""

import io
import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import datasets
import numpy as np
import pandas as pd
import pyarrow as pa
import xxhash
from pyarrow import parquet

from mejaj.core.errors import DataError
from mejaj.core.files import cache_folder, new_file
from mejaj.datamodules.files.limits import check_cells
from mejaj.datamodules.files.tables.spreadsheets import tidy

_ROWS_AT_ONCE = 64


def embedded_folder() -> Path:
    """Where audio that was held in a table is kept."""
    return cache_folder() / "audio"


def audio_path(audio: Any) -> Any:
    """The path of an audio cell. Audio that is held in the table is written to the cache, to be read like any file."""
    if not isinstance(audio, dict):
        return audio
    content = audio.get("bytes")
    if audio.get("array") is not None and audio.get("sampling_rate"):
        from scipy.io import wavfile

        samples = np.asarray(audio["array"], dtype=np.float32)
        buffer = io.BytesIO()
        # Channels may come first or last; there are fewer of them than samples.
        wavfile.write(buffer, int(audio["sampling_rate"]), samples.T if len(samples) < samples.shape[-1] else samples)
        content = buffer.getvalue()
    if not isinstance(content, bytes):
        return audio.get("path")
    path = embedded_folder() / xxhash.xxh3_128_hexdigest(content) / (Path(audio.get("path") or "").name or "clip")
    if not path.is_file():
        with new_file(path) as partial:
            partial.write_bytes(content)
    return os.fspath(path)


def _named(value: Any, feature: Any) -> Any:
    """A `ClassLabel`'s names in place of its numbers."""
    if isinstance(feature, datasets.ClassLabel):
        return None if value is None or value < 0 else feature.int2str(value)
    if isinstance(value, list):
        return [_named(item, getattr(feature, "feature", None)) for item in value]
    return audio_path(value) if isinstance(value, dict) and value.keys() & {"bytes", "array"} else value


def _rows(batches: Iterable[pa.Table | pa.RecordBatch], features: datasets.Features) -> Iterator[dict[str, Any]]:
    """Rows from Arrow, which hands over audio undecoded and a few rows at a time."""
    for batch in batches:
        for row in batch.to_pylist():
            yield {column: _named(value, features[column]) for column, value in row.items()}


def _table(rows: Iterable[dict[str, Any]], name: object) -> pd.DataFrame:
    table = pd.DataFrame(list(rows), dtype=object)
    return tidy(table.set_axis(range(1, len(table) + 1)), name)


def read_dataset(data: datasets.Dataset | datasets.DatasetDict, name: str) -> pd.DataFrame:
    """A data set's rows. The names of several splits become the `split` column."""
    parts = data if isinstance(data, datasets.DatasetDict) else {"": data}
    check_cells(sum(map(len, parts.values())), sum(len(part) * part.num_columns for part in parts.values()), name)
    rows = (
        row | {"split": str(split)} if len(parts) > 1 else row
        for split, part in parts.items()
        for row in _rows(part.with_format("arrow").iter(_ROWS_AT_ONCE), part.features)
    )
    return _table(rows, name)


def read_parquet(path: Path) -> pd.DataFrame:
    """A Parquet file's rows. One that `datasets` wrote may hold the audio itself, and names for numbered classes."""
    try:
        with parquet.ParquetFile(path) as file:
            check_cells(file.metadata.num_rows, file.metadata.num_rows * len(file.schema_arrow), path)
            features = datasets.Features.from_arrow_schema(file.schema_arrow)
            return _table(_rows(file.iter_batches(_ROWS_AT_ONCE), features), path)
    except pa.ArrowException as error:
        raise DataError(f"{path} cannot be read as a Parquet table ({error}). Save it again.") from None
