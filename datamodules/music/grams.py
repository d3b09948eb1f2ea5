"""A corpus's MFCC-grams, for training a VAE, and the codes that a trained one gives them."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import Dataset

from mejaj.core.errors import FeaturizerError
from mejaj.core.schema import DataOptions
from mejaj.datamodules.batches import LengthSampler
from mejaj.datamodules.features.sets import FeatureSet
from mejaj.datamodules.loaders import Loader
from mejaj.datamodules.manifest.corpus import Corpus, load_corpus
from mejaj.datamodules.manifest.sources import Data, read_unlabelled
from mejaj.datamodules.music.songs import as_songs, song_digests
from mejaj.featurizers.ops.devices import in_turn
from mejaj.featurizers.papers.autoencoder import FRAMES, ROWS
from mejaj.featurizers.papers.vae import VAEEncoder


class CodeSet(FeatureSet):
    """A VAE's codes. They are made from cached MFCC-grams, which every VAE of one corpus shares."""

    featurizer: VAEEncoder

    def __init__(self, corpus: Corpus, featurizer: VAEEncoder, *arguments: Any, **options: Any) -> None:
        super().__init__(corpus, featurizer, *arguments, **options)
        self.grams = FeatureSet(corpus, featurizer.grams, *arguments, **options)
        self._settings = arguments, options

    def through(self, featurizer: VAEEncoder) -> "CodeSet":
        """The same corpus through another VAE with the same segments."""
        codes = CodeSet(self.corpus, featurizer, *self._settings[0], **self._settings[1])
        codes.grams = self.grams
        return codes

    @torch.no_grad()
    def _extract(self, rows: Sequence[int], copies: Iterable[int]) -> None:
        for place in copies:
            for row in rows:
                grams = self.grams.get(row, place)
                with in_turn(self.device):
                    codes = self.featurizer.to(self.device).codes(grams.to(self.device)).cpu()
                self.store.put(self._entry(row, place), features=codes.numpy())

    def prepare(self) -> None:
        self.grams.prepare()
        if not self.featurizer.trained:
            return
        super().prepare()
        codes = torch.cat([self.get(row) for row in range(len(self.corpus))], dim=1)
        if len({scan.digest for scan in self.corpus.scans}) > 1 and not codes.std(1).max() > 1e-4:
            raise FeaturizerError("The VAE has collapsed: it gives every song the same code. Train it again.")

    def notes(self) -> list[str]:
        note = "Each fold's VAE was trained on that fold's training audio alone, without labels."
        return [] if self.featurizer.trained else [note]


@dataclass
class Grams:
    """A batch of `values[B, 120, 510]`. `weight` is that of a `Batch`."""

    values: Tensor
    weight: float = 1.0

    def to(self, device: torch.device, non_blocking: bool = False) -> "Grams":
        return Grams(self.values.to(device), self.weight)


class GramSet(Dataset):
    """Every segment of some songs, held in half precision: 120 kB for each."""

    def __init__(self, grams: FeatureSet, rows: np.ndarray) -> None:
        songs = [grams.get(row).T.reshape(-1, ROWS, FRAMES).half() for row in rows.tolist()]
        self.segments = [segment for song in songs for segment in song]
        self.rows = np.repeat(rows, [len(song) for song in songs])
        self.digests = np.array(song_digests(grams.corpus))[rows].tolist()

    def __len__(self) -> int:
        return len(self.segments)

    def __getitem__(self, drawn: tuple[list[int], float]) -> Grams:
        return Grams(torch.stack([self.segments[item] for item in drawn[0]]).float(), drawn[1])

    def in_order(self, device: torch.device) -> Iterator[Tensor]:
        """All the grams, a few at a time, whatever the rank."""
        for items in np.array_split(np.arange(len(self)), -(-len(self) // 16)):
            yield self[items.tolist(), 1.0].values.to(device)

    def loader(self, batch_size: int, seed: int) -> Loader:
        """Shuffled batches, which DDP divides among the ranks."""
        sampler = LengthSampler(np.ones(len(self)), batch_size, np.inf, seed)
        return Loader(self, batch_size=None, sampler=sampler, collate_fn=replace, generator=torch.Generator())


def unlabelled_songs(data: Data | Sequence[Data], featurizer: VAEEncoder, options: DataOptions) -> Corpus:
    """Read and check folders of any layout, or other DATA, whose labels are ignored."""
    sources = [read_unlabelled(item) for item in (data if isinstance(data, list | tuple) else [data])]
    corpus = load_corpus(sources, options.model_copy(update={"label": None, "task": None}))
    return as_songs(corpus, featurizer.grams.min_seconds, options.skip_unreadable)


def gram_loader(data: Data | Sequence[Data], featurizer: VAEEncoder, *, batch_size: int = 16, seed: int = 0) -> Loader:
    """The batches on which a `Trainer` fits `VAE(featurizer)`: every segment of some folders of music.

    Args:
        data: Folders of music, with or without labels.
        featurizer: The encoder to train, which decides the segments.
        batch_size: The segments in a batch.
        seed: Decides their order.

    Returns:
        A DataLoader whose batches have `values[B, 120, 510]`.

    Raises:
        DataError: The music cannot be read.
    """
    corpus = unlabelled_songs(data, featurizer, DataOptions())
    grams = FeatureSet(corpus, featurizer.grams)
    grams.prepare()
    return GramSet(grams, np.arange(len(corpus))).loader(batch_size, seed)
