"""Writing a model folder."""

from collections.abc import Mapping
from pathlib import Path

from safetensors.torch import load_file, save
from torch import Tensor

from mejaj.core.files import json_text, new_folder
from mejaj.datamodules.heard.record import RECORD, Heard, to_json, without_marks
from mejaj.zoo.storage.cards import plain_card
from mejaj.zoo.storage.configs import Config, settings_of

CONFIG, WEIGHTS, CARD = "config.json", "model.safetensors", "README.md"


def read_card(folder: Path) -> str:
    """A model folder's card, or nothing if it has none."""
    return (folder / CARD).read_text(encoding="utf-8-sig", errors="replace") if (folder / CARD).is_file() else ""


def model_files(config: Config, tensors: Mapping[str, Tensor], card: str | None) -> dict[str, bytes]:
    """The content of a model folder, by file name."""
    # Copies, because safetensors refuses tensors that members share.
    copies = {name: tensor.detach().cpu().contiguous().clone() for name, tensor in tensors.items()}
    return {
        CONFIG: json_text(settings_of(config)).encode(),
        WEIGHTS: save(copies),
        CARD: (card or plain_card(config)).encode(),
    }


def public_files(folder: Path) -> dict[str, bytes]:
    """A model folder's files as they may leave the user's disk."""
    weights = save(without_marks(load_file(folder / WEIGHTS)))
    return {CONFIG: (folder / CONFIG).read_bytes(), WEIGHTS: weights, CARD: (folder / CARD).read_bytes()}


def save_model(config: Config, tensors: Mapping[str, Tensor], folder: Path, card: str | None, heard: Heard) -> None:
    """Write the config, the tensors, a card and the record. An existing folder is never overwritten."""
    with new_folder(folder) as partial:
        for name, content in model_files(config, tensors, card).items():
            (partial / name).write_bytes(content)
        if heard:
            (partial / RECORD).write_text(to_json(heard), encoding="utf-8")
