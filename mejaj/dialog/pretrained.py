"""Any transformers model that a recipe names, from the Hub or a folder."""

from typing import Any

from mejaj.core.errors import ModelError
from mejaj.datamodules.listening.recordings import default_device
from mejaj.featurizers.pretrained.checkpoints import Checkpoint
from mejaj.featurizers.pretrained.frozen import from_pretrained, quiet_transformers


def load_pretrained(checkpoint: str, model: str, processor: str) -> tuple[Any, Any]:
    """A model, on a GPU where there is one, and its tokenizer or feature extractor, by their classes' names.

    The Hub is not asked about a model that is cached whole. Weights that a repository holds only as a pickle are
    taken from the Hub's own conversion to safetensors.
    """
    import transformers

    folder = Checkpoint(checkpoint).file("config.json").parent
    needed = "model.safetensors", "tokenizer.json" if processor == "AutoTokenizer" else "preprocessor_config.json"
    source: Any = folder if all((folder / name).is_file() for name in needed) else checkpoint
    try:
        with quiet_transformers():
            reader = getattr(transformers, processor).from_pretrained(source, trust_remote_code=False)
        network, found = from_pretrained(
            getattr(transformers, model), source, trust_remote_code=False, output_loading_info=True
        )
    except (OSError, ValueError) as error:
        raise ModelError(
            f"'{checkpoint}' cannot be loaded as {model}: {str(error).splitlines()[0]}\nCheck its name and its kind."
        ) from None
    if found["missing_keys"]:
        raise ModelError(
            f"'{checkpoint}' has no trained head for {model}. Name a model that was trained for this task."
        )
    return network.eval().requires_grad_(False).to(default_device()), reader
