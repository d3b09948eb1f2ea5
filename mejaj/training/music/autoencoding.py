"""Training a VAE inside a fold, and saying what audio a run's VAEs have heard."""

import importlib.metadata
from collections.abc import Mapping
from dataclasses import replace

import numpy as np
from safetensors.torch import load, save

from mejaj.core.console import say
from mejaj.core.schema import Recipe, Training
from mejaj.datamodules.distributed import from_first, rank, world_size
from mejaj.datamodules.features.cache import Store, key_of
from mejaj.datamodules.features.sets import FeatureSet
from mejaj.datamodules.music.grams import CodeSet, GramSet
from mejaj.datamodules.music.songs import song_digests
from mejaj.datamodules.splits import Fold, Split
from mejaj.featurizers.papers.vae import VAEEncoder
from mejaj.training.runtime.context import History, Job
from mejaj.training.runtime.randomness import seeded

_ATTEMPTS = 3
_SETTINGS = {"epochs", "lr", "weight_decay", "batch_size", "accumulate", "precision"}


def fit_vae(like: VAEEncoder, grams: GramSet, training: Training, job: Job, stage: str) -> tuple[VAEEncoder, History]:
    """A copy of a VAE, trained on some grams. One that collapses is started again with another seed, twice."""
    from mejaj.training.runtime.trainer import (
        run_epochs,  # Lightning takes seconds to import, which no error should wait for.
    )
    from mejaj.zoo.modules.vae import VAE, CollapseError

    def attempt(number: int) -> tuple[VAEEncoder, History]:
        seed, name = job.seed + number, f"vae-{number + 1}" if number else "vae"
        with seeded(seed):
            featurizer: VAEEncoder = like.spec().build()
        if like.trained:
            featurizer.load_state_dict(like.state_dict())
        module = VAE(featurizer, lr=training.lr, weight_decay=training.weight_decay)
        settings, own = training.model_copy(update={"patience": None}), replace(job, seed=seed)
        return featurizer, run_epochs(module, grams.loader(training.batch_size, seed), settings, own, stage, name)

    for number in range(_ATTEMPTS - 1):
        try:
            return attempt(number)
        except CollapseError:
            say(f"The VAE of {stage} collapsed, so it starts again with another seed.")
    return attempt(_ATTEMPTS - 1)


def _trained_on(source: CodeSet, rows: np.ndarray, training: Training, job: Job, stage: str) -> CodeSet:
    """Runs that differ only in their classifier find the same VAE in the cache."""
    settings = source.featurizer.spec().model_dump(mode="json"), training.model_dump(include=_SETTINGS), job.seed
    arithmetic = source.device.type, world_size(), importlib.metadata.version("mejaj")
    store, key = Store("vaes"), key_of(settings, arithmetic, [source.corpus.scans[row].digest for row in rows])
    if (entry := from_first(lambda: store.get(key))) is None:
        quiet = replace(job, advance=lambda steps=1: None)
        featurizer, _ = fit_vae(source.featurizer, GramSet(source.grams, rows), training, quiet, stage)
        if not rank():
            store.put(key, weights=np.frombuffer(save(featurizer.cpu().state_dict()), np.uint8))
    else:
        featurizer = source.featurizer.spec().build()
        featurizer.load_state_dict(load(entry["weights"].tobytes()))
    codes = source.through(featurizer)
    codes.prepare()
    return codes


def fold_features(
    recipe: Recipe, features: Mapping[str, FeatureSet], fold: Fold, job: Job, stage: str
) -> dict[str, FeatureSet]:
    """Each member's input, with every untrained VAE replaced by one trained on the fold's training rows."""
    fitted = dict(features)
    for name, member in recipe.learners().items():
        if isinstance(source := features[name], CodeSet) and not source.featurizer.trained:
            own = f"{stage}.{name}" if recipe.members else stage
            fitted[name] = _trained_on(source, fold.train, member, job, own)
    return fitted


def with_vae_named(split: Split, features: Mapping[str, FeatureSet]) -> Split:
    """The split, with a protocol that says whether a VAE has heard the audio that is scored."""
    remarks = []
    for source in features.values():
        for vae in (part for part in source.featurizer.modules() if isinstance(part, VAEEncoder)):
            tested = np.unique(np.concatenate([fold.test for fold in split.folds]))
            if not vae.trained:
                remarks.append("VAE trained within each fold")
            elif heard := vae.has_heard(song_digests(source.corpus))[tested].sum():
                remarks.append(f"VAE heard {heard} of the {len(tested)} held-out clips")
            else:
                remarks.append("VAE trained on other recordings")
    return replace(split, protocol=", ".join([split.protocol, *dict.fromkeys(remarks)]))
