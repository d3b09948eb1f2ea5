"""Opening a model folder, strictly: no pickle, no import path, and no tensor too few or too many."""

import json
import math
import os
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor

from mejaj.core.components.registry import builtin_models
from mejaj.core.errors import MejajError, ModelError, some
from mejaj.core.recipes import checked
from mejaj.core.schema import ModelConfig, VoteConfig
from mejaj.datamodules.heard.record import RECORD, Heard, from_json, from_public, joined
from mejaj.datamodules.listening.recordings import default_device
from mejaj.zoo.model import FeaturizerCache, Model
from mejaj.zoo.predictor import Predictor
from mejaj.zoo.storage.configs import Config, models_of, parse_config, read_config
from mejaj.zoo.storage.downloading import download, download_if_any, is_hub_id
from mejaj.zoo.storage.migrations import heard_in_run
from mejaj.zoo.storage.saving import CARD, CONFIG, WEIGHTS, read_card
from mejaj.zoo.vote import SoftVote

# Room for a config that is only a little wrong, so that the tensors at fault can be named.
_SPARE_VALUES = 1 << 24


def hub_address(model: str | os.PathLike[str]) -> tuple[str, str | None] | None:
    """The repository and revision that `[hf:]ORG/NAME[@REVISION]` names, or None for what is meant as a local path."""
    if not isinstance(model, str):
        return None
    repo_id, _, revision = model.removeprefix("hf:").partition("@")
    first = model.partition("/")[0]
    # `runs` is where training writes, so it is a path even for a user who stands in the wrong folder.
    local = first == "runs" or Path(first).is_dir() if is_hub_id(repo_id) else True
    return None if local else (repo_id, revision or None)


def _from_hub(repo_id: str, revision: str | None) -> Path:
    config = download(repo_id, CONFIG, revision)
    read_config(config)  # Before the weights, which may be gigabytes of some other kind of model.
    commit = config.parent.name
    download(repo_id, WEIGHTS, commit)
    download_if_any(repo_id, CARD, commit)
    return config.parent


def find_model(model: str | os.PathLike[str], revision: str | None = None) -> Path:
    """The model folder of a run or model folder, a built-in name or a Hub id, which are tried in that order."""
    if address := hub_address(model):
        if revision and address[1] not in (None, revision):
            raise ModelError(f"{model} names a revision, and so does revision={revision}. Give one of them.")
        return _from_hub(address[0], revision or address[1])
    if revision is not None:
        raise ModelError(
            f"Only a model on the Hub has revisions, and {model} is local. For the Hub, write hf:ORG/NAME."
        )
    given, builtin = Path(model).expanduser(), builtin_models()
    for folder in (given, given / "model"):
        if (folder / CONFIG).is_file():
            return folder
    if str(model) in builtin:
        return builtin[str(model)]
    problem = f"has no {CONFIG}" if given.exists() else "does not exist"
    raise ModelError(
        f"{model} {problem}. Give a run folder that `mejaj train` wrote, the model folder in it, a Hub id as "
        f"hf:ORG/NAME, or a built-in model ({', '.join(builtin)})."
    )


def _build(config: Config, featurizers: FeaturizerCache, sizes: list[int], held: float) -> Predictor:
    """Build a model, unless its members' `sizes` add up to far more than the values `held` by its weights file."""
    if isinstance(config, VoteConfig):
        return SoftVote({name: _build(member, featurizers, sizes, held) for name, member in config.members.items()})
    featurizer = featurizers.build(config.featurizer)
    with torch.device("meta"):
        outline = config.network.build(featurizer.size, len(config.task.labels))
    sizes.append(sum(tensor.numel() for part in (featurizer, outline) for tensor in part.state_dict().values()))
    if sum(sizes) > held + _SPARE_VALUES:
        raise ModelError(f"Its members have {sum(sizes):,} values, and {WEIGHTS} has only {held:,}.")
    model = Model(config.task, featurizer, config.network, config.listening)
    model.heard = joined(model.heard, from_public(config.heard))
    return model


def build(settings: dict[str, Any]) -> Predictor:
    """An untrained model, from the content of a `config.json` or from a `task`, a `featurizer` and a `network`."""
    saved = "format_version" in settings
    config = parse_config(settings, "The checkpoint") if saved else checked(ModelConfig, settings)
    return _build(config, FeaturizerCache(), [], math.inf)


def _fits(found: torch.Size, wanted: torch.Size) -> bool:
    """An axis that is empty in a new model, such as that of an SVM's support vectors, takes any length."""
    return len(found) == len(wanted) and all(size in (0, given) for given, size in zip(found, wanted, strict=True))


def _check_tensors(tensors: dict[str, Tensor], expected: dict[str, Tensor], path: Path) -> None:
    shared = sorted(expected.keys() & tensors.keys())
    faults = {
        "lacks the tensors": sorted(expected.keys() - tensors.keys()),
        "has unknown tensors": sorted(tensors.keys() - expected.keys()),
        "has the wrong shape for": [name for name in shared if not _fits(tensors[name].shape, expected[name].shape)],
        "has NaN or infinity in": [name for name in shared if not tensors[name].float().isfinite().all()],
    }
    for fault, names in faults.items():
        if names:
            raise ModelError(f"{path} {fault} {some(names)}. Copy the model folder again.")


def read_heard(folder: Path) -> Heard:
    """What the model in a folder has heard: its record, or what its run folder, config and card still tell."""
    if (folder / RECORD).is_file():
        return from_json((folder / RECORD).read_bytes(), folder / RECORD)
    config, run = read_config(folder / CONFIG, card := read_card(folder)), folder.resolve().parent
    in_run = folder.resolve().name == "model" and (run / "recipe.yaml").is_file()
    if in_run and json.loads((folder / CONFIG).read_bytes())["format_version"] == 1:
        return heard_in_run(run, card)
    return joined(*(from_public(model.heard) for model in models_of(config)))


def load(
    model: str | os.PathLike[str], *, revision: str | None = None, device: str | torch.device | None = None
) -> Predictor:
    """Open a model, ready to `predict`.

    Args:
        model: A built-in name, a run or model folder, or a Hub id.
        revision: A branch, tag or commit of a model on the Hub.
        device: By default a GPU, where there is one.

    Returns:
        A `Model` or a `SoftVote`, in eval mode.

    Raises:
        ModelError: The model is not found, is damaged, is of a newer format, or needs a missing plug-in.
    """
    folder = find_model(model, revision)
    config = read_config(folder / CONFIG, read_card(folder))
    try:
        tensors = load_file(folder / WEIGHTS)
    except (OSError, SafetensorError) as error:
        raise ModelError(f"{folder / WEIGHTS} cannot be read ({error}). Copy the model folder again.") from None
    try:
        predictor = _build(config, FeaturizerCache(), [], sum(tensor.numel() for tensor in tensors.values()))
    except (ValueError, ArithmeticError, LookupError, RuntimeError) as error:
        kind = type(error) if isinstance(error, MejajError) else ModelError
        raise kind(f"The model in {folder / CONFIG} cannot be built. {error}") from error
    _check_tensors(tensors, predictor.state_dict(), folder / WEIGHTS)
    predictor.load_state_dict(tensors)
    predictor.heard = read_heard(folder)
    if card := read_card(folder):
        predictor.card = card
    return predictor.to(device or default_device()).eval()
