"""Cuts padded batches into frames, a block at a time."""

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple, TypeVar

import torch
from torch import Tensor

from mejaj.featurizers.ops.filtering import excerpt
from mejaj.featurizers.ops.masking import zero_padding
from mejaj.featurizers.ops.tracing import at_least, is_traced

# Samples in all the frames of one block. A CPU is several times faster on blocks that stay in its cache. Elsewhere,
# and under autograd, where each slice costs a gradient of the whole input, blocks only bound the memory.
_CACHED_BLOCK = 2**20
_LARGEST_BLOCK = 2**27
_ALL = slice(0, None)

Item = TypeVar("Item")


class Block(NamedTuple):
    """The samples, `signal[clips, samples]`, under some consecutive frames of some consecutive clips."""

    clips: slice
    frames: slice
    signal: Tensor


@dataclass(frozen=True)
class Framing:
    """Frames of `size` samples, `hop` apart, over a clip with `margin` zeros added to each end.

    Samples after the last whole frame are dropped, and a clip shorter than one frame is filled up with zeros.
    """

    size: int
    hop: int
    margin: int = 0

    def count(self, lengths: Tensor) -> Tensor:
        """The number of frames in each clip."""
        return (lengths + (2 * self.margin - self.size + self.hop)).clamp_(min=self.hop).floor_divide_(self.hop)

    def width(self, samples: int) -> int:
        """The number of frames in a batch padded to `samples`."""
        return 1 + at_least(samples + 2 * self.margin - self.size, 0) // self.hop

    def cut(self, signal: Tensor) -> Tensor:
        """A block's signal as a view of its frames, `[clips, frames, size]`."""
        return signal.unfold(-1, self.size, self.hop)

    def signal(self, waveforms: Tensor, first: int, stop: int) -> Tensor:
        """The samples under frames `first` to `stop`."""
        return excerpt(waveforms, first * self.hop - self.margin, (stop - 1) * self.hop - self.margin + self.size)

    def blocks(self, waveforms: Tensor, frames: Tensor) -> Iterator[Block]:
        """Blocks that cover every clip's frames. On a CPU they leave out what is padding for all their clips."""
        batch, width = waveforms.shape[0], self.width(waveforms.shape[1])
        budget = _CACHED_BLOCK if waveforms.is_cpu and not waveforms.requires_grad else _LARGEST_BLOCK
        most = max(budget // self.size, 1)
        if is_traced() or (batch == 1 and width <= most):
            yield Block(_ALL, _ALL, self.signal(waveforms, 0, width))
            return
        counts = frames.tolist() if frames.is_cpu else [width] * batch
        for clips, span in tiles(counts, most):
            yield Block(clips, span, self.signal(waveforms[clips], span.start, span.stop))

    def map(self, function: Callable[[Tensor], Tensor], waveforms: Tensor, lengths: Tensor) -> tuple[Tensor, Tensor]:
        """Apply a function from a block's signal to `[clips, C, frames]`, and return the features and their frames."""
        frames = self.count(lengths)
        pieces = ((block, function(block.signal)) for block in self.blocks(waveforms, frames))
        return self.join(pieces, frames, self.width(waveforms.shape[-1])), frames

    @staticmethod
    def join(pieces: Iterable[tuple[Block, Tensor]], frames: Tensor, width: int) -> Tensor:
        """Each block's `[clips, C, frames]` in its place in a zero-padded `[B, C, width]`."""
        features = None
        for block, values in pieces:
            if block.frames.stop is None:
                return zero_padding(values.clone(memory_format=torch.contiguous_format), frames, in_place=True)
            if features is None:
                features = values.new_empty(frames.shape[0], values.shape[1], width)
            features[block.clips, :, block.frames] = values
        assert features is not None
        return zero_padding(features, frames, in_place=True)


def tiles(counts: list[int], most: int) -> list[tuple[slice, slice]]:
    """Runs of clips and of their frames, at most `most` frames in all, that cover clips of `counts` frames."""
    runs = (slice(group[0], group[-1] + 1) for group in in_groups(range(len(counts)), counts.__getitem__, most))
    return [(clips, span) for clips in runs for span in even_slices(max(counts[clips]), most)]


def in_groups(
    items: Iterable[Item], length: Callable[[Item], float], most: float, size: float = math.inf
) -> Iterator[list[Item]]:
    """Consecutive items, up to `size` of them and to a length of `most` with their padding. A longer one is alone."""
    group: list[Item] = []
    longest = 0.0
    for item in items:
        if group and (len(group) == size or (len(group) + 1) * max(longest, length(item)) > most):
            yield group
            group, longest = [], 0.0
        group.append(item)
        longest = max(longest, length(item))
    if group:
        yield group


def even_slices(count: int, most: int) -> list[slice]:
    """The fewest slices of at most `most` places that cover `count`, as equal as they can be."""
    parts = math.ceil(count / most)
    return [slice(count * part // parts, count * (part + 1) // parts) for part in range(parts)]
