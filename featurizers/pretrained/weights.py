"""The tensors of a checkpoint that a network runs. Of a file on the Hub, only their bytes are downloaded."""

import itertools
import json
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import torch
from safetensors import safe_open
from torch import Tensor, nn

from mejaj.core.console import Advance, progress, say
from mejaj.core.errors import FeaturizerError
from mejaj.core.files import new_file
from mejaj.featurizers.pretrained.checkpoints import Checkpoint

_FILE = "model.safetensors"
_PIECE = 16 << 20
_CONNECTIONS = 4

Header = dict[str, dict[str, Any]]
"""A safetensors file's list of tensors, each with its `dtype`, `shape` and `data_offsets`."""


class _NoRanges(Exception):
    """The server sends only whole files."""


def _short(name: str) -> str:
    """A model that was saved with a head has `model.` or `wav2vec2_bert.` before its own tensors' names."""
    return name.removeprefix("model.").removeprefix("wav2vec2_bert.")


def _read(url: str, start: int, stop: int, tries: int = 3) -> bytes:
    """Some bytes of a file. The client tries a failed request again, but not a response that breaks off."""
    from huggingface_hub.utils import build_hf_headers, hf_raise_for_status, http_stream_backoff

    headers = {**build_hf_headers(), "Range": f"bytes={start}-{stop - 1}"}
    with http_stream_backoff("GET", url, headers=headers, timeout=60) as response:
        hf_raise_for_status(response)
        if response.status_code != 206:
            raise _NoRanges
        try:
            return response.read()
        except Exception:
            if tries == 1:
                raise
    return _read(url, start, stop, tries - 1)


def _pieces(tensors: Header) -> Iterator[tuple[int, int]]:
    """Byte ranges that cover some tensors, which are in the file's order, and nothing between them."""
    runs: list[list[int]] = []
    for start, stop in (tensor["data_offsets"] for tensor in tensors.values()):
        if runs and runs[-1][1] == start:
            runs[-1][1] = stop
        else:
            runs.append([start, stop])
    return (pair for start, stop in runs for pair in itertools.pairwise([*range(start, stop, _PIECE), stop]))


def _copy(url: str, base: int, tensors: Header, path: Path, advance: Advance) -> None:
    """Write some tensors of a remote file, whose data starts at byte `base`, as a safetensors file of their own."""
    header, size = {}, 0
    for name, tensor in tensors.items():
        start, stop = tensor["data_offsets"]
        header[name] = tensor | {"data_offsets": [size, size := size + stop - start]}
    text = json.dumps(header).encode()
    text += b" " * (-len(text) % 8)
    with new_file(path) as partial, partial.open("wb") as file:
        file.write(len(text).to_bytes(8, "little") + text)
        for start, stop in _pieces(tensors):
            if file.write(_read(url, base + start, base + stop)) != stop - start:
                raise OSError("the file is cut short")
            advance((stop - start) / 1e6)


def _download(checkpoint: Checkpoint, paths: dict[str, Path]) -> None:
    from huggingface_hub import hf_hub_url

    url = hf_hub_url(checkpoint.name, _FILE, revision=checkpoint.folder.name)
    base = 8 + int.from_bytes(_read(url, 0, 8), "little")
    header: Header = json.loads(_read(url, 8, base))
    header.pop("__metadata__", None)
    ordered = sorted(header.items(), key=lambda item: item[1]["data_offsets"])
    wanted = {part: {name: own for name, own in ordered if _short(name).startswith(f"{part}.")} for part in paths}
    megabytes = round(sum(stop - start for tensors in wanted.values() for start, stop in _pieces(tensors)) / 1e6)
    say(f"Downloading {megabytes} MB of {checkpoint.name}.")
    with progress("Downloading (MB)", megabytes) as advance, ThreadPoolExecutor(_CONNECTIONS) as pool:
        list(pool.map(lambda part: _copy(url, base, wanted[part], paths[part], advance), paths))


def _files(checkpoint: Checkpoint, parts: Sequence[str]) -> list[Path]:
    """The whole file if it is here, and otherwise a file in the cache for each part."""
    from filelock import FileLock

    if checkpoint.local or (checkpoint.folder / _FILE).is_file():
        return [checkpoint.file(_FILE)]
    # In the repository's folder of the Hub's cache, so that they are moved, shared and deleted with it.
    folder = checkpoint.folder.parents[1] / "mejaj" / checkpoint.folder.name
    paths = {part: folder / f"{part}.safetensors" for part in parts}
    if not all(path.is_file() for path in paths.values()):
        try:
            folder.mkdir(parents=True, exist_ok=True)
            with FileLock(folder / "lock"):  # One rank downloads, and the others find the files.
                if missing := {part: path for part, path in paths.items() if not path.is_file()}:
                    _download(checkpoint, missing)
        except _NoRanges:
            return [checkpoint.file(_FILE)]
        except Exception as error:  # The client's transports share no base class.
            raise checkpoint.unreachable(_FILE, checkpoint.folder.name, error) from error
    return list(paths.values())


def linear(weight: Tensor, bias: Tensor | None) -> nn.Linear:
    """A linear layer on the given tensors. A convolution's kernel becomes a row over consecutive frames."""
    weight = weight.mT.flatten(1) if weight.ndim == 3 else weight
    layer = nn.Linear(1, 1, bias=bias is not None)
    layer.weight = nn.Parameter(weight)
    if bias is not None:
        layer.bias = nn.Parameter(bias)
    layer.out_features, layer.in_features = weight.shape
    return layer


class Weights:
    """Tensors of a checkpoint in transformers' format, in float32, read as they are needed.

    Args:
        checkpoint: It must have one `model.safetensors`.
        parts: The modules that will be read, such as `encoder.layers.0`.
    """

    def __init__(self, checkpoint: Checkpoint, parts: Sequence[str]) -> None:
        files = [safe_open(path, "pt") for path in _files(checkpoint, parts)]
        self._name = checkpoint.name
        self._places = {_short(name): (file, name) for file in files for name in list(file.keys())}

    def __getitem__(self, name: str) -> Tensor:
        if name not in self._places:
            raise FeaturizerError(f"The weights of '{self._name}' lack {name}. Check that the checkpoint is whole.")
        file, stored = self._places[name]
        return file.get_tensor(stored).to(torch.float32)

    def linear(self, name: str, *, bias: bool = True) -> nn.Linear:
        return linear(self[f"{name}.weight"], self[f"{name}.bias"] if bias else None)

    def norm(self, name: str, eps: float = 1e-5) -> nn.LayerNorm:
        layer = nn.LayerNorm(len(self[f"{name}.weight"]), eps)
        layer.load_state_dict({part: self[f"{name}.{part}"] for part in ("weight", "bias")})
        return layer
