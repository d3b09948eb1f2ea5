"""What predicting gives: the result of each stretch, and of the whole recording, channel or speaker."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from mejaj.core.errors import DataError
from mejaj.core.task import Task
from mejaj.datamodules.listening.pieces import Piece


@dataclass(frozen=True)
class Prediction:
    """The result of a recording, of one of its channels or speakers, or of one stretch of it.

    Attributes:
        input: The file's path, or `input N` for audio that has none.
        label: The likeliest class. It is None for other tasks, and with an `error`.
        scores: Each label's probability, or each target's value.
        error: Why there are no scores, such as that there is no speech.
        members: The scores of a vote's members, by name.
        items: The questionnaire items behind each trait, for a model that has them.
        start: Where a stretch begins, in seconds.
        end: Where it ends.
        channel: Counted from 0, or None for the mix.
        speaker: The name in the RTTM file, if one was given.
        seconds: How much audio the scores rest on. None for a text.
        stretches: The timeline of which a whole recording's scores are the mean.
    """

    input: str
    label: str | None
    scores: dict[str, float]
    error: str | None = None
    members: dict[str, dict[str, float]] = field(default_factory=dict)
    items: dict[str, dict[str, float]] = field(default_factory=dict)
    start: float | None = None
    end: float | None = None
    channel: int | None = None
    speaker: str | None = None
    seconds: float | None = None
    stretches: tuple["Prediction", ...] = field(default=(), repr=False)

    @property
    def failed(self) -> bool:
        """Whether its input could not be scored at all. A silent channel or speaker beside others is no failure."""
        return bool(self.error) and self.channel is None and self.speaker is None


def all_good(predictions: Iterable[Prediction]) -> list[Prediction]:
    """The predictions, or a `DataError` for the first input that failed."""
    good = []
    for prediction in predictions:
        if prediction.failed:
            raise DataError(prediction.error)
        good.append(prediction)
    return good


def _label(scores: dict[str, float], task: Task) -> str | None:
    return max(task.labels, key=scores.__getitem__) if task.kind == "classes" else None


def of_piece(piece: Piece, values: dict[str, Any], task: Task) -> Prediction:
    """A piece's result, from its `scores`, `members` and `items`."""
    if piece.error:
        return Prediction(piece.name, None, {}, piece.error, channel=piece.channel, speaker=piece.speaker)
    if piece.text is None:
        times = {"start": piece.start, "end": piece.start + piece.seconds, "seconds": piece.seconds}
        values = values | {name: round(time, 3) for name, time in times.items()}
    return Prediction(
        piece.name, _label(values["scores"], task), **values, channel=piece.channel, speaker=piece.speaker
    )


def _mean(parts: Sequence[Any], weights: Sequence[float]) -> Any:
    """The weighted mean of numbers, or of nested dicts of them."""
    if isinstance(parts[0], dict):
        return {key: _mean([part[key] for part in parts], weights) for key in parts[0]}
    return math.fsum(part * weight for part, weight in zip(parts, weights, strict=True)) / math.fsum(weights)


def summed_up(timeline: Sequence[Prediction], task: Task) -> Iterator[Prediction]:
    """From one input's stretches to one result for each of its channels or speakers, or for the whole of it."""
    lanes = defaultdict(list)
    for stretch in timeline[-1:] if timeline[-1].failed else timeline:
        lanes[stretch.channel or 0, stretch.speaker or ""].append(stretch)
    for _, own in sorted(lanes.items()):
        if own[0].seconds is None:
            yield own[0]
            continue
        seconds = [stretch.seconds or 0.0 for stretch in own]
        parts = [{"scores": stretch.scores, "members": stretch.members, "items": stretch.items} for stretch in own]
        mean = _mean(parts, seconds)
        label, total = _label(mean["scores"], task), round(sum(seconds), 3)
        yield replace(own[0], **mean, label=label, start=None, end=None, seconds=total, stretches=tuple(own))
