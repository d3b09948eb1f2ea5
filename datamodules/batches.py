"""What models take: a `Batch`, and batches of clips of similar length."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np
import torch
from torch import Tensor, nn

from mejaj.datamodules.distributed import rank, world_size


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
    weight: float = 1.0
    """Under DDP, this rank's share of the whole batch times the number of ranks. A filler's is 0."""
    answers: dict[str, Tensor] = field(default_factory=dict)
    """For training, the clips' values `[B]` in each column of `Corpus.answers`."""

    def __len__(self) -> int:
        return len(next(iter(self.inputs.values()))[1])

    def to(self, device: torch.device, non_blocking: bool = False) -> "Batch":
        """The batch on a device."""
        inputs = {key: (values.to(device), lengths.to(device)) for key, (values, lengths) in self.inputs.items()}
        targets, rows, units = (
            part if part is None else part.to(device) for part in (self.targets, self.rows, self.units)
        )
        answers = {name: values.to(device) for name, values in self.answers.items()}
        return Batch(inputs, targets, rows, units, self.weight, answers)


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


class LengthSampler(torch.utils.data.DistributedSampler):
    """Batches of clips of similar length, so that little is padding, each with its `Batch.weight`.

    With a seed, each epoch blurs the lengths by a fifth before sorting and shuffles the batches, so that clips meet
    different neighbours. Every epoch has the same number of batches.

    Under DDP each batch is divided among the ranks, so a step sees the same clips on any number of devices and no clip
    is seen twice. A rank that is left without a clip gets a filler. The base class tells Lightning not to interfere.
    """

    def __init__(self, seconds: np.ndarray, size: int, most_seconds: float, seed: int | None) -> None:
        super().__init__(seconds, num_replicas=1, rank=0, shuffle=seed is not None, seed=seed or 0)  # type: ignore[arg-type]
        self.seconds = seconds
        self.sizes = [len(batch) for batch in by_length(seconds, np.arange(len(seconds)), size, most_seconds)]

    def __len__(self) -> int:
        return len(self.sizes)

    def batches(self, epoch: int) -> list[list[int]]:
        """An epoch's whole batches."""
        random = np.random.default_rng([self.seed, epoch])
        blur = random.uniform(0.8, 1.2, len(self.seconds)) if self.shuffle else 1
        batches = np.split(np.argsort(self.seconds * blur, kind="stable"), np.cumsum(self.sizes)[:-1])
        places = random.permutation(len(batches)) if self.shuffle else range(len(batches))
        return [batches[place].tolist() for place in places]

    def __iter__(self) -> Iterator[tuple[list[int], float]]:
        batches, ranks = self.batches(self.epoch), world_size()
        self.epoch += 1
        for batch in batches:
            own = batch[rank() :: ranks]
            yield own or batch[:1], len(own) * ranks / len(batch)
