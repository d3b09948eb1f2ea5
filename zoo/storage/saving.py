"""Writing a model folder."""

from collections.abc import Mapping
from pathlib import Path

from safetensors.torch import save
from torch import Tensor

from mejaj.core.files import json_text, new_folder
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


def save_model(config: Config, tensors: Mapping[str, Tensor], folder: Path, card: str | None) -> None:
    """Write the config, the tensors and a card. An existing folder is never overwritten."""
    with new_folder(folder) as partial:
        for name, content in model_files(config, tensors, card).items():
            (partial / name).write_bytes(content)
