"""A corpus's input to one featurizer: cached features if it is frozen, waveforms if it is trained."""

import importlib.metadata
from collections.abc import Iterable, Iterator, Sequence

import numpy as np
import torch
from torch import Tensor

from mejaj.core.console import progress
from mejaj.core.errors import AudioError
from mejaj.datamodules.batches import by_length, pad
from mejaj.datamodules.distributed import in_step, own_first
from mejaj.datamodules.features.cache import Store, key_of
from mejaj.datamodules.features.inputs import feature_key, input_key
from mejaj.datamodules.files.decoding import decode
from mejaj.datamodules.listening.recordings import batch_seconds, default_device
from mejaj.datamodules.manifest.corpus import Corpus
from mejaj.datamodules.music.songs import refuse_short
from mejaj.featurizers.base import RandomTransform, WaveformTransform
from mejaj.featurizers.ops.memory import Memory
from mejaj.featurizers.ops.resampling import resample
from mejaj.featurizers.ops.threads import map_on_cores
from mejaj.featurizers.pretrained.frozen import HAS_INT8
from mejaj.featurizers.pretrained.text import Featurizer
from mejaj.featurizers.segments import shortest_input

_BYTES_IN_MEMORY = 128 << 20


class FeatureSet:
    """Each clip, and a seeded copy of it for each chain of transforms in `augment`. Copy 0 is the clip itself.

    The copies of `test_augment` come after those, and are never trained on.

    Cached features are keyed by the audio's samples, the featurizer's settings and weights, the arithmetic of the
    device, the package's version and, for a copy, its transforms and seed.
    """

    def __init__(
        self,
        corpus: Corpus,
        featurizer: Featurizer,
        augment: Sequence[Sequence[WaveformTransform]] = (),
        seed: int = 0,
        device: torch.device | None = None,
        test_augment: Sequence[Sequence[WaveformTransform]] = (),
    ) -> None:
        self.corpus, self.featurizer, self.device = corpus, featurizer, device or default_device()
        refuse_short(corpus, shortest_input([featurizer]))
        self.chains = [[], *augment, *test_augment]
        self.training_copies = range(1 + len(augment))
        self.test_copies = [0, *range(1 + len(augment), len(self.chains))]
        self.cached = not featurizer.trainable
        self.key = feature_key(featurizer) if self.cached else input_key(featurizer)
        arithmetic = (self.device.type, HAS_INT8, importlib.metadata.version("mejaj"))
        self.store = Store("features", key_of(self.key, arithmetic))
        self.copy_keys = [
            key_of([step.spec().model_dump(mode="json") for step in chain], copy, seed) if copy else ""
            for copy, chain in enumerate(self.chains)
        ]
        self.seconds = np.array([scan.seconds for scan in corpus.scans])
        self._held = Memory(_BYTES_IN_MEMORY)

    def _entry(self, row: int, copy: int) -> str:
        digest = self.corpus.scans[row].digest
        return key_of(digest, self.copy_keys[copy]) if copy else digest

    def _inputs(self, rows: Sequence[int], copies: Iterable[int]) -> Iterator[tuple[Tensor, Tensor]]:
        """The padded input of some rows, for each copy in turn. The audio is decoded once."""
        decoded = (decode(self.corpus.clips[row]) for row in rows)
        rate = self.featurizer.sample_rate
        clean = pad([resample(torch.from_numpy(samples), own, rate) for samples, own in decoded])
        for copy in copies:
            waveforms, lengths = (part.to(self.device) for part in clean)
            for place, step in enumerate(self.chains[copy]):
                seeds = [int(key_of(self._entry(row, copy), place)[:15], 16) for row in rows]
                options = {"seeds": seeds} if isinstance(step, RandomTransform) else {}
                waveforms, lengths = step.to(self.device)(waveforms, lengths, **options)
            yield waveforms, lengths

    @torch.no_grad()
    def _extract(self, rows: Sequence[int], copies: Iterable[int]) -> None:
        missing = [copy for copy in copies if any(self.store.get(self._entry(row, copy)) is None for row in rows)]
        self.featurizer.to(self.device)
        for copy, inputs in zip(missing, self._inputs(rows, missing), strict=True):
            features, frames = self.featurizer(*inputs)
            for row, values, count in zip(rows, features.float().cpu().numpy(), frames.tolist(), strict=True):
                if not np.isfinite(values).all():
                    raise AudioError(f"{self.corpus.ids[row]} gives features that are not finite. Check the recording.")
                self.store.put(self._entry(row, copy), features=values[:, :count])

    def prepare(self) -> None:
        """Compute and store the features that the cache lacks. Under DDP the ranks share the work through it."""
        if not self.cached:
            return
        distinct = list({scan.digest: row for row, scan in enumerate(self.corpus.scans)}.values())

        def lacks(row: int) -> bool:
            return any(self._entry(row, copy) not in self.store for copy in self.training_copies)

        def extract(rows: list[int]) -> int:
            if missing := list(filter(lacks, rows)):
                self._extract(missing, self.training_copies)
            return len(rows)

        batches = list(by_length(self.seconds, np.array(distinct), 256, batch_seconds(self.device)))
        with progress("Computing features", len(distinct)) as advance:
            for done in in_step(map_on_cores(extract, own_first(batches))):
                advance(done)

    def notes(self) -> list[str]:
        """What a reader of the scores should know about the inputs."""
        return []

    def get(self, row: int, copy: int = 0) -> Tensor:
        """Features `[C, frames]`, or the input `[T]` of a trainable featurizer."""
        entry = self._entry(row, copy)
        if entry in self._held:
            return self._held[entry]
        if self.cached:
            while (stored := self.store.get(entry)) is None:
                self._extract([row], [copy])
            values = torch.from_numpy(stored["features"])
        else:
            inputs, lengths = next(self._inputs([row], [copy]))
            values = inputs[0, : int(lengths[0])].cpu()
        return self._held.keep(entry, values)
