"""The LightningDataModule."""

from collections.abc import Sequence
from typing import Any, Never, Self

import lightning
import numpy as np
from torch.utils.data import DataLoader

from mejaj.core.recipes import checked
from mejaj.core.schema import CorpusOptions
from mejaj.datamodules.features.sets import FeatureSet
from mejaj.datamodules.features.texts import feature_set
from mejaj.datamodules.loaders import make_loader
from mejaj.datamodules.manifest.corpus import load_corpus
from mejaj.datamodules.manifest.sources import Data
from mejaj.datamodules.splits import Fold, make_split, set_aside
from mejaj.featurizers.pretrained.text import Featurizer, only_text


class CorpusDataModule(lightning.LightningDataModule):
    """One fold of a corpus as `Batch`es of clips of similar length. Most users start from `from_data`.

    Args:
        features: The input of each featurizer that the model uses. Augmented copies are used for training only.
        fold: The rows to train and test on.
        units: For each row, a number that it shares with the rows that it must stay with.
        validation: The share of the training units to validate on; by default there is no validation.
        batch_size: The most clips in a batch. A batch also holds at most ten minutes of audio.
        seed: Decides the validation set and the order of batches.
    """

    def __init__(
        self,
        features: Sequence[FeatureSet],
        fold: Fold,
        units: np.ndarray,
        *,
        validation: float | None = None,
        batch_size: int = 32,
        seed: int = 0,
    ) -> None:
        super().__init__()
        self.features = list(features)
        self.corpus = features[0].corpus
        self.task = self.corpus.task
        self.units, self.batch_size, self.seed = units, batch_size, seed
        self.train_rows, self.validation_rows, self.test_rows = fold.train, fold.train[:0], fold.test
        if validation:
            self.train_rows, self.validation_rows = set_aside(self.corpus, fold, units, validation, seed)

    @classmethod
    def from_data(
        cls,
        data: Data | Sequence[Data],
        featurizers: Featurizer | Sequence[Featurizer],
        *,
        fold: int = 0,
        validation: float | None = 0.15,
        batch_size: int = 32,
        **options: Any,
    ) -> Self:
        """Read DATA and take one fold of it. `options` are a recipe's keys for data and splits, such as `speaker`."""
        settings = checked(CorpusOptions, options)
        featurizers = featurizers if isinstance(featurizers, Sequence) else [featurizers]
        corpus = load_corpus(data, settings, prefer_text=only_text(featurizers))
        split = make_split(corpus, settings)
        features = [feature_set(corpus, featurizer) for featurizer in featurizers]
        return cls(
            features, split.folds[fold], split.units, validation=validation, batch_size=batch_size, seed=settings.seed
        )

    def setup(self, stage: str) -> None:
        # Not in `prepare_data`, which one rank would run while the others wait for it and time out.
        for source in self.features:
            source.prepare()

    def train_dataloader(self) -> DataLoader:
        return make_loader(self.features, self.train_rows, self.units, self.batch_size, self.seed)

    def val_dataloader(self) -> DataLoader | list[Never]:
        if not len(self.validation_rows):
            return []
        return make_loader(self.features, self.validation_rows, self.units, self.batch_size)

    def test_dataloader(self) -> DataLoader:
        return make_loader(self.features, self.test_rows, self.units, self.batch_size)

    def predict_dataloader(self) -> DataLoader:
        return self.test_dataloader()
