"""Features of files as one table: Parquet, CSV or npz."""

import csv
import io
import itertools
import math
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import torch
from torch import Tensor

from mejaj.core.console import progress
from mejaj.core.errors import AudioError, FeaturizerError, some
from mejaj.core.escaping import csv_text, terminal_text
from mejaj.core.files import new_file
from mejaj.datamodules.batches import by_length, run_padded
from mejaj.datamodules.files.audio.decoding import no_signal
from mejaj.datamodules.listening.recordings import (
    Input,
    Source,
    default_device,
    expand,
    input_pieces,
    too_short,
)
from mejaj.featurizers.base import AudioFeaturizer, shortest_input
from mejaj.featurizers.ops.devices import batch_seconds, feeders
from mejaj.featurizers.ops.framing import even_slices
from mejaj.featurizers.ops.resampling import resample
from mejaj.featurizers.ops.threads import map_on_cores

_FILES_AT_ONCE, _FILES_ON_A_GPU = 16, 64
_VALUES_AT_ONCE = 1 << 23

_Block = tuple[dict[str, Any], np.ndarray]
"""The columns that say what each row is of, such as `input` and `frame`, and the features `[C, rows]`."""


def _waveform(name: str, item: Source, rate: int, shortest: float) -> Tensor:
    parts = list(input_pieces(name, item))
    if not parts:
        raise no_signal(name)
    samples = np.concatenate([samples for samples, _ in parts]) if len(parts) > 1 else parts[0][0]
    if len(samples) < shortest * parts[0][1]:
        raise too_short(name, shortest)
    return resample(torch.from_numpy(samples), parts[0][1], rate)


def _features(featurizer: AudioFeaturizer, inputs: Sequence[tuple[str, Source]]) -> Iterator[tuple[str, np.ndarray]]:
    """Each input's features, in order. After a bad input the rest are only decoded, so that one error names all."""
    device, rate, shortest = default_device(), featurizer.sample_rate, shortest_input([featurizer])
    featurizer.to(device).eval()
    most_seconds, threads = batch_seconds(device), feeders(device)
    faults: list[AudioError] = []

    def several(group: Sequence[tuple[str, Source]]) -> list[tuple[str, np.ndarray]]:
        found: dict[int, np.ndarray] = {}
        held: dict[int, Tensor] = {}
        for place, (name, item) in enumerate(group):
            try:
                held[place] = _waveform(name, item, rate, shortest)
            except AudioError as error:
                faults.append(error)
            seconds = np.array([len(held.get(index, ())) / rate for index in range(len(group))])
            if not faults and (place == len(group) - 1 or seconds.sum() > 2 * most_seconds):
                for batch in by_length(seconds, np.array(list(held)), len(group), most_seconds):
                    outputs = run_padded(lambda _, *padded: featurizer(*padded), list(map(held.pop, batch)), device)
                    found |= zip(batch, map(Tensor.numpy, outputs), strict=True)
            elif faults:
                held.clear()
        return [(terminal_text(group[place][0]), found[place]) for place in sorted(found)]

    # Few files make small groups, so that no core is left with all the work.
    most = min(_FILES_AT_ONCE, math.ceil(len(inputs) / (8 * threads))) if device.type == "cpu" else _FILES_ON_A_GPU
    groups = [inputs[part] for part in even_slices(len(inputs), most)]
    with progress("Computing features", len(inputs)) as advance:
        # A lone group runs here, where torch has every core.
        for results in map_on_cores(several, groups, min(threads, len(groups))):
            yield from results
            advance(len(results))
    if faults:
        raise AudioError(f"Nothing was written, because of these inputs:\n{some(faults, 20, chr(10))}")


def _blocks(items: Iterable[_Block]) -> Iterator[_Block]:
    held: list[_Block] = []
    size = 0
    for item in itertools.chain(items, [None]):
        if held and (item is None or size > _VALUES_AT_ONCE):
            yield _joined(held)
            held, size = [], 0
        if item is not None:
            held.append(item)
            size += item[1].size


def _joined(blocks: Iterable[_Block]) -> _Block:
    keys, values = zip(*blocks, strict=True)
    columns = {name: [cell for own in keys for cell in own[name]] for name in keys[0]}
    return columns, np.ascontiguousarray(np.concatenate(values, axis=1))


def _write_parquet(path: Path, names: Sequence[str], blocks: Iterable[_Block]) -> None:
    from pyarrow import parquet

    tables = (pa.table([*keys.values(), *values], [*keys, *names]) for keys, values in blocks)
    with parquet.ParquetWriter(path, (first := next(tables)).schema, use_dictionary=["input"]) as writer:
        for table in itertools.chain([first], tables):
            writer.write_table(table)


def _write_csv(path: Path, names: Sequence[str], blocks: Iterable[_Block]) -> None:
    from pyarrow.csv import WriteOptions, write_csv

    with path.open("wb") as file:
        for keys, values in blocks:
            if not file.tell():
                csv.writer(line := io.StringIO(), lineterminator="\n").writerow([*keys, *names])
                file.write(line.getvalue().encode())
            safe = {name: csv_text(name) for name in set(keys["input"])}
            columns = keys | {"input": [safe[name] for name in keys["input"]]}
            write_csv(pa.table([*columns.values(), *values], [*keys, *names]), file, WriteOptions(include_header=False))


def _write_npz(path: Path, names: Sequence[str], blocks: Iterable[_Block]) -> None:
    keys, values = _joined(blocks)
    with path.open("wb") as file:
        np.savez(file, **keys, features=values.T, columns=names)


WRITERS = {".parquet": _write_parquet, ".csv": _write_csv, ".npz": _write_npz}


def write_features(out: Path, names: Sequence[str], items: Iterable[_Block]) -> None:
    """Write some rows as they come, in the format that the file's name ends in. `names` are those of the features."""
    with new_file(out) as partial:
        WRITERS[out.suffix.lower()](partial, names, _blocks(items))


def export_features(featurizer: AudioFeaturizer, inputs: Input | Iterable[Input], out: Path) -> int:
    """Write one row for each frame of each input, with the columns `input`, `frame` and the featurizer's own."""
    if not isinstance(featurizer, AudioFeaturizer):
        raise FeaturizerError(
            "Only audio features are written to a table. Choose an audio featurizer from `mejaj list`."
        )
    named = list(expand(inputs))
    if not named:
        raise AudioError("No input was given. Name audio files or folders.")
    items = (
        ({"input": [name] * values.shape[1], "frame": range(values.shape[1])}, values.astype(np.float32, copy=False))
        for name, values in _features(featurizer, named)
    )
    write_features(out, featurizer.columns, items)
    return len(named)
