"""A corpus's input to a text encoder."""

from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from typing import Any

from torch import Tensor

from mejaj.core.console import progress
from mejaj.datamodules.distributed import in_step, own_first
from mejaj.datamodules.features.cache import Store, key_of
from mejaj.datamodules.features.inputs import transcript
from mejaj.datamodules.features.sets import FeatureSet
from mejaj.featurizers.ops.devices import feeders
from mejaj.featurizers.ops.threads import map_on_cores
from mejaj.featurizers.pretrained.text import TextEncoder


class TextSet(FeatureSet):
    """The tokens of a table's texts or, where the corpus is audio, of its transcripts."""

    featurizer: TextEncoder
    stores_inputs = False

    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        reader = self.featurizer.transcriber
        self._heard_by = key_of(reader.checkpoint.identity, reader.language) if self.corpus.spoken else None

    def _entry(self, part: int, copy: int) -> str:
        entry = super()._entry(part, copy)
        return key_of(entry, self._heard_by) if self._heard_by else entry

    def _text(self, part: int, copy: int) -> str:
        """A stretch's transcript. It is also kept under its entry, which finds it again without decoding."""
        store, key = Store("transcripts", "rows"), self._entry(part, copy)
        return store.text(key, lambda: transcript(self.featurizer, self._waveform(part, copy), self.device))

    def _waveform(self, part: int, copy: int) -> Tensor:
        return next(super()._inputs([part], [copy]))[0]

    @cached_property
    def texts(self) -> list[str]:
        """Each stretch's text."""
        if not self.corpus.spoken:
            return self.corpus.texts
        parts, texts = own_first(range(len(self.seconds))), {}
        with progress("Transcribing", len(parts)) as advance:
            for part, text in in_step(
                map_on_cores(lambda part: (part, self._text(part, 0)), parts, feeders(self.device))
            ):
                texts[part] = text
                advance()
        return [texts[part] for part in sorted(texts)]

    def _inputs(self, parts: Sequence[int], copies: Iterable[int]) -> Iterator[list[Tensor]]:
        for copy in copies:
            texts = [self._text(part, copy) if copy else self.texts[part] for part in parts]
            yield [self.featurizer.tokenize(text)[0] for text in texts]

    def prepare(self) -> None:
        if self.texts:
            super().prepare()

    def notes(self) -> list[str]:
        empty = sum(not text for text in self.texts)
        cut = sum(self.featurizer.tokenize(text)[1] for text in self.texts)
        counts = {
            "were empty, and are scored as an empty text": empty,
            f"were cut at the limit of {self.featurizer.checkpoint}, {self.featurizer.limit} tokens": cut,
        }
        return [f"{count} of {len(self.texts)} texts {what}." for what, count in counts.items() if count]
