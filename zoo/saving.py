"""Writing a model folder."""

import json
from collections.abc import Mapping
from pathlib import Path

from safetensors.torch import save
from torch import Tensor

from mejaj.core.files import new_folder
from mejaj.core.schema import ModelConfig, SavedConfig, VoteConfig

CONFIG, WEIGHTS, CARD = "config.json", "model.safetensors", "README.md"

USAGE = """```python
import mejaj

mejaj.load("PATH_OF_THIS_FOLDER").predict(["clip.wav"])
```
"""


def save_model(config: ModelConfig | VoteConfig, tensors: Mapping[str, Tensor], folder: Path, card: str | None) -> None:
    """Write the config, the tensors and a card. An existing folder is never overwritten."""
    saved = SavedConfig(model=config) if isinstance(config, ModelConfig) else SavedConfig(vote=config)
    settings = {key: value for key, value in saved.model_dump(mode="json").items() if value is not None}
    # Copies, because safetensors refuses tensors that members share.
    copies = {name: tensor.detach().cpu().contiguous().clone() for name, tensor in tensors.items()}
    with new_folder(folder) as partial:
        (partial / CONFIG).write_text(json.dumps(settings, indent=2, ensure_ascii=False) + "\n", encoding="utf-8")
        (partial / WEIGHTS).write_bytes(save(copies))
        (partial / CARD).write_text(card or f"# A mejaj model\n\n{USAGE}", encoding="utf-8")
