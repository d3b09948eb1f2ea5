"""DataLoaders over a corpus's features."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np
import torch
from torch import nn
from torch.utils.data import DataLoader, Dataset

from mejaj.core.listening import Listening
from mejaj.datamodules.batches import Batch, LengthSampler, pad
from mejaj.datamodules.distributed import ALONE, Ranks
from mejaj.datamodules.features.sets import FeatureSet
from mejaj.datamodules.heard.hearings import heard_in
from mejaj.datamodules.heard.record import Heard
from mejaj.featurizers.ops.devices import current
from mejaj.featurizers.ops.threads import map_on_cores

_BATCH_SECONDS = 600.0
_READERS = 2


class _Items(Dataset):
    """What batches are drawn from: for training each copy of each stretch, and otherwise whole clips."""

    def __init__(
        self, sets: Sequence[FeatureSet], units: np.ndarray, rows: np.ndarray, copies: Sequence[int], training: bool
    ) -> None:
        self.sets, self.units, self.training = sets, units, training
        self.stretches, self.device = sets[0].corpus.stretches, sets[0].device
        firsts, counts = self.stretches.of_rows(rows)
        if training:
            firsts = _ranges(firsts, counts)
            counts = np.ones_like(firsts)
        self.firsts, self.counts = np.tile(firsts, len(copies)), np.tile(counts, len(copies))
        self.copies = np.repeat(copies, len(firsts))
        totals = np.concatenate([[0], self.stretches.seconds.cumsum()])
        self.seconds = (totals[self.firsts + self.counts] - totals[self.firsts]).round(6)

    def __len__(self) -> int:
        return len(self.firsts)

    def heard(self) -> Heard:
        return heard_in(self.sets[0].corpus, self.stretches.rows[self.firsts])

    def __getitem__(self, drawn: tuple[list[int], float]) -> Batch:
        items, weight = drawn
        parts = _ranges(self.firsts[items], counts := self.counts[items])
        pairs = list(zip(parts.tolist(), self.copies[items].repeat(counts).tolist(), strict=True))
        inputs = {
            source.key: pad(
                [source.get(part, copy if self.training else source.test_copies[copy]) for part, copy in pairs]
            )
            for source in self.sets
        }
        rows, corpus, shares = self.stretches.rows[parts], self.sets[0].corpus, None
        targets = torch.from_numpy(corpus.targets[rows])
        targets = targets.float() if targets.is_floating_point() else targets
        columns = {name: values[rows] for name, values in corpus.other_columns.items()}
        if len(parts) > len(items):
            seconds = np.eye(len(items)).repeat(counts, 1) * self.stretches.seconds[parts]
            shares = torch.from_numpy(seconds / seconds.sum(1, keepdims=True)).float()
        units = torch.from_numpy(self.units[rows])
        votes = (
            None if corpus.votes is None else nn.functional.normalize(torch.from_numpy(corpus.votes[rows]).float(), 1)
        )
        return Batch(inputs, targets, torch.from_numpy(rows), units, weight, columns, shares, votes)


def _ranges(firsts: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """Several ranges of numbers, end to end."""
    return (firsts - counts.cumsum() + counts).repeat(counts) + np.arange(counts.sum())


class Loader(DataLoader):
    """A rank's part of each batch. For a GPU, threads read and pin the next batches while it works."""

    dataset: _Items
    sampler: LengthSampler
    listening: Listening | None = None
    """How the clips were heard, which a model that learns from them takes over."""

    def _read(self, drawn: Iterable[tuple[list[int], float]]) -> Iterator[Batch]:
        # The device is the dataset's, since Lightning may build a loader again from its arguments alone.
        if (device := getattr(self.dataset, "device", None)) is None or device.type != "cuda":
            return (self.dataset[items] for items in drawn)

        def pinned(items: tuple[list[int], float]) -> Batch:
            with current(device):
                return self.dataset[items].pin_memory()

        return map_on_cores(pinned, drawn, _READERS)

    def __iter__(self) -> Iterator[Batch]:  # type: ignore[override]
        return self._read(self.sampler)

    def whole(self, ranks: Ranks = ALONE) -> Iterator[Batch]:
        """The undivided batches of the first epoch, which are the same on every rank, or this one's share of them."""
        return self._read((items, 1.0) for items in ranks.share(self.sampler.batches(0)))


def _as_it_is(batch: Any) -> Any:
    return batch


def make_loader(
    features: Sequence[FeatureSet],
    rows: np.ndarray,
    units: np.ndarray,
    batch_size: int = 32,
    seed: int | None = None,
    copy: int = 0,
) -> Loader:
    """`Batch`es of some rows. With a seed they are for training: shuffled, and with their augmented copies.

    Otherwise they hold one copy of each row: `copy` is a place among the `test_copies`.
    """
    sets = list({source.key: source for source in features}.values())
    items = _Items(sets, units, rows, [copy] if seed is None else sets[0].training_copies, seed is not None)
    # Clip-level vectors need no padding, and sorting them would only tie batches to labels.
    longest = int(sets[0].seconds.argmax())
    vectors = all(source.cached and source.get(longest).shape[-1] == 1 for source in sets)
    seconds = np.full(len(items), 1e-3) if vectors else items.seconds
    sampler = LengthSampler(seconds, batch_size, _BATCH_SECONDS, seed)
    # With a generator of its own, starting an epoch leaves the random numbers of dropout alone.
    loader = Loader(items, batch_size=None, sampler=sampler, collate_fn=_as_it_is, generator=torch.Generator())
    loader.listening = sets[0].corpus.listening
    return loader
