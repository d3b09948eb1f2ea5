"""What single models and votes share: from files to predictions, and saving."""

import itertools
import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any, Literal

import numpy as np
import torch
from torch import Tensor, nn

from mejaj.core.console import say
from mejaj.core.errors import MejajError
from mejaj.core.files import absolute, new_file, refuse_existing
from mejaj.core.listening import Listening
from mejaj.core.schema import ModelConfig, VoteConfig
from mejaj.core.task import Task
from mejaj.datamodules.batches import Batch, by_length
from mejaj.datamodules.heard.record import Heard
from mejaj.datamodules.listening.listener import Listener
from mejaj.datamodules.listening.live import live_pieces
from mejaj.datamodules.listening.pieces import Piece, as_batch
from mejaj.datamodules.listening.recordings import Chunk, Input
from mejaj.featurizers.ops.devices import batch_seconds, halving
from mejaj.featurizers.ops.framing import in_groups
from mejaj.featurizers.ops.threads import map_on_cores, on_cores
from mejaj.featurizers.pretrained.frozen import digest_of
from mejaj.featurizers.pretrained.text import Featurizer
from mejaj.zoo.embeddings import Embedding, of_recordings, of_stretches
from mejaj.zoo.predictions import Prediction, all_good, of_piece, summed_up
from mejaj.zoo.storage.cards import KEPT_EXAMPLES, licence_of
from mejaj.zoo.storage.publishing import Upload, push
from mejaj.zoo.storage.saving import save_model

Inputs = Input | Iterable[Input]
Rttm = str | os.PathLike[str] | None
_Compute = Callable[[Sequence[Piece]], list[Any]]

# A model of music scores a recording in one piece, so its own window would make a timeline of one stretch.
_MUSIC_WINDOW = 5.0
# For a GPU, this many batches' worth of pieces are sorted by length, so that little of a batch is padding.
_SORTED_BATCHES = 4


def _rows(columns: Any, count: int) -> list[Any]:
    """From nested dicts of tensors `[count]` to as many nested dicts of numbers."""
    if isinstance(columns, Tensor):
        return columns.cpu().double().tolist()
    parts = {key: _rows(column, count) for key, column in columns.items()}
    return [{key: part[row] for key, part in parts.items()} for row in range(count)]


def _compute_group(compute: _Compute, most_seconds: float, pieces: Sequence[Piece]) -> list[tuple[Piece, Any]]:
    good = np.flatnonzero([not piece.error for piece in pieces])
    rows: dict[int, Any] = {}
    for batch in by_length(np.array([piece.seconds for piece in pieces]), good, len(pieces), most_seconds):
        rows |= zip(batch, halving(compute, [pieces[place] for place in batch]), strict=True)
    return [(piece, rows.get(place)) for place, piece in enumerate(pieces)]


