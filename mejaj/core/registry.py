"""The names that recipes and saved models may use. A file can name a class only through this table."""

import ast
import importlib
import importlib.util
from functools import cache
from pathlib import Path
from typing import Literal

import mejaj.recipes
from mejaj.core.errors import RecipeError, suggest

Kind = Literal["featurizer", "transform", "network"]

REGISTRY: dict[Kind, dict[str, str]] = {
    "featurizer": {
        "mel": "mejaj.featurizers.spectral.mel:MelSpectrogram",
        "mfcc": "mejaj.featurizers.spectral.mel:MFCC",
        "lpc": "mejaj.featurizers.spectral.lpc:LPC",
        "morlet": "mejaj.featurizers.spectral.morlet:MorletFilterbank",
        "momf": "mejaj.featurizers.papers.bangla_personality:MoMF",
        "melp": "mejaj.featurizers.papers.bangla_personality:MELP",
        "mewlp": "mejaj.featurizers.papers.bangla_personality:MEWLP",
        "nine-features": "mejaj.featurizers.papers.nine_features:NineFeatures",
        "is09-descriptors": "mejaj.featurizers.papers.is09:IS09Descriptors",
        "is09": "mejaj.featurizers.papers.is09:IS09Functionals",
        "mir": "mejaj.featurizers.papers.music:MIRDescriptors",
        "mfcc-gram": "mejaj.featurizers.papers.music:MFCCGram",
        "segments": "mejaj.featurizers.segments:Segments",
        "vae": "mejaj.featurizers.papers.vae:VAEEncoder",
        "whisper": "mejaj.featurizers.pretrained.whisper:WhisperEncoder",
        "wav2vec2": "mejaj.featurizers.pretrained.wav2vec2:Wav2Vec2Encoder",
        "text": "mejaj.featurizers.pretrained.text:TextEncoder",
        "chain": "mejaj.featurizers.compose:Chain",
        "concat": "mejaj.featurizers.compose:Concat",
        "pool": "mejaj.featurizers.compose:Pool",
    },
    "transform": {
        "wiener": "mejaj.featurizers.transforms.wiener:Wiener",
        "wiener-weighting": "mejaj.featurizers.papers.bangla_personality:WienerWeighting",
        "morlet-filter": "mejaj.featurizers.spectral.morlet:MorletFilter",
        "loudness": "mejaj.featurizers.transforms.loudness:Loudness",
        "trim": "mejaj.featurizers.transforms.conditioning:TrimSilence",
        "volume": "mejaj.featurizers.transforms.conditioning:NormalizeVolume",
        "polarity": "mejaj.featurizers.transforms.augment:Polarity",
        "noise": "mejaj.featurizers.transforms.augment:Noise",
        "pink-noise": "mejaj.featurizers.transforms.channel:PinkNoise",
        "reverb": "mejaj.featurizers.transforms.channel:Reverb",
        "telephone": "mejaj.featurizers.transforms.channel:Telephone",
        "crop": "mejaj.featurizers.transforms.channel:Crop",
        "shift": "mejaj.featurizers.transforms.augment:Shift",
        "gain": "mejaj.featurizers.transforms.augment:Gain",
        "time-stretch": "mejaj.featurizers.transforms.vocoder:TimeStretch",
        "pitch-shift": "mejaj.featurizers.transforms.vocoder:PitchShift",
    },
    "network": {
        "linear": "mejaj.zoo.networks.linear:LinearHead",
        "attention": "mejaj.zoo.networks.attention:AttentionHead",
        "item-detectors": "mejaj.zoo.networks.items:ItemDetectors",
        "item-linear": "mejaj.zoo.networks.items:LinearItems",
        "timm": "mejaj.zoo.networks.backbone:TimmBackbone",
        "bilstm": "mejaj.zoo.networks.recurrent:BiLSTMNetwork",
        "gru": "mejaj.zoo.networks.recurrent:GRUNetwork",
        "cnn": "mejaj.zoo.networks.convolutional:CNNNetwork",
        "svm": "mejaj.zoo.networks.classical:SVMNetwork",
        "knn": "mejaj.zoo.networks.classical:KNNNetwork",
        "random-forest": "mejaj.zoo.networks.classical:ForestNetwork",
        "naive-bayes": "mejaj.zoo.networks.classical:NaiveBayesNetwork",
        "cnn-lstm": "mejaj.zoo.networks.convolutional:CNNLSTMNetwork",
        "cnn-bilstm": "mejaj.zoo.networks.convolutional:CNNBiLSTMNetwork",
    },
}


def builtin_recipes() -> dict[str, Path]:
    """The recipes that ship, by `folder/name`."""
    files = sorted(Path(mejaj.recipes.__file__).parent.glob("*/*.yaml"))
    return {f"{path.parent.name}/{path.stem}": path for path in files}


def is_dialog(recipe: str) -> bool:
    """Whether a built-in recipe, by `folder/name`, is for `mejaj dialog` and so trains nothing."""
    return recipe.startswith("personatab/")


def builtin_models() -> dict[str, Path]:
    """The folders of the trained models that ship, by name."""
    zoo = importlib.util.find_spec("mejaj.zoo")
    configs = Path(zoo.origin).parent.glob("weights/*/config.json") if zoo and zoo.origin else ()
    return {path.parent.name: path.parent for path in sorted(configs, key=lambda path: path.parent.name)}


def _location(kind: Kind, name: str) -> tuple[str, str]:
    if name not in REGISTRY[kind]:
        raise RecipeError(f"There is no {kind} named '{name}'. {suggest(name, REGISTRY[kind])}")
    module, _, attribute = REGISTRY[kind][name].partition(":")
    return module, attribute


def resolve(kind: Kind, name: str) -> type:
    """Import the class registered under a name."""
    module, attribute = _location(kind, name)
    return getattr(importlib.import_module(module), attribute)


def name_of(cls: type) -> tuple[Kind, str]:
    """The kind and name under which a class is registered."""
    location = f"{cls.__module__}:{cls.__name__}"
    for kind, table in REGISTRY.items():
        for name, registered in table.items():
            if registered == location:
                return kind, name
    raise RecipeError(f"{cls.__name__} has no registered name. Add '{location}' to mejaj.core.registry.REGISTRY.")


@cache
def definition(kind: Kind, name: str) -> ast.ClassDef:
    """A registered class's parsed source, which shows its options and docstring without importing torch."""
    module, attribute = _location(kind, name)
    spec = importlib.util.find_spec(module)
    if spec is None or spec.origin is None:
        raise RecipeError(f"The {kind} '{name}' is registered in {module}, which is not installed.")
    tree = ast.parse(Path(spec.origin).read_text(encoding="utf-8"))
    return next(node for node in tree.body if isinstance(node, ast.ClassDef) and node.name == attribute)


def declared_options(kind: Kind, name: str) -> list[tuple[str, ast.expr, ast.expr | None]]:
    """The name, annotation and default of each keyword-only parameter of a registered class's own `__init__`."""
    return [
        (argument.arg, argument.annotation or ast.Name("object"), default)
        for node in definition(kind, name).body
        if isinstance(node, ast.FunctionDef) and node.name == "__init__"
        for argument, default in zip(node.args.kwonlyargs, node.args.kw_defaults, strict=True)
    ]
