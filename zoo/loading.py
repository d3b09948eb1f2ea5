"""Opening a model folder, strictly: no pickle, no import path, and no tensor too few or too many."""

import json
import os
from pathlib import Path

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file

from mejaj.core.errors import ModelError, RecipeError, some
from mejaj.core.recipes import checked
from mejaj.core.schema import FORMAT_VERSION, ModelConfig, SavedConfig, VoteConfig
from mejaj.datamodules.recordings import default_device
from mejaj.zoo.model import Featurizers, Model
from mejaj.zoo.predictor import Predictor
from mejaj.zoo.saving import CONFIG, WEIGHTS
from mejaj.zoo.vote import SoftVote


def _find(model: str | os.PathLike[str]) -> Path:
    given = Path(model).expanduser()
    for folder in (given, given / "model"):
        if (folder / CONFIG).is_file():
            return folder
    problem = f"has no {CONFIG}" if given.exists() else "does not exist"
    raise ModelError(f"{model} {problem}. Give a run folder that `mejaj train` wrote, or the model folder in it.")


def _read_config(path: Path) -> ModelConfig | VoteConfig:
    try:
        settings = json.loads(path.read_bytes())
    except ValueError as error:
        raise ModelError(f"{path} is not valid JSON ({error}). Copy the model folder again.") from None
    version = settings.get("format_version") if isinstance(settings, dict) else None
    if not isinstance(version, int) or version < 1:
        raise ModelError(f"{path} has no format_version, so it is not a mejaj model. Train one with `mejaj train`.")
    if version > FORMAT_VERSION:
        raise ModelError(
            f"{path} has format_version {version}, and this mejaj reads up to {FORMAT_VERSION}. Upgrade it."
        )
    try:
        saved = checked(SavedConfig, settings)
    except RecipeError as error:
        raise ModelError(
            f"{path} is refused. Only registered components and their own options are loaded.\n{error}"
        ) from None
    if config := saved.model or saved.vote:
        return config
    raise ModelError(f"{path} describes no model. Copy the model folder again.")


def _build(config: ModelConfig | VoteConfig, featurizers: Featurizers) -> Predictor:
    if isinstance(config, VoteConfig):
        return SoftVote({name: _build(member, featurizers) for name, member in config.members.items()})
    return Model(config.task, featurizers.build(config.featurizer), config.network)


def load(model: str | os.PathLike[str], *, device: str | torch.device | None = None) -> Predictor:
    """Open a run or model folder, ready to `predict`; on a GPU where there is one, unless `device` says otherwise."""
    folder = _find(model)
    config = _read_config(folder / CONFIG)
    try:
        tensors = load_file(folder / WEIGHTS)
    except (OSError, SafetensorError) as error:
        raise ModelError(f"{folder / WEIGHTS} cannot be read ({error}). Copy the model folder again.") from None
    predictor = _build(config, Featurizers())
    expected = predictor.state_dict()
    shared = sorted(expected.keys() & tensors.keys())
    faults = {
        "lacks the tensors": sorted(expected.keys() - tensors.keys()),
        "has unknown tensors": sorted(tensors.keys() - expected.keys()),
        "has the wrong shape for": [name for name in shared if tensors[name].shape != expected[name].shape],
        "has NaN or infinity in": [name for name in shared if not tensors[name].isfinite().all()],
    }
    for fault, names in faults.items():
        if names:
            raise ModelError(f"{folder / WEIGHTS} {fault} {some(names)}. Copy the model folder again.")
    predictor.load_state_dict(tensors)
    return predictor.to(device or default_device()).eval()
