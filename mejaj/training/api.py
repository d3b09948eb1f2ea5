"""The functions behind `mejaj.train` and its siblings. Each checks its settings before it imports torch."""

from __future__ import annotations

import os
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

from mejaj.core.components.registry import builtin_models, names
from mejaj.core.components.specs import FeaturizerSpec, options_of
from mejaj.core.console import say, silence
from mejaj.core.errors import DataError, MejajError
from mejaj.core.files import refuse_existing
from mejaj.core.recipes import checked, find_recipe, load_recipe, override
from mejaj.core.schema import CorpusOptions, EvaluationOptions, SuggestionOptions
from mejaj.training.launch import run_recipe
from mejaj.training.runtime.setup import Setup
from mejaj.training.search.space import pinned
from mejaj.training.workspace import refuse_foreign

if TYPE_CHECKING:
    from lightning.pytorch import Callback
    from lightning.pytorch.loggers import Logger

    from mejaj.datamodules.listening.recordings import Input
    from mejaj.datamodules.manifest.inspection import Inspection
    from mejaj.datamodules.manifest.sources import Data
    from mejaj.featurizers.base import AudioFeaturizer
    from mejaj.training.run import Run
    from mejaj.zoo.predictor import Predictor

PathLike = str | os.PathLike[str]


def _sources(data: Data | Sequence[Data] | None) -> list[Data]:
    sources = list(data) if isinstance(data, list | tuple) else [] if data is None else [data]
    if not sources:
        raise DataError("No data was given. Add --data with a folder of class folders, a table or a known corpus.")
    return sources


def _free_folder(out: PathLike) -> Path:
    refuse_existing(path := Path(out).expanduser())
    return path


def _run_folder(out: PathLike | None) -> Path | None:
    if out is None:
        return None
    refuse_foreign(path := Path(out).expanduser())
    return path


def _with_logger(overrides: dict[str, Any], logger: object) -> dict[str, Any]:
    return overrides | {"logger": logger} if isinstance(logger, str) else overrides


def train(
    recipe: PathLike = "speech",
    data: Data | Sequence[Data] | None = None,
    out: PathLike | None = None,
    *,
    devices: int | None = None,
    callbacks: Callback | Sequence[Callback] = (),
    logger: str | Logger | Sequence[Logger] | None = None,
    **overrides: Any,
) -> Run:
    """Cross-validate a recipe, fit it on all the data, and write a run folder. The same call continues a stopped run.

    Args:
        recipe: A name from `mejaj list`, or a YAML file.
        data: Class folders, a table, `hf:ORG/NAME`, `ravdess:PATH`, a `datasets.Dataset`, or a list of these to merge.
        out: A new folder; by default the first free one of `runs/RECIPE`, `runs/RECIPE-2`, ...
        devices: The number of GPUs on each node, or of processes where there is no GPU.
        callbacks: Lightning's callbacks, for the Trainer of each fold and member.
        logger: `csv`, `tensorboard`, `wandb`, or Lightning's loggers. The CSV files are always written.
        overrides: Recipe keys, such as `split="holdout"` or `featurizer={"layers": [4, 5]}`.

    Returns:
        The run, with its `path`, held-out `scores`, `metrics` and `model`.

    Raises:
        MejajError: The recipe, the data or the folder cannot be used, or training diverged.
    """
    settings, name = pinned(load_recipe(recipe, _with_logger(overrides, logger)), overrides), find_recipe(recipe).stem
    sources = _sources(settings.data if data is None else data)
    folder, setup = _run_folder(out), Setup.of(devices, callbacks, logger)

    with silence(setup.devices.rank > 0):
        return run_recipe(settings, name, sources, folder, setup)


def finetune(
    model: PathLike | Predictor,
    data: Data | Sequence[Data],
    out: PathLike | None = None,
    *,
    devices: int | None = None,
    callbacks: Callback | Sequence[Callback] = (),
    logger: str | Logger | Sequence[Logger] | None = None,
    **overrides: Any,
) -> Run:
    """Adapt a trained model to new data, score it before and after, and write a run folder. The model is not altered.

    Args:
        model: A built-in name, a run or model folder, a Hub id, or a loaded model.
        data: As for `train`. Its labels may differ from the model's.
        out: A new folder; by default the first free one of `runs/finetune`, `runs/finetune-2`, ...
        devices: As for `train`.
        callbacks: As for `train`.
        logger: As for `train`.
        overrides: Recipe keys. `depth` is `head` (the default), `lora` or `full`.

    Returns:
        The run. Its `metrics["finetuning"]` has the scores before and after.

    Raises:
        MejajError: As for `train`, or the model cannot be loaded.
    """
    sources, folder, setup = _sources(data), _run_folder(out), Setup.of(devices, callbacks, logger)
    from mejaj.training.finetune import SourceModel, address_of

    with silence(setup.devices.rank > 0):
        source_model = SourceModel(address_of(model))
        settings = pinned(source_model.recipe(_with_logger(overrides, logger)), overrides)
        return run_recipe(settings, "finetune", sources, folder, setup, source_model)


