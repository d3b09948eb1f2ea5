"""The LightningDataModules."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any, Never, Self

import lightning
import numpy as np
from torch import nn
from torch.utils.data import DataLoader

from mejaj.core.components.options import naming_keys
from mejaj.core.components.registry import unregistered
from mejaj.core.components.specs import Component
from mejaj.core.console import say
from mejaj.core.errors import DataError, some
from mejaj.core.listening import MUSIC, Listening
from mejaj.core.recipes import checked, override
from mejaj.core.schema import CorpusOptions
from mejaj.core.task import Task
from mejaj.datamodules.features.sets import FeatureSet, feature_set
from mejaj.datamodules.heard.hearings import marks
from mejaj.datamodules.heard.overlap import find_unheard
from mejaj.datamodules.heard.record import Heard
from mejaj.datamodules.listening.corpora import listen
from mejaj.datamodules.loaders import make_loader
from mejaj.datamodules.manifest.corpus import Corpus, load_corpus
from mejaj.datamodules.manifest.sources import Data
from mejaj.datamodules.splits import Fold, make_split, set_aside, shares_speakers, trainable_rows
from mejaj.featurizers.base import any_music
from mejaj.featurizers.pretrained.text import Featurizer, only_text


class FoldDataModule(lightning.LightningDataModule):
    """One fold of a corpus that has been read and split, as `Batch`es of clips of similar length.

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
        self.features, self.batch_size = list(features), batch_size
        self._take(features[0].corpus, fold, units, validation, seed)

    def _take(self, corpus: Corpus, fold: Fold, units: np.ndarray, validation: float | None, seed: int) -> None:
        self.corpus, self.task, self.units, self.seed = corpus, corpus.task, units, seed
        self.train_rows, self.validation_rows, self.test_rows = fold.train, fold.train[:0], fold.test
        if validation:
            self.train_rows, self.validation_rows = set_aside(corpus, fold, units, validation, seed)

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


class CorpusDataModule(FoldDataModule):
    """One fold of DATA, by speaker. `task` holds its labels.

    A trained model is tested only on the speakers that it has not heard.

    Args:
        data: Class folders, a table, `hf:ORG/NAME`, a known corpus, a `datasets.Dataset`, or a list of these.
        featurizers: Those of the model; by default they are taken from the module that the Trainer is given.
        fold: Which fold is the test set, from 0.
        validation: The share of the training speakers to validate on, or None.
        batch_size: The most clips in a batch. A batch also holds at most ten minutes of audio.
        options: A recipe's keys for data and splits, such as `speaker`, `label`, `split` and `seed`.

    Raises:
        DataError: The data cannot be read or split or, when a Trainer starts, its labels are not the module's.
    """

    @naming_keys(CorpusOptions.model_fields)
    def __init__(
        self,
        data: str | list[str] | Any,
        featurizers: Featurizer | Sequence[Featurizer] | None = None,
        *,
        fold: int = 0,
        validation: float | None = 0.15,
        batch_size: int = 32,
        **options: Any,
    ) -> None:
        lightning.LightningDataModule.__init__(self)
        self.featurizers = [featurizers] if isinstance(featurizers, nn.Module) else list(featurizers or ())
        for featurizer in self.featurizers:
            if not isinstance(featurizer, Component):
                raise unregistered(type(featurizer))
        self.batch_size, self._follows_module = batch_size, not self.featurizers
        options = {key: value for key, value in options.items() if value is not None}
        self._wanted = data, checked(CorpusOptions, override({}, options)), fold, validation
        self._read()

    def _read(self, like: Listening | None = None) -> None:
        data, settings, fold, validation = self._wanted
        text = bool(self.featurizers) and only_text(self.featurizers)
        like = MUSIC if any_music(self.featurizers) else like
        corpus = listen(load_corpus(data, settings, prefer_text=text), settings, like=like, reads_text=text)
        vars(self).pop("features", None)
        split = make_split(corpus, settings)
        folds = split.folds or [Fold(rows := trainable_rows(corpus, settings), rows[:0])]
        if not -len(folds) <= fold < len(folds):
            raise DataError(f"fold must be from 0 to {len(folds) - 1} for {split.protocol}, not {fold}.")
        self._fold, self._notes = folds[fold], split.notes
        self._take(corpus, self._fold, split.units, validation, settings.seed)

    def _leave_out(self, heard: Heard) -> None:
        """Keep the test rows that a model has not heard. What it heard of this fold's own is the split's concern."""
        own, settings, test = set(marks(self.corpus)[self._fold.train]), self._wanted[1], self._fold.test
        others = tuple(hearing for hearing in heard if not hearing.clips or not own.issuperset(hearing.clips))
        unheard = find_unheard(others, self.corpus, vouched=settings.unheard, by_speaker=not shares_speakers(settings))
        self.test_rows = test[unheard.rows[test]]
        if not len(self.test_rows):
            raise DataError(" ".join(["There is nothing to test on.", *self._notes, *unheard.notes]))
        if len(self.test_rows) < len(test):
            say(*unheard.notes)

    def test_dataloader(self) -> DataLoader:
        if not len(self.test_rows):
            raise DataError(" ".join(["There is nothing to test on.", *self._notes]))
        return super().test_dataloader()

    def predict_dataloader(self) -> DataLoader:
        """The fold's test rows, or all the rows if none is held out."""
        rows = self._fold.test if len(self._fold.test) else np.arange(len(self.corpus))
        return make_loader(self.features, rows, self.units, self.batch_size)

    @classmethod
    def from_data(
        cls, data: Data | Sequence[Data], featurizers: Featurizer | Sequence[Featurizer] | None = None, **options: Any
    ) -> Self:
        """The same as `CorpusDataModule(data, featurizers, **options)`."""
        return cls(data, featurizers, **options)

    @cached_property
    def features(self) -> list[FeatureSet]:  # type: ignore[override]
        """Each featurizer's input. It is made on first use, when Lightning has given this rank its device."""
        if not self.featurizers:
            raise DataError("Outside a Trainer, give CorpusDataModule the model's featurizers.")
        device = self.trainer.strategy.root_device if self.trainer else None
        device = device if device and device.type in ("cpu", "cuda") else None
        return [feature_set(self.corpus, featurizer, device=device) for featurizer in self.featurizers]

    def setup(self, stage: str) -> None:
        model = getattr(self.trainer and self.trainer.lightning_module, "model", None)
        if model is not None and isinstance(task := getattr(model, "task", None), Task):
            if stage != "predict" and (task.kind, [*task.positions()]) != (self.task.kind, [*self.task.positions()]):
                raise DataError(
                    f"The model predicts {task.kind} {some(task.labels)}, but the data has {self.task.kind} "
                    f"{some(self.task.labels)}. Give the model the data's labels in this order, or use mejaj.evaluate "
                    "or mejaj.finetune, which match labels by name."
                )
            other = self._follows_module and model.featurizers() != self.featurizers
            if other:
                self.featurizers = model.featurizers()
                vars(self).pop("features", None)
            # A trained model keeps its way of hearing, and a table may have both audio and text.
            trained = any(getattr(part, "started", False) for part in model.modules())
            like = model.listening if trained or model.listening.sound == "music" else None
            if like not in (None, self.corpus.listening) or (other and only_text(self.featurizers)):
                self._read(like)
        if stage == "test":
            self._leave_out(getattr(model, "heard", ()))
        super().setup(stage)
