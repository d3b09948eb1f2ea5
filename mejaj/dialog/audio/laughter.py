"""Step 2: when a speaker laughs.

A speaker's own sound is divided into cells of a quarter of a second, and a detector scores the window around a cell.
Every fourth cell is scored first, and the rest only near one that might be laughter.
"""

import itertools
from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from mejaj.datamodules.listening.recordings import default_device
from mejaj.dialog.audio.activity import Region
from mejaj.dialog.audio.channels import FRAME, HOP, Channel
from mejaj.dialog.audio.detectors import Detector, load_detector
from mejaj.dialog.cache import Memo
from mejaj.dialog.records import Span
from mejaj.dialog.settings import Laughter
from mejaj.featurizers.ops.devices import workers
from mejaj.featurizers.ops.threads import map_on_cores

_CAPTION_THRESHOLD = 0.03

# In frames.
_CELL = round(0.25 / FRAME)
_WINDOW = 5 * _CELL
_MARGIN = round(0.1 / FRAME)
_BREATH = round(1.0 / FRAME)
_SHORTEST = round(0.2 / FRAME)

# As shares of the threshold: what earns a closer look, and what a laugh goes on through once it has been found.
_SUSPECT = 0.05
_LASTING = 0.5

_STRIDE = 4
_BATCH = 8


class Cell(NamedTuple):
    """Some frames, and the frames around them that the detector hears."""

    first: int
    last: int
    heard: Region


def _cells(region: Region) -> list[Cell]:
    low, high = region[0] - _MARGIN, region[1] + _MARGIN
    count = max(round((region[1] - region[0]) / _CELL), 1)
    edges = np.linspace(*region, count + 1).astype(int).tolist()
    cells = []
    for first, last in itertools.pairwise(edges):
        start = max(min((first + last - _WINDOW) // 2, high - _WINDOW), low)
        cells.append(Cell(first, last, (start, min(start + _WINDOW, high))))
    return cells


def _waveform(channel: Channel, heard: Region) -> Tensor:
    samples = channel.read(*heard)
    samples = samples - samples.mean()
    return nn.functional.pad(samples * (0.3 / samples.abs().max().clamp(min=1e-9)), (0, _WINDOW * HOP - len(samples)))


def laughs_among(scored: Sequence[tuple[int, int, float]], threshold: float) -> list[Span]:
    """The laughs among cells' frames and scores. A laugh reaches the threshold, and may pause for breath."""
    groups: list[list[tuple[int, int, float]]] = []
    for cell in scored:
        if cell[2] >= threshold * _LASTING:
            if not groups or cell[0] - groups[-1][-1][1] > _BREATH:
                groups.append([])
            groups[-1].append(cell)
    return [
        Span(round(group[0][0] * FRAME, 3), round(group[-1][1] * FRAME, 3))
        for group in groups
        if max(score for _, _, score in group) >= threshold and group[-1][1] - group[0][0] > _SHORTEST
    ]


class LaughFinder:
    """Finds laughs with the detector of the settings. Scores are cached, and it is loaded for the first new one."""

    def __init__(self, settings: Laughter) -> None:
        self.settings = settings
        self.threshold = settings.threshold or (_CAPTION_THRESHOLD if settings.detector == "captions" else 0.5)
        self._memo = Memo("laughs", settings.model, settings.detector, settings.label)

    @cached_property
    def detector(self) -> Detector:
        return load_detector(self.settings)

    def _score(self, channel: Channel, cells: Sequence[Cell], scores: dict[Region, float]) -> None:
        """Add the windows of some cells to `scores`."""
        windows = sorted({cell.heard for cell in cells} - scores.keys())
        batches = [windows[first : first + _BATCH] for first in range(0, len(windows), _BATCH)]
        missing = [batch for batch in batches if self._memo.get((channel.digest, batch)) is None]
        if missing:
            detect = self.detector
            found = map_on_cores(
                lambda batch: detect(torch.stack([_waveform(channel, heard) for heard in batch])),
                missing,
                workers(default_device()),
            )
            for batch, values in zip(missing, found, strict=True):
                self._memo.put((channel.digest, batch), values)
        for batch in batches:
            scores.update(zip(batch, self._memo.get((channel.digest, batch)), strict=True))

    def scores(self, channel: Channel, regions: Sequence[Region]) -> list[tuple[int, int, float]]:
        """Each cell's first and last-plus-one frame and its score, which is 0 where no closer look was needed."""
        cells = [_cells(region) for region in regions]
        scores: dict[Region, float] = {}
        self._score(channel, [cell for own in cells for cell in (*own[1::_STRIDE], own[-1])], scores)
        suspects = [
            cell
            for own in cells
            for place, probed in enumerate(own)
            if scores.get(probed.heard, 0) >= self.threshold * _SUSPECT
            for cell in own[max(place - _STRIDE + 1, 0) : place + _STRIDE]
        ]
        self._score(channel, suspects, scores)
        return [(cell.first, cell.last, scores.get(cell.heard, 0.0)) for own in cells for cell in own]

    def __call__(self, channel: Channel, regions: Sequence[Region]) -> list[Span]:
        """The laughs within a channel's regions."""
        return laughs_among(self.scores(channel, regions), self.threshold)
