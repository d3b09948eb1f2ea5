"""DataLoaders over a corpus's features."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import torch
from torch.utils.data import DataLoader, Dataset

from mejaj.datamodules.batches import Batch, LengthSampler, pad
from mejaj.datamodules.features.sets import FeatureSet

_BATCH_SECONDS = 600.0


class _Items(Dataset):
    """Rows and their copies, fetched a batch at a time."""

    def __init__(
        self, sets: Sequence[FeatureSet], units: np.ndarray, rows: np.ndarray, copies: Sequence[int], training: bool
    ) -> None:
        self.sets, self.units, self.training = sets, units, training
        self.rows, self.copies = np.tile(rows, len(copies)), np.repeat(copies, len(rows))

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, drawn: tuple[list[int], float]) -> Batch:
        items, weight = drawn
        rows = self.rows[items]
        pairs = list(zip(rows.tolist(), self.copies[items].tolist(), strict=True))
        inputs = {
            source.key: pad(
                [source.get(row, copy if self.training else source.test_copies[copy]) for row, copy in pairs]
            )
            for source in self.sets
        }
        targets = torch.from_numpy(self.sets[0].corpus.targets[rows])
        targets = targets.float() if targets.is_floating_point() else targets
        answers = {name: torch.from_numpy(values[rows]) for name, values in self.sets[0].corpus.answers.items()}
        return Batch(inputs, targets, torch.from_numpy(rows), torch.from_numpy(self.units[rows]), weight, answers)


class Loader(DataLoader):
    """A rank's part of each batch."""

    sampler: LengthSampler

    def whole(self) -> Iterator[Batch]:
        """The undivided batches of the first epoch, which are the same on every rank."""
        return (self.dataset[items, 1.0] for items in self.sampler.batches(0))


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
    seconds = np.full(len(items), 1e-3) if vectors else sets[0].seconds[items.rows]
    sampler = LengthSampler(seconds, batch_size, _BATCH_SECONDS, seed)
    # With a generator of its own, starting an epoch leaves the random numbers of dropout alone.
    return Loader(items, batch_size=None, sampler=sampler, collate_fn=_as_it_is, generator=torch.Generator())
