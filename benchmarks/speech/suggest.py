"""Fine-tuning on suggested clips, beside random ones: python -m benchmarks.speech.suggest DATA_FOLDER [MODEL]

MODEL is one linear head on frozen features. Each clip is encoded once, through the cache. The clips are chosen by the
code of `mejaj suggest`, and the head is solved by that of `mejaj finetune`, without its one epoch of polishing.
"""

import argparse
from collections import defaultdict
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch

import mejaj
from benchmarks.recording import record
from benchmarks.speech.corpora import dataset, read_spanish
from benchmarks.tables import Rows, results
from mejaj.core.schema import DataOptions
from mejaj.datamodules import load_corpus
from mejaj.datamodules.batches import Batch
from mejaj.datamodules.corpora.emotion import read_ravdess
from mejaj.datamodules.features.sets import feature_set
from mejaj.datamodules.heard.overlap import find_unheard
from mejaj.datamodules.manifest.corpus import Corpus
from mejaj.evaluation.reports.pages import show
from mejaj.evaluation.scores.metrics import overall, statistics
from mejaj.training.suggestions import describe
from mejaj.zoo import Model
from mejaj.zoo.modules.supervised import module_for
from mejaj.zoo.modules.warm_start import warm_start
from mejaj.zoo.selection import most_informative

NAME = "suggest"
CORPORA = {"ravdess": ("RAVDESS", read_ravdess), "spanish": ("The Spanish set", read_spanish)}
DRAWS, RANDOM_SETS, COUNT, TEST_SHARE = 10, 3, 40, 0.3
WAYS = {"random": "40 random", "suggested": "40 suggested", "unnamed": "40 suggested, speakers not named"}
WAYS |= {"twice": "80 random"}


class Tuner:
    """Fine-tunes a model on some rows of a corpus, whose features are in memory."""

    def __init__(self, source: Model, corpus: Corpus) -> None:
        self.source, self.corpus, features = source, corpus, feature_set(corpus, source.featurizer)
        self.key, self.features = features.key, torch.stack(list(map(features.get, range(len(features.seconds)))))
        self.speakers = np.unique(corpus.names("speaker"), return_inverse=True)[1]

    def batch(self, rows: np.ndarray) -> Batch:
        stretches = self.corpus.stretches
        own = stretches.rows[parts := np.flatnonzero(np.isin(stretches.rows, rows))]
        seconds = torch.from_numpy((rows[:, None] == own) * stretches.seconds[parts]).float()
        inputs = {self.key: (self.features[parts], torch.ones(len(parts), dtype=torch.long))}
        targets, units = (torch.from_numpy(values[own]) for values in (self.corpus.targets, self.speakers))
        return Batch(inputs, targets, units=units, shares=seconds / seconds.sum(1, keepdim=True))

    @torch.no_grad()
    def uar(self, rows: np.ndarray, test: Batch) -> float:
        """A class that the rows lack counts as always wrong."""
        train, labels = self.batch(rows), self.corpus.task.labels
        classes, train.targets = train.targets.unique(return_inverse=True)
        task = mejaj.Task(kind="classes", labels=[labels[own] for own in classes])
        module = module_for(Model(task, self.source.featurizer, self.source.network.finetune_settings()["network"]))
        warm_start(module, self.source, [train])
        module.start([train])
        scores = np.eye(len(labels))[classes[test.clip_means(module.model.eval().scores(test)).argmax(1)]]
        return float(
            overall("classes", statistics("classes", test.of_clips(test.targets).numpy(), scores).sum(0))["uar"]
        )


def measure(source: Model, corpus: Corpus) -> dict[str, list[float]]:
    """Each draw tests some of the speakers, and chooses among the clips of the others."""
    features, scores = describe(source, corpus)
    tuner, found = Tuner(source, corpus), defaultdict(list)
    for random in map(np.random.default_rng, range(DRAWS)):
        people = tuner.speakers.max() + 1
        tested = np.isin(tuner.speakers, random.permutation(people)[: round(TEST_SHARE * people)])
        pool, test = np.flatnonzero(~tested), tuner.batch(np.flatnonzero(tested))
        for way, speakers in {"suggested": tuner.speakers[pool], "unnamed": np.zeros_like(pool)}.items():
            chosen = most_informative(features[pool], scores[pool], torch.from_numpy(speakers), COUNT)
            found[way].append(tuner.uar(pool[chosen], test))
        for way, count in {"random": COUNT, "twice": 2 * COUNT}.items():
            found[way].append(np.mean([tuner.uar(random.permutation(pool)[:count], test) for _ in range(RANDOM_SETS)]))
    return found


def table() -> Rows:
    yield "Model", "Corpus", *WAYS.values(), "Gain, with its standard error"
    for model, entry in results(NAME).items():
        draws = {title: entry[name] for name, (title, _) in CORPORA.items()}
        draws["**Mean**"] = {way: np.mean([own[way] for own in draws.values()], 0) for way in WAYS}
        for title, own in draws.items():
            gains = 100 * np.subtract(own["suggested"], own["random"])
            gain = f"{gains.mean():+.1f} ± {gains.std(ddof=1) / len(gains) ** 0.5:.1f}"
            yield f"`{model}`", title, *(show(np.mean(own[way]), "uar") for way in WAYS), gain


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help=f"holds the folders {' and '.join(CORPORA)}")
    parser.add_argument("model", nargs="?", default="emotion")
    options = parser.parse_args()
    source, entry = mejaj.load(options.model, device="cpu"), {}
    for name, (_, read) in CORPORA.items():
        rows = dataset(read(options.data / name)[["audio", "label", "speaker"]])
        corpus = replace(load_corpus(rows, DataOptions(skip_unreadable=True)), listening=source.listening)
        assert find_unheard(source.heard, corpus, vouched=True).rows.all(), f"{options.model} has heard {name}."
        entry[name] = measure(source, corpus)
        print(name, {way: round(float(np.mean(draws)), 4) for way, draws in entry[name].items()}, flush=True)
    record(NAME, {options.model: entry})


if __name__ == "__main__":
    main()
