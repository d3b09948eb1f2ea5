"""Scoring with speaker adaptation, which hears test speakers' audio and is therefore reported apart."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from mejaj.core.errors import DataError
from mejaj.datamodules.features.sets import FeatureSet
from mejaj.datamodules.loaders import make_loader
from mejaj.datamodules.manifest.corpus import Corpus
from mejaj.evaluation.scores.contrasts import contrast
from mejaj.evaluation.scores.results import Results
from mejaj.training.scoring import score_rows
from mejaj.zoo.adaptation import centred_on
from mejaj.zoo.predictor import Predictor


def speakers_of(corpus: Corpus) -> np.ndarray:
    """Each row's speaker, which adaptation cannot do without."""
    if (speakers := corpus.column("speaker")) is None:
        raise DataError("adapt=true needs each clip's speaker. Name them with a speaker column or speaker=.")
    return speakers


def adapted_rows(model: Predictor, features: Sequence[FeatureSet], rows: np.ndarray) -> np.ndarray:
    """`score_rows`, with the model adapted to each speaker in turn on that speaker's clips among `rows`."""
    everyone = speakers_of(features[0].corpus)
    order = np.argsort(everyone[rows], kind="stable")
    parts = np.split(rows[order], np.unique(everyone[rows[order]], return_index=True)[1][1:])
    scores = [
        score_rows(centred_on(model, make_loader(features, own, np.zeros(len(everyone), int)).whole()), features, own)
        for own in parts
    ]
    return np.concatenate(scores)[np.argsort(order)]


def adaptation(results: Results, adapted: np.ndarray) -> dict[str, Any]:
    """The entry `adaptation` of `metrics.json`."""
    note = (
        "Adaptation hears each test speaker's unlabelled clips, so it does not compare with scores on unheard speakers."
    )
    return contrast(results, results.scores, adapted, list(range(len(results.task.labels))), note)
