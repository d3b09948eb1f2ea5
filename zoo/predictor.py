"""What single models and votes share: from files to predictions, and saving."""

import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from mejaj.core.errors import DataError
from mejaj.core.schema import ModelConfig, VoteConfig
from mejaj.core.task import Task
from mejaj.datamodules.batches import Batch, pad
from mejaj.datamodules.recordings import Input, Piece, Recording, batch_seconds, read_recordings
from mejaj.featurizers.text import Featurizer
from mejaj.zoo.saving import save_model


@dataclass(frozen=True)
class Prediction:
    """One input's result.

    `scores` holds each label's probability, or each target's value. `label` is the likeliest class, and None for other
    tasks. An input that could not be scored has an `error` and nothing else.
    """

    input: str
    label: str | None
    scores: dict[str, float]
    error: str | None = None


class Predictor(nn.Module):
    """A trained model with its meaning. It needs neither Lightning nor `datasets`."""

    task: Task

    def featurizers(self) -> list[Featurizer]:
        """Every featurizer whose input a batch must hold."""
        raise NotImplementedError

    def scores(self, batch: Batch) -> Tensor:
        """Probabilities, or the targets' values, as `[B, labels]` in the order of `task.labels`."""
        raise NotImplementedError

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

    def save(self, folder: str | os.PathLike[str], card: str | None = None) -> None:
        """Write a new model folder that `mejaj.load` opens. `card` is the text of its README."""
        save_model(self.config(), self.state_dict(), Path(folder), card)

    def predict(self, inputs: Input | Iterable[Input]) -> list[Prediction]:
        """Score audio files, folders of them, or `(samples, sample_rate)` pairs. A bad input raises `DataError`.

        A model that reads only text also takes strings and `.txt` files.
        """
        predictions = []
        for prediction in self.stream(inputs):
            if prediction.error:
                raise DataError(prediction.error)
            predictions.append(prediction)
        return predictions

    def stream(self, inputs: Input | Iterable[Input]) -> Iterator[Prediction]:
        """Like `predict`, but results come in order as they are ready, and a bad input's has an `error`."""
        waiting: list[Recording] = []
        for recording in read_recordings(inputs, self.featurizers(), self.device):
            waiting.append(recording)
            if len(waiting) * max(item.seconds for item in waiting) >= 2 * batch_seconds(self.device):
                yield from self._predictions(waiting[:-1] or waiting)
                waiting = waiting[-1:] if len(waiting) > 1 else []
        yield from self._predictions(waiting)

    def _score_pieces(self, pieces: Sequence[Piece]) -> np.ndarray:
        batch = Batch({key: pad([piece[key] for piece in pieces]) for key in pieces[0]})
        training = self.training
        try:
            with torch.no_grad():
                return self.eval().scores(batch.to(self.device)).double().cpu().numpy()
        finally:
            self.train(training)

    def _predictions(self, recordings: Sequence[Recording]) -> Iterator[Prediction]:
        firsts = [recording.first for recording in recordings if recording.first]
        scored = iter(self._score_pieces(firsts) if firsts else ())
        for recording in recordings:
            try:
                if recording.error:
                    raise recording.error
                parts = [(next(scored), recording.seconds)]
                parts += [(self._score_pieces([piece])[0], seconds) for piece, seconds in recording.rest]
            except DataError as error:
                yield Prediction(recording.name, None, {}, str(error))
                continue
            scores = np.average([values for values, _ in parts], axis=0, weights=[seconds for _, seconds in parts])
            label = self.labels[int(scores.argmax())] if self.task.kind == "classes" else None
            yield Prediction(recording.name, label, dict(zip(self.labels, scores.tolist(), strict=True)))
