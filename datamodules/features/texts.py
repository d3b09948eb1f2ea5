"""A corpus's input to a text encoder."""

from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from typing import Any

from torch import Tensor

from mejaj.core.console import progress
from mejaj.core.errors import DataError
from mejaj.datamodules.batches import pad
from mejaj.datamodules.distributed import in_step, own_first
from mejaj.datamodules.features.cache import Store, key_of
from mejaj.datamodules.features.inputs import transcript
from mejaj.datamodules.features.sets import FeatureSet
from mejaj.datamodules.manifest.corpus import Corpus
from mejaj.datamodules.music.grams import CodeSet
from mejaj.featurizers.ops.threads import map_on_cores
from mejaj.featurizers.papers.vae import VAEEncoder
from mejaj.featurizers.pretrained.text import Featurizer, TextEncoder


class TextSet(FeatureSet):
    """The tokens of a table's texts or, where the corpus is audio, of its transcripts."""

    featurizer: TextEncoder

    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        reader = self.featurizer.transcriber
        self._heard_by = key_of(reader.checkpoint.identity, reader.language) if self.corpus.spoken else None

    def _entry(self, row: int, copy: int) -> str:
        entry = super()._entry(row, copy)
        return key_of(entry, self._heard_by) if self._heard_by else entry

    def _text(self, row: int, copy: int) -> str:
        """A row's transcript. It is also kept under the row's entry, which finds it again without decoding."""
        store, key = Store("transcripts", "rows"), self._entry(row, copy)
        return store.text(key, lambda: transcript(self.featurizer, self._waveform(row, copy), self.device))

    def _waveform(self, row: int, copy: int) -> Tensor:
        return next(super()._inputs([row], [copy]))[0][0]

    @cached_property
    def texts(self) -> list[str]:
        """Each row's text."""
        if not self.corpus.spoken:
            return self.corpus.texts
        rows, texts = own_first(range(len(self.corpus))), {}
        with progress("Transcribing", len(rows)) as advance:
            for row, text in in_step(map_on_cores(lambda row: (row, self._text(row, 0)), rows)):
                texts[row] = text
                advance()
        return [texts[row] for row in sorted(texts)]

    def _inputs(self, rows: Sequence[int], copies: Iterable[int]) -> Iterator[tuple[Tensor, Tensor]]:
        for copy in copies:
            texts = [self._text(row, copy) if copy else self.texts[row] for row in rows]
            ids, lengths = pad([self.featurizer.tokenize(text)[0] for text in texts])
            yield ids.to(self.device), lengths.to(self.device)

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


def feature_set(corpus: Corpus, featurizer: Featurizer, *arguments: Any, **options: Any) -> FeatureSet:
    """The `FeatureSet` of the featurizer's kind."""
    kinds = {TextEncoder: TextSet, VAEEncoder: CodeSet}
    kind: type[FeatureSet] = next((own for base, own in kinds.items() if isinstance(featurizer, base)), FeatureSet)
    source = kind(corpus, featurizer, *arguments, **options)
    if not corpus.spoken and (kind is not TextSet or len(source.chains) > 1):
        raise DataError(
            "This data has text but no audio, and the model needs audio. "
            "Use a text recipe such as distilro, or name the column of audio paths with audio=COLUMN."
        )
    return source
