"""Rows from `datasets` objects, in memory or on the Hub."""

import io
import os
from pathlib import Path
from typing import Any

import datasets
import numpy as np
import pandas as pd
import xxhash

from mejaj.core.errors import DataError
from mejaj.core.files import cache_folder, new_file
from mejaj.datamodules.tables import tidy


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
    if content is None:
        return audio.get("path")
    path = (
        cache_folder() / "audio" / xxhash.xxh3_128_hexdigest(content) / (Path(audio.get("path") or "").name or "clip")
    )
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
    return audio_path(value)


def read_dataset(data: datasets.Dataset | datasets.DatasetDict, name: str) -> pd.DataFrame:
    """A data set's rows. The names of several splits become the `split` column."""
    parts = data if isinstance(data, datasets.DatasetDict) else {"": data}
    rows = []
    for split, part in parts.items():
        features = part.features
        # The Arrow format hands over audio undecoded, a few rows at a time.
        for batch in part.with_format("arrow").iter(64):
            for row in batch.to_pylist():
                named = {column: _named(value, features[column]) for column, value in row.items()}
                rows.append(named | {"split": split} if len(parts) > 1 else named)
    return tidy(pd.DataFrame(rows, dtype=object), name)


def read_hub(repository: str) -> pd.DataFrame:
    """The rows of `ORG/NAME` or `ORG/NAME:CONFIG`."""
    path, _, config = repository.partition(":")
    try:
        data = datasets.load_dataset(path, config or None)
    except Exception as error:
        raise DataError(
            f"hf:{repository} could not be loaded: {error}\n"
            "Check the name and the connection. For a private or gated data set, run `hf auth login`."
        ) from error
    return read_dataset(data, f"hf:{repository}")
