"""Scoring a trained model on other data."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from mejaj.core.console import say
from mejaj.core.errors import DataError, some
from mejaj.core.files import new_folder
from mejaj.core.schema import EvaluationOptions
from mejaj.core.task import canonical
from mejaj.datamodules.features.sets import feature_set
from mejaj.datamodules.heard.overlap import find_unheard
from mejaj.datamodules.listening.corpora import listen
from mejaj.datamodules.manifest.corpus import Corpus, load_corpus
from mejaj.datamodules.manifest.sources import Data
from mejaj.datamodules.splits import Fold, Split, Unheard
from mejaj.evaluation.scores.contrasts import contrast_sections
from mejaj.evaluation.scores.results import measure
from mejaj.featurizers.pretrained.text import only_text
from mejaj.training.adaptation import adaptation, adapted_rows, speakers_of
from mejaj.training.run import Run
from mejaj.training.scoring import collect, score_items, score_rows, with_confounding, write_results
from mejaj.zoo.predictor import Predictor
from mejaj.zoo.vote import SoftVote


def _shared(model: Predictor, corpus: Corpus, unheard: Unheard) -> tuple[Corpus, list[str]]:
    """The unheard part of the corpus whose labels the model knows, and notes on what is left out."""
    known, given = model.task.positions(), corpus.task.positions()
    labels = [label for label in corpus.task.labels if canonical(label) in known]
    if len(labels) < (2 if model.task.kind == "classes" else 1):
        raise DataError(
            f"The model predicts {some(model.labels)}, and the data has {some(corpus.task.labels)}: too few are shared "
            "to score. Rename the data's labels, or name other columns with label=."
        )
    rows = np.arange(len(corpus))
    if model.task.kind == "classes":
        rows = rows[np.isin(corpus.targets, [given[canonical(label)] for label in labels])]
    notes = []
    if unknown := [label for label in corpus.task.labels if label not in labels]:
        notes.append(f"Left out, since the model lacks them: {some(unknown, 50)} ({len(corpus) - len(rows)} clips).")
    if unused := [label for label in model.labels if canonical(label) not in given]:
        notes.append(f"Left out, since the data lacks them: {some(unused, 50)}.")
    if not len(rows := rows[unheard.rows[rows]]):
        raise DataError(" ".join(["No score: no clip is left.", *unheard.notes, "Give it other speakers."]))
    return corpus.select(rows.tolist(), labels), notes


def _among(corpus: Corpus, model: Predictor, scores: np.ndarray) -> np.ndarray:
    """`score_rows` for the corpus's labels alone."""
    scores = scores[:, [model.task.positions()[label] for label in corpus.task.positions()]]
    return (scores + 1e-300) / (scores + 1e-300).sum(1, keepdims=True) if model.task.kind == "classes" else scores


def score_model(model: Predictor, name: str, data: Sequence[Data], options: EvaluationOptions, out: Path | None) -> Run:
    """Score the speakers that the model has not heard, choosing among the labels that the model and the data share."""
    kind = model.task.kind
    corpus = load_corpus(
        data,
        options.model_copy(update={"task": kind}),
        () if kind == "classes" else model.labels,
        only_text(model.featurizers()),
    )
    unheard = find_unheard(model.heard, replace(corpus, listening=model.listening), vouched=options.unheard)
    corpus, notes = _shared(model, corpus, unheard)
    corpus = listen(corpus, options, like=model.listening)
    if options.adapt:
        speakers_of(corpus)
    features = [feature_set(corpus, featurizer, device=model.device) for featurizer in model.eval().featurizers()]
    for source in features:
        source.prepare()
        notes += source.notes()
    rows = np.arange(len(corpus))
    checked = unheard.remark or f"unheard {'clips' if corpus.names('speaker') is None else 'speakers'}"
    split = Split(f"saved model, {checked}", [Fold(rows, rows)], rows, unheard.notes)
    scores = _among(corpus, model, score_rows(model, features, rows))
    members = model.names if isinstance(model, SoftVote) else []
    results = collect(corpus, split, [scores[None]], members, notes, [score_items(model, features, rows)])
    metrics = with_confounding(measure(results), corpus)
    if options.adapt:
        metrics["adaptation"] = adaptation(results, _among(corpus, model, adapted_rows(model, features, rows))[..., 0])
    say(*metrics["notes"])
    if out is not None:
        with new_folder(out) as folder:
            write_results(folder, results, metrics, name, corpus, contrast_sections(metrics))
    return Run(out, metrics, model)
