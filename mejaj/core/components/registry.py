"""The names that recipes and saved models may use. A file can name a class only through this table or `register`."""

import ast
import importlib.util
import inspect
import pkgutil
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Any, Literal, TypeVar

import mejaj.recipes
from mejaj.core.components.corpora import BUILTIN_CORPORA, KnownCorpus
from mejaj.core.components.options import Option, signature_options, written_options
from mejaj.core.components.plugins import REGISTERED, is_name, load_installed
from mejaj.core.errors import RecipeError, suggest

Kind = Literal["featurizer", "transform", "network"]
Target = TypeVar("Target", bound=Callable[..., Any])

BASES: dict[Kind, str] = {
    "featurizer": "mejaj.featurizers.AudioFeaturizer",
    "transform": "mejaj.featurizers.WaveformTransform",
    "network": "mejaj.zoo.Network",
}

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
        "segments": "mejaj.featurizers.papers.segments:Segments",
        "vae": "mejaj.featurizers.papers.vae:VAEEncoder",
        "whisper": "mejaj.featurizers.pretrained.whisper:WhisperEncoder",
        "w2v-bert": "mejaj.featurizers.pretrained.w2v_bert:W2vBertEncoder",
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


def builtin_models() -> dict[str, Path]:
    """The folders of the trained models that ship, by name."""
    zoo = importlib.util.find_spec("mejaj.zoo")
    configs = Path(zoo.origin).parent.glob("weights/*/config.json") if zoo and zoo.origin else ()
    return {path.parent.name: path.parent for path in sorted(configs, key=lambda path: path.parent.name)}


@dataclass(frozen=True, eq=False)
class Registration:
    """A class from outside the package. Its options are read at once, while its module's names are at hand."""

    cls: type
    options: list[Option]


def register(kind: Kind | Literal["corpus"], name: str, **facts: Any) -> Callable[[Target], Target]:
    """A decorator that gives a class or a corpus reader a name for recipes, DATA and saved models.

    A class's options are the parameters of its `__init__`, inherited ones included, after a network's two sizes.

    Args:
        kind: `network` for a subclass of `Network`, `featurizer` for one of `AudioFeaturizer`, `transform` for one of
            `WaveformTransform`, or `corpus` for a function from a folder to a table with a row for each clip.
        name: Two or more lower-case letters, digits, `-` and `_`.
        facts: For a corpus, what a model's card says of it: `credit`, `licence`, `source` and `language`; and
            `sections`, a function from its rows to the `(heading, HTML)` pairs that it adds to a run's report.

    Returns:
        The decorator, which gives back what it is given.

    Raises:
        RecipeError: The name is taken or badly formed, or the class has the wrong base.
    """
    if kind not in REGISTERED:
        raise RecipeError(f"Nothing can be registered as a '{kind}'. {suggest(str(kind), REGISTERED)}")
    if not is_name(name):
        raise RecipeError(f"{name!r} is no name for a {kind}. Use two or more lower-case letters, digits, - and _.")
    if name in ({*BUILTIN_CORPORA, "hf"} if kind == "corpus" else REGISTRY[kind]):
        raise RecipeError(f"The {kind} '{name}' is built in. Choose another name.")

    def add(target: Any) -> Any:
        if earlier := REGISTERED[kind].get(name):  # The same module may replace it, as a notebook's cell does.
            module = (earlier.reader if kind == "corpus" else earlier.cls).__module__
            if module != target.__module__:
                raise RecipeError(f"The {kind} '{name}' is already registered, by {module}. Choose another name.")
        if kind == "corpus":
            summary = (inspect.getdoc(target) or "").partition("\n")[0].removesuffix(".")
            REGISTERED[kind][name] = replace(KnownCorpus(target, summary), **facts)
        elif facts or not isinstance(target, type) or kind_of(target) != kind:
            raise RecipeError(f"A {kind} is a subclass of {BASES[kind]}, registered by its kind and name alone.")
        else:
            REGISTERED[kind][name] = Registration(target, signature_options(kind, target))
        return target

    return add


def kind_of(cls: type) -> Kind | None:
    """The kind of component that a class is, by its bases."""
    own = {base.__name__ for base in cls.__mro__ if base.__module__.startswith("mejaj.")}
    return next((kind for kind, base in BASES.items() if base.rpartition(".")[2] in own), None)


def names(kind: Kind) -> list[str]:
    """Every name of a kind, with those of the installed plug-ins."""
    load_installed()
    return [*REGISTRY[kind], *REGISTERED[kind]]


def registration(kind: Kind, name: str) -> Registration | None:
    """What was registered from outside under a name; None if the name is built in."""
    if name not in REGISTRY[kind] and name not in REGISTERED[kind] and name not in names(kind):
        raise RecipeError(f"There is no {kind} named '{name}'. {suggest(name, names(kind))}")
    return REGISTERED[kind].get(name)


def resolve(kind: Kind, name: str) -> type:
    """Import the class registered under a name."""
    return outside.cls if (outside := registration(kind, name)) else pkgutil.resolve_name(REGISTRY[kind][name])


def _location(cls: type) -> str:
    return f"{cls.__module__}:{cls.__qualname__}"


def name_of(cls: type) -> tuple[Kind, str]:
    """The kind and name under which a class is registered."""
    for kind, table in REGISTRY.items():
        for name, location in (table | {name: _location(own.cls) for name, own in REGISTERED[kind].items()}).items():
            if location == _location(cls):
                return kind, name
    raise unregistered(cls)


def unregistered(cls: type) -> RecipeError:
    """The error for a class that has no name, which tells how to give it one."""
    own = kind_of(cls)
    base = "" if own else f"write it as a subclass of {BASES['network']} or {BASES['featurizer']}, and "
    return RecipeError(
        f"{cls.__name__} has no registered name, so a model with it cannot be saved. To give it one, {base}"
        f"put @mejaj.register({repr(own) if own else 'KIND'}, NAME) above the class."
    )


@cache
def _definitions(kind: Kind, name: str) -> list[ast.ClassDef]:
    """A built-in class's parsed source and that of its bases in the same file, which are read without torch."""
    module, _, attribute = REGISTRY[kind][name].partition(":")
    spec = importlib.util.find_spec(module)
    if spec is None or spec.origin is None:
        raise RecipeError(f"The {kind} '{name}' is registered in {module}, which is not installed.")
    tree = ast.parse(Path(spec.origin).read_text(encoding="utf-8"))
    classes, found = {node.name: node for node in tree.body if isinstance(node, ast.ClassDef)}, []
    while attribute in classes:
        found.append(classes[attribute])
        attribute = ast.unparse(found[-1].bases[0])
    return found


def docstring(kind: Kind, name: str) -> str:
    """What a registered class says of itself."""
    outside = registration(kind, name)
    return inspect.cleandoc((outside.cls.__doc__ if outside else ast.get_docstring(_definitions(kind, name)[0])) or "")


def class_attribute(kind: Kind, name: str, attribute: str) -> Any:
    """What a registered class sets an attribute to, or None. In a built-in class, that is a literal in its file."""
    if outside := registration(kind, name):
        return getattr(outside.cls, attribute, None)
    lines = [node for cls in _definitions(kind, name) for node in cls.body if isinstance(node, ast.Assign)]
    return next((ast.literal_eval(line.value) for line in lines if ast.unparse(line.targets[0]) == attribute), None)


def declared_options(kind: Kind, name: str) -> list[Option]:
    """The options of a registered class."""
    if outside := registration(kind, name):
        return outside.options
    written = written_options(_definitions(kind, name))
    return signature_options(kind, resolve(kind, name)) if written is None else written