def evaluate(
    model: PathLike | Predictor, data: Data | Sequence[Data], out: PathLike | None = None, **options: Any
) -> Run:
    """Score a trained model on some data, among the labels that the two share.

    Args:
        model: A built-in name, a run or model folder, a Hub id, or a loaded model.
        data: As for `train`.
        out: A new folder for the predictions and the report; by default nothing is written.
        options: The recipe keys for data, such as `speaker`, and `adapt`.

    Returns:
        The run, with its `scores` and `metrics`.

    Raises:
        MejajError: The model or the data cannot be read, or they share too few labels.
    """
    settings, sources = checked(EvaluationOptions, override({}, options)), _sources(data)
    folder = None if out is None else _free_folder(out)
    from mejaj.training.evaluate import score_model
    from mejaj.zoo.storage.loading import load

    if isinstance(model, str | os.PathLike):
        return score_model(load(model), Path(model).resolve().name, sources, settings, folder)
    return score_model(model, "model", sources, settings, folder)


def check(data: Data | Sequence[Data], **options: Any) -> Inspection:
    """Decode all of some data and describe it.

    Args:
        data: As for `train`.
        options: The recipe keys for data and splits.

    Returns:
        Its counts, duplicates, unreadable files and split. It prints as `mejaj check` does.

    Raises:
        MejajError: The data has no clips or no labels to describe.
    """
    settings, sources = checked(CorpusOptions, override({}, options)), _sources(data)
    from mejaj.datamodules.manifest.corpus import check_audio
    from mejaj.datamodules.manifest.inspection import inspect_corpus
    from mejaj.datamodules.manifest.table import read_data

    return inspect_corpus(*check_audio(read_data(sources, settings)), settings)


def suggest(model: PathLike | Predictor, data: Data | Sequence[Data], out: PathLike, **options: Any) -> list[str]:
    """Write a table of the unlabelled clips most worth labelling. With its labels filled in, `finetune` takes it.

    Args:
        model: A built-in name, a run or model folder, a Hub id, or a loaded model.
        data: A folder of clips in any layout, or as for `train`. Labels in it are not read.
        out: A new `.csv` file.
        options: `count`, which is 40 by default, and the recipe keys for data, such as `speaker` and `where`.

    Returns:
        The ids of the clips, best first.

    Raises:
        MejajError: The model or the data cannot be read, or `out` exists.
    """
    settings, sources = checked(SuggestionOptions, override({}, options)), _sources(data)
    if (path := Path(out).expanduser()).suffix.lower() != ".csv":
        raise MejajError(f"{out} must end in .csv.")
    refuse_existing(path, folder=False)
    from mejaj.training.suggestions import suggest_clips
    from mejaj.zoo.storage.loading import load

    return suggest_clips(load(model) if isinstance(model, str | os.PathLike) else model, sources, settings, path)


def _is_model(given: object) -> bool:
    """Whether something names or is a model. A featurizer's name wins, and a bare unknown word is taken for one."""
    if not isinstance(given, str):
        return isinstance(given, os.PathLike) or hasattr(given, "stream_embeddings")
    return given not in names("featurizer") and (given in builtin_models() or "/" in given or Path(given).exists())


def _embed(model: Any, inputs: Input | Iterable[Input], out: Path, timeline: bool) -> None:
    from mejaj.zoo.embeddings import write_embeddings
    from mejaj.zoo.storage.loading import load

    loaded = load(model) if isinstance(model, str | os.PathLike) else model
    count, size = write_embeddings(loaded.stream_embeddings(inputs, timeline=timeline), out)
    say(f"Wrote {count} embedding(s) of {size} values to {out}")


def featurize(
    featurizer: PathLike | AudioFeaturizer | Predictor,
    /,
    inputs: Input | Iterable[Input],
    out: PathLike,
    *,
    timeline: bool = False,
    **options: Any,
) -> None:
    """Write the features of audio files or folders, or a model's embeddings of them, to a file.

    Args:
        featurizer: A featurizer, by its name in `mejaj list` or built; or a model, as for `evaluate`.
        inputs: Audio files, folders of them, or `(samples, sample_rate)` pairs.
        out: A new `.parquet`, `.csv` or `.npz` file.
        timeline: With a model, write a row for each stretch of speech instead of each recording.
        options: Those of a featurizer that is given by name. It works at 16 kHz unless they give a `sample_rate`.

    Raises:
        MejajError: An option is wrong, an input cannot be read, or `out` exists.
    """
    path = Path(out).expanduser()
    if path.suffix.lower() not in (".parquet", ".csv", ".npz"):
        raise MejajError(f"{out} must end in .parquet, .csv or .npz.")
    refuse_existing(path, folder=False)
    if _is_model(featurizer):
        if options:
            raise MejajError(f"{next(iter(options))}= is a featurizer's option. A model brings its own settings.")
        return _embed(featurizer, inputs, path, timeline)
    if timeline:
        raise MejajError("A timeline needs a model, such as emotion. A featurizer gives a row for each frame.")
    if isinstance(featurizer, str):
        rate = {"sample_rate": 16_000} if "sample_rate" in options_of("featurizer", featurizer).model_fields else {}
        built: AudioFeaturizer = checked(FeaturizerSpec, override({"name": featurizer, **rate}, options)).build()
    elif options:
        raise MejajError("Options apply to a featurizer that is given by name. Pass them to its class instead.")
    else:
        built = cast("AudioFeaturizer", featurizer)
    from mejaj.datamodules.features.export import export_features

    count = export_features(built, inputs, path)
    say(f"Wrote {built.size} features of {count} input(s), computed at {built.sample_rate} Hz, to {out}")
