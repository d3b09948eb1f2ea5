"""Choosing the `speech` recipe's layers and taps without test speakers.

python -m benchmarks.speech.selection DATA_FOLDER

In each fold, every candidate is scored by leaving out one training speaker at a time. `inner` is that score's mean
over the folds. `nested` is the test score when each fold uses its own best candidate, which no choice has flattered.
"""

import argparse
import itertools
from pathlib import Path

import numpy as np
import torch

from benchmarks.recording import record
from mejaj.core.schema import SplitOptions
from mejaj.datamodules import FeatureSet, load_corpus, make_split
from mejaj.evaluation.scores.metrics import overall, statistics
from mejaj.featurizers import WhisperEncoder
from mejaj.zoo import ridge

TAPS = (("output",), ("attention", "hidden"), ("output", "attention", "hidden"))
CANDIDATES = {
    f"{first}-{first + 3} {'+'.join(taps)}": [
        f"layer{layer}_{tap}" for layer in range(first, first + 4) for tap in taps
    ]
    for first, taps in itertools.product(range(1, 6), TAPS)
}


def uar(truth: np.ndarray, scores: torch.Tensor) -> float:
    return float(overall("classes", statistics("classes", truth, scores.numpy()).sum(0))["uar"])


def score_fold(blocks, truth, units, fold) -> dict[str, tuple[float, torch.Tensor]]:
    """Each candidate's inner UAR and its scores for the test clips, with a ridge penalty of 1."""
    count, order = len(fold.train), np.concatenate([fold.train, fold.test])
    products = {}
    for name, block in blocks.items():
        scaled = (block[order] - block[fold.train].mean(0)) / (block[fold.train].std(0) + 1e-6)
        products[name] = ridge._kernel(scaled)[:, :count] * block.shape[1]
    targets = torch.eye(truth.max() + 1)[truth[fold.train]]
    weights = 1 / (targets @ targets.mean(0)) / targets.shape[1]
    rows = ridge.Rows(targets, targets, weights, torch.from_numpy(units[fold.train]))

    def loss(outputs: torch.Tensor) -> torch.Tensor:
        return (torch.nn.functional.cross_entropy(outputs, targets, reduction="none") * weights).mean()

    results = {}
    for name, parts in CANDIDATES.items():
        kernel = sum(products[part] for part in parts) / sum(blocks[part].shape[1] for part in parts)
        factor = ridge._factor(kernel[:count], rows, 1.0)
        inner = ridge.held_out(factor, rows)
        matrix, bias = ridge.calibrate(inner, loss)
        test = kernel[count:] @ torch.cholesky_solve(targets, factor)
        results[name] = uar(truth[fold.train], inner @ matrix + bias), test @ matrix + bias
    return results


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="holds the folders ravdess and banglaser")
    options = parser.parse_args()
    encoder = WhisperEncoder(layers=range(1, 9), taps=TAPS[-1])
    owners = np.array(["_".join(column.split("_")[:2]) for column in encoder.columns])
    for name, protocol in (("ravdess", "emobox"), ("banglaser", "speaker")):
        corpus = load_corpus(f"{name}:{options.data / name}")
        split, source = make_split(corpus, SplitOptions(split=protocol)), FeatureSet(corpus, encoder)
        source.prepare()
        features = torch.cat([source.get(row).T for row in range(len(corpus))])
        blocks = {owner: features[:, owners == owner] for owner in set(owners)}
        folds = [score_fold(blocks, corpus.targets, split.units, fold) for fold in split.folds]
        chosen = [max(fold, key=lambda candidate, fold=fold: fold[candidate][0]) for fold in folds]
        truth = corpus.targets[np.concatenate([fold.test for fold in split.folds])]
        entry = {
            "inner": {candidate: float(np.mean([fold[candidate][0] for fold in folds])) for candidate in CANDIDATES},
            "chosen": chosen,
            "nested": uar(truth, torch.cat([fold[best][1] for fold, best in zip(folds, chosen, strict=True)])),
        }
        record("selection", {name: entry})
        print(
            name, {candidate: round(100 * score, 1) for candidate, score in entry["inner"].items()}, chosen, flush=True
        )


if __name__ == "__main__":
    main()
