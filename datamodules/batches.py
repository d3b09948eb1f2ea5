"""What models take: a `Batch`, and batches of clips of similar length."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, fields, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from mejaj.datamodules.distributed import rank, world_size
from mejaj.featurizers.ops.devices import halving, in_turn
from mejaj.featurizers.ops.framing import in_groups


@dataclass
class Batch:
    """Padded inputs with their lengths, and for training each one's target, corpus row and unit.

    `inputs` holds waveforms or tokens under `input_key`, and a frozen featurizer's output under `feature_key`. Clips
    of one unit (a speaker, as a rule) stay together in any split that a model makes of its training data.
    Each entry is one stretch of a clip. Most clips have just one.
    """

    inputs: dict[str, tuple[Tensor, Tensor]]
    targets: Tensor | None = None
    rows: Tensor | None = None
    units: Tensor | None = None
    weight: float = 1.0
    """Under DDP, this rank's share of the whole batch times the number of ranks. A filler's is 0."""
    columns: dict[str, np.ndarray] = field(default_factory=dict)
    """The clips' values `[B]` in each of `Corpus.other_columns`, for a loss that needs more than the targets."""
    shares: Tensor | None = None
    """`[clips, B]`: each entry's share of its clip's duration. None where each entry stands for itself."""
    votes: Tensor | None = None
    """`[B, classes]`: the shares of the raters' votes, where the data has them. `targets` is then their majority."""

    def __len__(self) -> int:
        return len(next(iter(self.inputs.values()))[1])

    def clip_means(self, values: Tensor) -> Tensor:
        """From values `[B, ...]` to each clip's mean of them, weighted by duration."""
        if self.shares is None:
            return values
        with torch.autocast(values.device.type, enabled=False):
            return torch.tensordot(self.shares, values.float(), 1)

    def of_clips(self, values: Tensor) -> Tensor:
        """From values `[B, ...]` that a clip's stretches share, such as `targets`, to one for each clip."""
        return values if self.shares is None else values[self.shares.argmax(1)]

    def _mapped(self, function: Callable[[Tensor], Tensor]) -> "Batch":
        def mapped(value: Any) -> Any:
            if isinstance(value, dict):
                return {key: mapped(part) for key, part in value.items()}
            if isinstance(value, tuple):
                return tuple(map(mapped, value))
            return function(value) if isinstance(value, Tensor) else value

        return replace(self, **{part.name: mapped(getattr(self, part.name)) for part in fields(self)})

    def to(self, device: torch.device, non_blocking: bool = False) -> "Batch":
        """The batch on a device. A copy to a CUDA GPU never blocks, which Lightning asks only of bare tensors."""
        non_blocking = non_blocking or torch.device(device).type == "cuda"
        return self._mapped(lambda tensor: tensor.to(device, non_blocking=non_blocking))

    def pin_memory(self) -> "Batch":
        """The batch in page-locked memory, which a GPU copies while it computes."""
        return self._mapped(lambda tensor: tensor.pin_memory())


def pad(items: Sequence[Tensor]) -> tuple[Tensor, Tensor]:
    """Tensors `[..., length]` stacked with zeros on the right, and their lengths."""
    lengths = [item.shape[-1] for item in items]
    longest = max(lengths)
    rows = [
        item if item.shape[-1] == longest else nn.functional.pad(item, (0, longest - item.shape[-1])) for item in items
    ]
    return torch.stack(rows), torch.tensor(lengths)


def run_padded(
    function: Callable[[Sequence[int], Tensor, Tensor], tuple[Tensor, Tensor]],
    items: Sequence[Tensor],
    device: torch.device,
) -> list[Tensor]:
    """Each item's output on the host, without padding. `function` takes some items' places and their `pad`.

    Threads take turns on a GPU, and what does not fit there is done in halves.
    """

    @torch.no_grad()
    def work(places: Sequence[int]) -> list[Tensor]:
        outputs, counts = function(places, *(part.to(device) for part in pad([items[place] for place in places])))
        return [row[..., :count] for row, count in zip(outputs.cpu(), counts.tolist(), strict=True)]

    with in_turn(device):
        return halving(work, range(len(items)))


def by_length(seconds: np.ndarray, order: np.ndarray, size: int, most_seconds: float) -> Iterator[list[int]]:
    """The items of `order`, from short to long, `in_groups`."""
    return in_groups(order[np.argsort(seconds[order], kind="stable")].tolist(), seconds.item, most_seconds, size)


class LengthSampler(torch.utils.data.DistributedSampler):
    """Batches of clips of similar length, so that little is padding, each with its `Batch.weight`.

    With a seed, each epoch blurs the lengths by a fifth before sorting and shuffles the batches, so that clips meet
    different neighbours. Every epoch has the same number of batches.

    Under DDP the batch size is global: each rank takes a slice of every batch, so a step sees the same clips on any
    number of devices. A rank left without a clip gets a filler. The base class tells Lightning not to interfere.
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
