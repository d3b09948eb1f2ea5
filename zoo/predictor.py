"""What single models and votes share: from files to predictions, and saving."""

import itertools
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from mejaj.core.errors import DataError, MejajError
from mejaj.core.schema import ModelConfig, VoteConfig
from mejaj.core.task import Task
from mejaj.datamodules.batches import Batch
from mejaj.datamodules.files.decoding import LONGEST_CLIP
from mejaj.datamodules.listening.pieces import Piece, as_batch, in_groups, read_pieces, whole
from mejaj.datamodules.listening.recordings import Input, batch_seconds
from mejaj.datamodules.listening.windows import windows
from mejaj.featurizers.ops.threads import map_on_cores
from mejaj.featurizers.pretrained.frozen import digest_of
from mejaj.featurizers.pretrained.text import Featurizer
from mejaj.zoo.storage.publishing import Upload, push
from mejaj.zoo.storage.saving import save_model

WINDOW = 5.0
"""A timeline's longest stretch, in seconds: about the length of the clips in emotion corpora."""


@dataclass(frozen=True)
class Prediction:
    """One input's result.

    `scores` holds each label's probability, or each target's value. `label` is the likeliest class, and None for other
    tasks. `members` holds the scores of a vote's members by name, and `items` the questionnaire items behind each
    trait, for a model that has them. In a timeline `start` and `end` are in seconds, and `channel` counts from 0 or
    is None for the mix. An input that could not be scored has an `error` and nothing else.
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


def _failed(name: str, error: str) -> Prediction:
    return Prediction(name, None, {}, error)


def _all_good(predictions: Iterable[Prediction]) -> list[Prediction]:
    good = []
    for prediction in predictions:
        if prediction.error:
            raise DataError(prediction.error)
        good.append(prediction)
    return good


def _mean(parts: Sequence[Any], weights: Sequence[float]) -> Any:
    """The weighted mean of numbers, or of nested dicts of them."""
    if isinstance(parts[0], dict):
        return {key: _mean([part[key] for part in parts], weights) for key in parts[0]}
    return sum(part * weight for part, weight in zip(parts, weights, strict=True)) / sum(weights)


def _rows(columns: Any, count: int) -> list[Any]:
    """From nested dicts of tensors `[count]` to as many nested dicts of numbers."""
    if isinstance(columns, Tensor):
        return columns.double().tolist()
    parts = {key: _rows(column, count) for key, column in columns.items()}
    return [{key: part[row] for key, part in parts.items()} for row in range(count)]


class Predictor(nn.Module):
    """A trained model with its meaning. It needs neither Lightning nor `datasets`."""

    task: Task
    _card: tuple[str, str] | None = None

    def featurizers(self) -> list[Featurizer]:
        """Every featurizer whose input a batch must hold."""
        raise NotImplementedError

    def scores(self, batch: Batch) -> Tensor:
        """Probabilities, or the targets' values, as `[B, labels]` in the order of `task.labels`."""
        raise NotImplementedError

    def scores_and_members(self, batch: Batch) -> tuple[Tensor, dict[str, Tensor]]:
        """`scores`, and those of a vote's members by name, from one pass."""
        return self.scores(batch), {}

    def items(self, batch: Batch) -> dict[str, dict[str, Tensor]]:
        """The values `[B]` of the questionnaire items behind each trait, by trait and item. Most models have none."""
        return {}

    def config(self) -> ModelConfig | VoteConfig:
        """What builds this model again, apart from its tensors."""
        raise NotImplementedError

    @property
    def labels(self) -> tuple[str, ...]:
        """The classes or targets, in the order of the outputs."""
        return self.task.labels

    @property
    def device(self) -> torch.device:
        return next(self.buffers()).device

    @property
    def card(self) -> str | None:
        """The README that the model was saved or loaded with; None once its weights change and its scores are stale."""
        return self._card[0] if self._card and self._card[1] == digest_of(self.state_dict()) else None

    @card.setter
    def card(self, text: str) -> None:
        self._card = text, digest_of(self.state_dict())

    def save(self, folder: str | os.PathLike[str], card: str | None = None) -> None:
        """Write a new model folder that `mejaj.load` opens. `card` is the text of its README."""
        if card:
            self.card = card
        save_model(self.config(), self.state_dict(), Path(folder), self.card)

    def push_to_hub(
        self,
        repo_id: str,
        *,
        private: bool = True,
        license: str | None = None,
        language: str | Sequence[str] = (),
        checkpoints: Mapping[str, str] | None = None,
        token: str | None = None,
        dry_run: bool = False,
    ) -> Upload:
        """Publish the config, the weights and the card on the Hugging Face Hub.

        Args:
            repo_id: `ORG/NAME`.
            private: Whether a new repository is private. One that is already public is refused unless this is False.
            license: The Hub's id of a licence, such as `cc-by-4.0`; by default the card's, which follows the data.
            language: Codes such as `bn`; by default the card's.
            checkpoints: For each pretrained encoder that is a local folder, the Hub id of the same weights.
            token: By default that of `hf auth login` or `HF_TOKEN`.
            dry_run: Only return the files.
        """
        return push(
            self.config(),
            self.state_dict(),
            self.card,
            repo_id,
            private=private,
            license=license,
            languages=[language] if isinstance(language, str) else language,
            checkpoints=checkpoints or {},
            token=token,
            dry_run=dry_run,
        )

    def predict(self, inputs: Input | Iterable[Input]) -> list[Prediction]:
        """Score audio files, folders of them, or `(samples, sample_rate)` pairs. A bad input raises `DataError`.

        A model that reads only text also takes strings and `.txt` files.
        """
        return _all_good(self.stream(inputs))

    def stream(self, inputs: Input | Iterable[Input]) -> Iterator[Prediction]:
        """Like `predict`, but results come in order as they are ready, and a bad input's has an `error`."""
        pieces = read_pieces(inputs, partial(whole, featurizers=self.featurizers()))
        for _, scored in itertools.groupby(self._scored(pieces), lambda pair: pair[0].place):
            parts = [(piece.name, piece.error, piece.seconds, values) for piece, values in scored]
            names, errors, seconds, values = zip(*parts, strict=True)
            yield _failed(names[0], errors[-1]) if errors[-1] else self._prediction(names[0], _mean(values, seconds))

    def timeline(
        self, inputs: Input | Iterable[Input], *, window: float = WINDOW, channels: bool = False
    ) -> list[Prediction]:
        """Scores over time: one prediction, with its `start` and `end`, for each stretch of sound between pauses.

        Args:
            inputs: As for `predict`, of any length. A bad one raises `DataError`.
            window: A longer stretch is cut into equal parts of at most this many seconds.
            channels: Score each channel on its own, one after the other, instead of their mix.
        """
        return _all_good(self.stream_timeline(inputs, window=window, channels=channels))

    def stream_timeline(
        self, inputs: Input | Iterable[Input], *, window: float = WINDOW, channels: bool = False
    ) -> Iterator[Prediction]:
        """Like `timeline`, but results come in order as they are ready, and a bad input's last has an `error`."""
        if not 1 <= window <= LONGEST_CLIP:
            raise MejajError(f"The window must be from 1 to {LONGEST_CLIP} seconds, not {window:g}.")
        pieces = read_pieces(inputs, partial(windows, featurizers=self.featurizers(), window=window, channels=channels))
        for piece, values in self._scored(pieces):
            span = {
                "start": round(piece.start, 3),
                "end": round(piece.start + piece.seconds, 3),
                "channel": piece.channel,
            }
            yield _failed(piece.name, piece.error) if piece.error else self._prediction(piece.name, values | span)

    def _prediction(self, name: str, values: dict[str, Any]) -> Prediction:
        label = max(self.labels, key=values["scores"].get) if self.task.kind == "classes" else None
        return Prediction(name, label, **values)

    def _scored(self, pieces: Iterable[Piece]) -> Iterator[tuple[Piece, dict[str, Any]]]:
        """Each piece with its values. Batches run side by side, one to a core; a lone or long one gets all cores."""
        most = batch_seconds(self.device)
        long = most * torch.get_num_threads()
        training = self.training
        self.eval()
        try:
            for alone, run in itertools.groupby(in_groups(pieces, most), lambda group: group[0].seconds > long):
                first = [] if alone else list(itertools.islice(run, 2))
                shared = len(first) == 2 and self.device.type == "cpu"
                for scored in (map_on_cores if shared else map)(self._score_group, itertools.chain(first, run)):
                    yield from scored
        finally:
            self.train(training)

    @torch.no_grad()
    def _score_group(self, pieces: Sequence[Piece]) -> list[tuple[Piece, dict[str, Any]]]:
        rows: Iterator[dict[str, Any]] = iter(())
        if good := [piece for piece in pieces if not piece.error]:
            batch = as_batch(good, self.featurizers(), self.device)
            scores, members = self.scores_and_members(batch)
            votes = {name: dict(zip(self.labels, own.T, strict=True)) for name, own in members.items()}
            labelled = dict(zip(self.labels, scores.T, strict=True))
            rows = iter(_rows({"scores": labelled, "members": votes, "items": self.items(batch)}, len(good)))
        return [(piece, {} if piece.error else next(rows)) for piece in pieces]
