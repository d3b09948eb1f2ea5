"""What models take: a `Batch`, and batches of clips of similar length."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn


@dataclass
class Batch:
    """Padded inputs with their lengths, and for training each clip's target, corpus row and unit.

    `inputs` holds waveforms or tokens under `input_key`, and a frozen featurizer's output under `feature_key`. Clips
    of one unit (a speaker, as a rule) stay together in any split that a model makes of its training data.
    """

    inputs: dict[str, tuple[Tensor, Tensor]]
    targets: Tensor | None = None
    rows: Tensor | None = None
    units: Tensor | None = None

    def __len__(self) -> int:
        return len(next(iter(self.inputs.values()))[1])

    def to(self, device: torch.device, non_blocking: bool = False) -> "Batch":
        """The batch on a device."""
        inputs = {key: (values.to(device), lengths.to(device)) for key, (values, lengths) in self.inputs.items()}
        return Batch(
            inputs, *(part if part is None else part.to(device) for part in (self.targets, self.rows, self.units))
        )


def pad(items: Sequence[Tensor]) -> tuple[Tensor, Tensor]:
    """Tensors `[..., length]` stacked with zeros on the right, and their lengths."""
    lengths = [item.shape[-1] for item in items]
    longest = max(lengths)
    rows = [
        item if item.shape[-1] == longest else nn.functional.pad(item, (0, longest - item.shape[-1])) for item in items
    ]
    return torch.stack(rows), torch.tensor(lengths)


def by_length(seconds: np.ndarray, order: np.ndarray, size: int, most_seconds: float) -> Iterator[list[int]]:
    """The items of `order`, from short to long, in batches of at most `size` clips and `most_seconds` with padding."""
    batch: list[int] = []
    for item in order[np.argsort(seconds[order], kind="stable")].tolist():
        if batch and (len(batch) == size or (len(batch) + 1) * seconds[item] > most_seconds):
            yield batch
            batch = []
        batch.append(item)
    if batch:
        yield batch


class LengthSampler(torch.utils.data.Sampler[list[int]]):
    """Batches of clips of similar length, so that little is padding.

    With a seed, each epoch blurs the lengths by a fifth before sorting and shuffles the batches, so that clips meet
    different neighbours. Every epoch has the same number of batches.
    """

    def __init__(self, seconds: np.ndarray, size: int, most_seconds: float, seed: int | None) -> None:
        self.seconds, self.seed, self.epoch = seconds, seed, 0
        self.sizes = [len(batch) for batch in by_length(seconds, np.arange(len(seconds)), size, most_seconds)]
        self.sampler = self  # Lightning announces the epoch to a batch sampler's `sampler`.

    def set_epoch(self, epoch: int) -> None:
        self.epoch = epoch

    def __len__(self) -> int:
        return len(self.sizes)

    def __iter__(self) -> Iterator[list[int]]:
        random = None if self.seed is None else np.random.default_rng([self.seed, self.epoch])
        blur = 1 if random is None else random.uniform(0.8, 1.2, len(self.seconds))
        batches = np.split(np.argsort(self.seconds * blur, kind="stable"), np.cumsum(self.sizes)[:-1])
        self.epoch += 1
        for place in range(len(batches)) if random is None else random.permutation(len(batches)):
            yield batches[place].tolist()