class Predictor(nn.Module):
    """A trained model with its meaning. It needs neither Lightning nor `datasets`."""

    task: Task
    listening: Listening
    """What it scores of a recording."""
    heard: Heard
    """The clips and speakers that it has learned from, on which it is never scored."""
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

    def embeddings(self, batch: Batch) -> Tensor:
        """The network's `embedding`, `[B, size]`. A vote's is its members', end to end."""
        raise NotImplementedError

    def item_scores(self, batch: Batch) -> dict[str, dict[str, Tensor]]:
        """The network's `item_scores`, by label and item. Most models have none."""
        return {}

    def config(self) -> ModelConfig | VoteConfig:
        """What builds this model again, apart from its tensors."""
        raise NotImplementedError

    @property
    def labels(self) -> tuple[str, ...]:
        """The classes or targets, in the order of the outputs."""
        return self.task.labels

    @property
    def sample_rate(self) -> int:
        """The highest rate at which it hears audio, in Hz, which is the one that its exported file takes."""
        return max(featurizer.sample_rate for featurizer in self.featurizers())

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
        save_model(self.config(), self.state_dict(), Path(folder), self.card, self.heard)

    def export(self, path: str | os.PathLike[str], *, precision: Literal["int8", "float32"] = "int8") -> Path:
        """Write one ONNX file that goes from a recording's samples to the scores that `predict` gives.

        It finds the speech itself, and gives NaN where there is none. It is kept only if it agrees with the model.

        Args:
            path: A new file.
            precision: Of the linear layers of pretrained encoders. All else is in floating point.

        Raises:
            MejajError: The file exists, the extra `export` is not installed, or the model cannot be exported.
        """
        refuse_existing(path := absolute(path), folder=False)
        with new_file(path) as unfinished:
            unfinished.touch()  # A folder that cannot be written is named before the long work.
            unfinished.write_bytes(self._onnx(licence_of(self.card), precision))
            refuse_existing(path, folder=False)
        if any(getattr(part, "keeps_examples", False) for part in self.modules()):
            say(KEPT_EXAMPLES)
        return path

    def _onnx(self, license: str, precision: str = "int8") -> bytes:
        try:
            from mejaj.zoo.export.writing import onnx_content
        except ModuleNotFoundError as error:
            raise MejajError(f"Exporting needs {error.name}. In mejaj's folder: pip install '.[export]'") from None
        return onnx_content(self, precision, license)

    def push_to_hub(
        self,
        repo_id: str,
        *,
        private: bool = True,
        license: str | None = None,
        language: str | Sequence[str] = (),
        checkpoints: Mapping[str, str] | None = None,
        onnx: bool = False,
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
            onnx: Add `model.onnx`, as `export` writes it.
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
            export=self._onnx if onnx else None,
            token=token,
            dry_run=dry_run,
        )

    def predict(self, inputs: Inputs, *, channels: bool = False, speakers: Rttm = None) -> list[Prediction]:
        """One result for each recording: the mean of its stretches of speech, weighted by their duration.

        Args:
            inputs: One or several of: a file or a folder of them, a file's bytes, a file object, a Hugging Face audio
                dict, or samples with their rate in either order. A model that reads only text also takes strings and
                `.txt` files.
            channels: Give one result for each channel, or for each audio track of a file that has several.
            speakers: An RTTM file from a diarizer, for one result for each speaker.

        Returns:
            The results in the order of the inputs. That of a channel or speaker without speech has an `error`.

        Raises:
            DataError: An input cannot be read, or holds no speech.
        """
        return all_good(self.stream(inputs, channels=channels, speakers=speakers))

    def stream(self, inputs: Inputs, *, channels: bool = False, speakers: Rttm = None) -> Iterator[Prediction]:
        """Like `predict`, but results come in order as they are ready, and a bad input's has an `error`."""
        listener = self.listener(channels=channels, speakers=speakers)
        for _, scored in itertools.groupby(self.scored(listener.pieces(inputs)), lambda pair: pair[0]):
            yield from summed_up([prediction for _, prediction in scored], self.task)

    def timeline(
        self, inputs: Inputs, *, window: float | None = None, channels: bool = False, speakers: Rttm = None
    ) -> list[Prediction]:
        """Scores over time: one prediction, with its `start` and `end`, for each stretch of speech between pauses.

        Args:
            inputs: As for `predict`, of any length.
            window: A longer stretch is cut into parts of at most this many seconds. By default it is the model's
                own, about the length of its training clips.
            channels: Score each channel on its own, one after the other, instead of their mix.
            speakers: An RTTM file from a diarizer, which gives each stretch its `speaker`.

        Raises:
            DataError: An input cannot be read, or holds no speech.
        """
        return all_good(self.stream_timeline(inputs, window=window, channels=channels, speakers=speakers))

    def stream_timeline(
        self, inputs: Inputs, *, window: float | None = None, channels: bool = False, speakers: Rttm = None
    ) -> Iterator[Prediction]:
        """Like `timeline`, but results come in order as they are ready, and a bad input's last has an `error`."""
        listener = self.listener(timeline=True, window=window, channels=channels, speakers=speakers)
        for _, prediction in self.scored(listener.pieces(inputs)):
            if prediction.error and not prediction.failed:
                say(prediction.error)
            else:
                yield prediction

    def embed(
        self,
        inputs: Inputs,
        *,
        timeline: bool = False,
        window: float | None = None,
        channels: bool = False,
        speakers: Rttm = None,
    ) -> list[Embedding]:
        """One vector for each recording, for clustering and search. `np.array` makes the list into one array.

        It is what the network's last layer reads, as the mean over the stretches of speech.

        Args:
            inputs: As for `predict`.
            timeline: Give one vector for each stretch instead. A `window` implies it.
            window: As for `timeline`.
            channels: As for `predict`.
            speakers: As for `predict`.

        Raises:
            DataError: An input cannot be read, or holds no speech.
        """
        return list(
            self.stream_embeddings(inputs, timeline=timeline, window=window, channels=channels, speakers=speakers)
        )

    def stream_embeddings(
        self,
        inputs: Inputs,
        *,
        timeline: bool = False,
        window: float | None = None,
        channels: bool = False,
        speakers: Rttm = None,
    ) -> Iterator[Embedding]:
        """Like `embed`, but the vectors come in order as they are ready."""
        timeline = timeline or window is not None
        pieces = self.listener(timeline=timeline, window=window, channels=channels, speakers=speakers).pieces(inputs)
        placed = of_stretches(self._computed(pieces, self._embed_batch))
        return (embedding for _, embedding in placed) if timeline else of_recordings(placed)

    def listen(
        self, chunks: Iterable[Chunk], sample_rate: int, *, window: float | None = None, name: str = "input 0"
    ) -> Iterator[Prediction]:
        """The `timeline` of a live stream: each stretch's result as soon as a pause has ended it, in constant memory.

        Args:
            chunks: The stream in parts of any length: arrays or tensors of floats or integers, mono or with channels,
                or bytes of 16-bit little-endian mono samples.
            sample_rate: In Hz.
            window: As for `timeline`.
            name: The results' `input`.

        Returns:
            The results. A stream that ends without any speech gives one, with an `error`.

        Raises:
            MejajError: A chunk is not audio, or the model is one of music.
        """

        @on_cores(1)
        def score(piece: Piece) -> Prediction:
            [(_, prediction)] = self.scored([piece])
            return prediction

        return map(score, live_pieces(self.listener(window=window), chunks, sample_rate, name))

    def listener(self, *, timeline: bool = False, window: float | None = None, **options: Any) -> Listener:
        """What cuts inputs into the pieces that are `scored`. It takes the options of a `Listener`."""
        if timeline and window is None and self.listening.sound == "music":
            window = _MUSIC_WINDOW
        return Listener(self.listening, self.featurizers(), window=window, **options)

    def scored(self, pieces: Iterable[Piece]) -> Iterator[tuple[int, Prediction]]:
        """Each piece's `place` and result."""
        for piece, values in self._computed(pieces, self._score_batch):
            yield piece.place, of_piece(piece, values or {}, self.task)

    def _computed(self, pieces: Iterable[Piece], compute: _Compute) -> Iterator[tuple[Piece, Any]]:
        """Each piece with what `compute` gives for it, or with None if it has an error.

        On a CPU, batches run side by side, one to a core; a lone or long one gets all. A GPU gets one at a time.
        """
        most, on_cpu = batch_seconds(self.device), self.device.type == "cpu"
        long = most * torch.get_num_threads()
        groups = in_groups(pieces, lambda piece: piece.seconds, most if on_cpu else _SORTED_BATCHES * most)
        training, score = self.training, partial(_compute_group, compute, most)
        self.eval()
        try:
            for alone, run in itertools.groupby(groups, lambda group: group[0].seconds > long):
                first = [] if alone else list(itertools.islice(run, 2))
                for scored in (map_on_cores if len(first) == 2 and on_cpu else map)(score, itertools.chain(first, run)):
                    yield from scored
        finally:
            self.train(training)

    @torch.no_grad()
    def _embed_batch(self, pieces: Sequence[Piece]) -> list[np.ndarray]:
        return list(self.embeddings(as_batch(pieces, self.featurizers(), self.device)).cpu().numpy())

    @torch.no_grad()
    def _score_batch(self, pieces: Sequence[Piece]) -> list[dict[str, Any]]:
        batch = as_batch(pieces, self.featurizers(), self.device)
        scores, members = self.scores_and_members(batch)
        votes = {name: dict(zip(self.labels, own.T, strict=True)) for name, own in members.items()}
        labelled = dict(zip(self.labels, scores.T, strict=True))
        return _rows({"scores": labelled, "members": votes, "items": self.item_scores(batch)}, len(pieces))
