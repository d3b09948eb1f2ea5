"""Windows of 30 s that hold only a speaker's own sound, and the way from a time in one back to the call.

Whisper always hears 30 s, and a channel of a call is mostly silence. Packing saves that work, and no word can be
invented for silence or cross-talk that is never heard.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn

from mejaj.dialog.audio.activity import Region
from mejaj.dialog.audio.channels import FRAME, HOP, RATE, Channel

# In frames.
_WINDOW = round(30 / FRAME)
_MARGIN = round(0.14 / FRAME)
_SPACER = round(0.2 / FRAME)
_LONGEST = round(28 / FRAME)
_DIP = round(0.1 / FRAME)


def _size(region: Region) -> int:
    return region[1] - region[0] + 2 * _MARGIN + _SPACER


@dataclass(frozen=True)
class Window:
    """Regions of one channel, end to end with a little silence between them."""

    channel: Channel
    regions: tuple[Region, ...]

    def edges(self) -> np.ndarray:
        """The frames of the window at which each region's share begins, and at which the last one's ends."""
        return np.cumsum([0, *map(_size, self.regions)])

    def in_call(self, place: int, first: int, last: int) -> Region:
        """Where some frames of the window are in the call, kept within the region at `place`."""
        start, end = self.regions[place]
        shift = start - _MARGIN - int(self.edges()[place])
        first = min(max(first + shift, start), end - 1)
        return first, min(max(last + shift, first + 1), end)

    def waveform(self) -> Tensor:
        """The 30 s, at one volume whatever the recording's."""
        parts = [self.channel.read(first - _MARGIN, last + _MARGIN) for first, last in self.regions]
        packed = torch.cat([nn.functional.pad(part - part.mean(), (0, _SPACER * HOP)) for part in parts])
        return nn.functional.pad(packed * (0.5 / packed.abs().max().clamp(min=1e-9)), (0, 30 * RATE - len(packed)))

    def halves(self) -> list["Window"]:
        """Two windows in this one's place, or none if it is too short to divide."""
        regions = self.regions
        if len(regions) == 1:
            regions = tuple(
                _cut(regions[0], self.channel.levels, max((regions[0][1] - regions[0][0]) * 3 // 4, _LONGEST // 4))
            )
        half = len(regions) // 2
        return [Window(self.channel, regions[:half]), Window(self.channel, regions[half:])] if half else []


def _cut(region: Region, levels: np.ndarray, longest: int) -> Iterator[Region]:
    """A region in parts of at most `longest` frames, cut where it is quietest."""
    first, last = region
    while last - first > longest:
        choices = levels[first + longest // 2 : min(first + longest, last - longest // 8)]
        cut = first + longest // 2 + int(np.convolve(choices, np.ones(_DIP), "valid").argmin()) + _DIP // 2
        yield first, cut
        first = cut
    yield first, last


def pack(channel: Channel, regions: Sequence[Region]) -> list[Window]:
    """As few windows as hold the regions in their order."""
    groups: list[list[Region]] = []
    for part in (part for region in regions for part in _cut(region, channel.levels, _LONGEST)):
        if not groups or sum(map(_size, [*groups[-1], part])) > _WINDOW:
            groups.append([])
        groups[-1].append(part)
    return [Window(channel, tuple(group)) for group in groups]
