"""Scoring held-out rows, and the run folder."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from mejaj.core.files import json_text
from mejaj.datamodules.batches import Batch
from mejaj.datamodules.distributed import gathered
from mejaj.datamodules.features.sets import FeatureSet
from mejaj.datamodules.leaving_out import column_values
from mejaj.datamodules.loaders import make_loader
from mejaj.datamodules.manifest.corpus import Corpus
from mejaj.datamodules.manifest.speakers import confounded, confounding_note
from mejaj.datamodules.splits import Split, natural_units
from mejaj.evaluation.reports.card import credit_lines
from mejaj.evaluation.reports.run import report_page
from mejaj.evaluation.scores.groups import groups_of
from mejaj.evaluation.scores.metrics import trivial_scores
from mejaj.evaluation.scores.results import Results, write_predictions
from mejaj.evaluation.scores.traits import agreement_of, items_of, levels_of
from mejaj.zoo.model import Model
from mejaj.zoo.predictor import Predictor
from mejaj.zoo.vote import SoftVote


@torch.no_grad()
def each_row(
    compute: Callable[[Batch], Tensor], model: Predictor, features: Sequence[FeatureSet], rows: np.ndarray, copy: int
) -> np.ndarray:
    """What `compute` gives for some rows, as the mean over their stretches. Under DDP every rank gets it all."""
    values, order = [], []
    for batch in make_loader(features, rows, np.zeros(len(features[0].corpus), int), copy=copy):
        if batch.weight:
            assert batch.rows is not None
            order.append(batch.of_clips(batch.rows).numpy())
            values.append(batch.clip_means(compute(batch.to(model.device)).cpu()).numpy())
    values, order = ([part for own in gathered(parts) for part in own] for parts in (values, order))
    found = np.concatenate(order)
    ranks = np.argsort(found)
    return np.concatenate(values)[ranks[np.searchsorted(found, rows, sorter=ranks)]].astype(float)


def score_rows(model: Predictor, features: Sequence[FeatureSet], rows: np.ndarray, copy: int = 0) -> np.ndarray:
    """`[rows, labels, 1 + members]`: the model's scores, followed by each member's if it is a vote."""

    def compute(batch: Batch) -> Tensor:
        if isinstance(model, SoftVote):
            members = model.member_scores(batch)
            return torch.cat([model.combine(members)[..., None], members], -1)
        return model.scores(batch)[..., None]

    return each_row(compute, model, features, rows, copy)


def score_items(model: Predictor, features: Sequence[FeatureSet], rows: np.ndarray) -> dict[str, Tensor]:
    """The network's `item_counts` for some rows, as `[rows, 3]` for each item. Most networks have none."""
    if not (isinstance(model, Model) and (network := model.network).item_names):
        return {}
    found = torch.from_numpy(
        each_row(lambda batch: network.item_counts(*model.scaled(batch)), model, features, rows, 0)
    )
    found[..., 0].round_()
    return dict(zip(network.item_names, found.unbind(1), strict=True))


def collect(
    corpus: Corpus,
    split: Split,
    scores: Sequence[np.ndarray],
    members: Sequence[str],
    notes: list[str],
    items: Sequence[Mapping[str, Tensor]] = (),
) -> Results:
    """Join the folds' `score_rows`, stacked over the test copies, in the corpus's order; and their `score_items`."""
    joined = np.concatenate(scores, axis=1)
    count = len(joined)
    tested = np.concatenate([fold.test for fold in split.folds])
    sizes, per_repeat = [len(fold.test) for fold in split.folds], sum(not fold.repeat for fold in split.folds)
    repeats, folds = np.divmod(np.repeat(np.arange(len(sizes)), sizes), per_repeat)
    order = np.lexsort((tested, repeats))
    rows, copies = np.tile(tested[order], count), np.repeat(np.arange(count), len(order))
    joined = np.concatenate(joined[:, order])
    trained = np.concatenate([fold.train for fold in split.folds])
    speakers = corpus.names("speaker")
    unit_name, units = natural_units(corpus)
    left_out = {split.column: column_values(corpus, split.column)[1][rows]} if split.column else {}
    return Results(
        task=corpus.task,
        protocol=split.protocol + (", with augmented test copies" if count > 1 else ""),
        ids=[corpus.ids[row] + (f"#copy{copy}" if copy else "") for row, copy in zip(rows, copies, strict=True)],
        originals=copies == 0,
        folds=np.tile(folds[order], count),
        repeats=np.tile(repeats[order], count),
        speakers=None if speakers is None else speakers[rows],
        units=units[rows],
        unit_name=unit_name or ("recording" if corpus.spoken else "text"),
        truth=corpus.targets[rows],
        scores=joined[..., 0],
        baseline=trivial_scores(corpus.task.kind, corpus.targets[trained], len(corpus.task.labels)),
        members={name: joined[..., place] for place, name in enumerate(members, 1)},
        notes=list(dict.fromkeys([*corpus.notes, *notes, *split.notes])),
        rows=rows,
        groups=groups_of(corpus, rows) | left_out,
        left_out=split.column,
        levels=levels_of(corpus, split.folds, rows, np.tile(np.repeat(np.arange(len(sizes)), sizes)[order], count)),
        items=items_of(corpus, split.folds, items),
        agreement=agreement_of(corpus, np.unique(rows)),
        votes=None if corpus.votes is None else corpus.votes[rows],
    )


def with_confounding(metrics: dict[str, Any], corpus: Corpus) -> dict[str, Any]:
    """The metrics with the labels that are `confounded` with speakers, and a note if there are any."""
    shares = confounded(corpus)
    return metrics | {"confounded": shares, "notes": metrics["notes"] + [confounding_note(shares)] * bool(shares)}


def credits_of(corpus: Corpus) -> list[str]:
    """A line for each known corpus among the data."""
    return credit_lines(source.corpus for source in corpus.sources if source.corpus)


def write_results(
    folder: Path,
    results: Results,
    metrics: dict[str, Any],
    title: str,
    corpus: Corpus,
    sections: Sequence[tuple[str, str]] = (),
) -> None:
    """Write `predictions.csv`, `metrics.json` and `report.html`, which ends with `sections` (heading, escaped HTML)."""
    write_predictions(results, folder / "predictions.csv")
    (folder / "metrics.json").write_text(json_text(metrics), encoding="utf-8")
    title = f"{title} on {', '.join(source.name for source in corpus.sources)}"
    page = report_page(results, metrics, title, credits_of(corpus), sections)
    (folder / "report.html").write_text(page, encoding="utf-8")
