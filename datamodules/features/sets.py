"""A corpus's input to one featurizer: its features if it is frozen, and waveforms if it is trained."""

import importlib.metadata
import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from copy import copy as shallow_copy
from functools import cached_property, partial
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor

from mejaj.core.components.digests import code_digests
from mejaj.core.components.plugins import imported
from mejaj.core.components.specs import Component
from mejaj.core.console import progress
from mejaj.core.errors import AudioError, DataError, some
from mejaj.datamodules.batches import by_length, run_padded
from mejaj.datamodules.distributed import gathered, in_step, own_first, world_size
from mejaj.datamodules.features.cache import Store, key_of
from mejaj.datamodules.features.filling import Filling
from mejaj.datamodules.features.inputs import feature_key, input_key
from mejaj.datamodules.files.audio.decoding import decode
from mejaj.datamodules.files.audio.mixing import as_floats
from mejaj.datamodules.listening.recordings import default_device
from mejaj.datamodules.listening.speech import excerpt
from mejaj.datamodules.manifest.corpus import Corpus
from mejaj.datamodules.manifest.scanning import Scan
from mejaj.featurizers.base import RandomTransform, WaveformTransform, shortest_input
from mejaj.featurizers.ops.devices import batch_seconds, feeders
from mejaj.featurizers.ops.memory import Memory
from mejaj.featurizers.ops.resampling import resample
from mejaj.featurizers.pretrained.frozen import arithmetic
from mejaj.featurizers.pretrained.text import Featurizer, only_text

_BYTES_IN_MEMORY = 128 << 20


def refuse_short(corpus: Corpus, shortest: float, advice: str = "Remove them.") -> None:
    """Raise if a clip has fewer seconds than a featurizer needs, and name it."""
    pairs = zip(corpus.ids, corpus.scans, strict=True)
    if short := [f"{name} ({scan.seconds:.1f} s)" for name, scan in pairs if scan.seconds < shortest]:
        raise DataError(
            f"{len(short)} of {len(corpus)} clips are shorter than the {shortest:.2g} s that the featurizer needs:\n"
            f"{some(short, 20, chr(10))}\n{advice}"
        )


class FeatureSet:
    """Each of a corpus's `stretches`, and a seeded copy of it for each chain of transforms in `augment`.

    Copy 0 is the stretch itself. The copies of `test_augment` come last, and are never trained on.

    Cached features are keyed by the clip's samples and the span, the featurizer's settings and weights, the
    arithmetic of the device, the package's version and, for a copy, its transforms and seed. For a trainable
    featurizer the cache holds the waveforms, so that no epoch decodes or augments them again.
    """

    stores_inputs: ClassVar[bool] = True
    """Whether a trainable featurizer's input costs more to make than to read from disk."""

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
        roots = [featurizer, *(step for chain in self.chains for step in chain)]
        code = code_digests(type(own) for root in roots for own in root.modules() if isinstance(own, Component))
        made_by = key_of(self.key, arithmetic(self.device), importlib.metadata.version("mejaj"), *code)
        self.store = Store("features" if self.cached else "audio", made_by)
        self.copy_keys = [
            key_of([step.settings_key() for step in chain], copy, seed) if copy else ""
            for copy, chain in enumerate(self.chains)
        ]
        self.seconds = corpus.stretches.seconds
        self._stored, self._prepared, self._foreign = self.cached or self.stores_inputs, False, bool(code)
        self._held = Memory(_BYTES_IN_MEMORY)

    def _entry(self, part: int, copy: int) -> str:
        stretches = self.corpus.stretches
        scan, span = self.corpus.scans[stretches.rows[part]], stretches.spans[part]
        digest = scan.digest if span == (0, scan.seconds) else key_of(scan.digest, span)
        return key_of(digest, self.copy_keys[copy]) if copy else digest

    def _waveforms(self, parts: Sequence[int]) -> Iterator[Tensor]:
        """Some stretches at the featurizer's rate. A clip is decoded once for those of its stretches that adjoin."""
        stretches = self.corpus.stretches
        for row, own in itertools.groupby(parts, stretches.rows.item):
            samples, rate = next(iter(self.corpus.scans[row].kept), None) or decode(self.corpus.clips[row])
            for part in own:
                waveform = torch.from_numpy(as_floats(excerpt(samples, rate, stretches.spans[part])))
                yield resample(waveform, rate, self.featurizer.sample_rate)

    def _augmented(
        self, parts: Sequence[int], copy: int, places: Sequence[int], waveforms: Tensor, lengths: Tensor
    ) -> tuple[Tensor, Tensor]:
        for number, step in enumerate(self.chains[copy]):
            seeds = [int(key_of(self._entry(parts[place], copy), number)[:15], 16) for place in places]
            options = {"seeds": seeds} if isinstance(step, RandomTransform) else {}
            waveforms, lengths = step.to(self.device)(waveforms, lengths, **options)
        return waveforms, lengths

    def _inputs(self, parts: Sequence[int], copies: Iterable[int]) -> Iterator[list[Tensor]]:
        """The inputs of some stretches on the host, for each copy in turn. The audio is decoded once."""
        clean = list(self._waveforms(parts))
        for copy in copies:
            yield run_padded(partial(self._augmented, parts, copy), clean, self.device) if copy else clean

    def _extract(self, parts: Sequence[int], copies: Iterable[int]) -> None:
        missing = [copy for copy in copies if any(self.store.get(self._entry(part, copy)) is None for part in parts)]
        for copy, found in zip(missing, self._inputs(parts, missing), strict=False):
            if self.cached:
                found = run_padded(lambda _, *batch: self.featurizer.to(self.device)(*batch), found, self.device)
            for part, values in zip(parts, found, strict=True):
                if not np.isfinite(array := values.float().numpy()).all():
                    name = self.corpus.ids[self.corpus.stretches.rows[part]]
                    raise AudioError(f"{name} gives features that are not finite. Check the recording.")
                self.store.put(self._entry(part, copy), features=array)

    def _in_batches(self, parts: np.ndarray) -> list[list[int]]:
        """Stretches by the length of their clips' longest, so that a clip's stay together and little is padding."""
        rows, longest = self.corpus.stretches.rows, np.zeros(len(self.corpus))
        np.maximum.at(longest, rows, self.seconds)
        return list(by_length(longest[rows], np.sort(parts), 256, min(gathered(batch_seconds(self.device)))))

    def _lacks(self, part: int) -> bool:
        return any(self._entry(part, copy) not in self.store for copy in self.training_copies)

    def _complete(self, parts: list[int]) -> int:
        """Compute what the cache lacks of a batch, and give its size."""
        # Rounding depends on the batch, so one that is half written, by a stopped run or by another process, is
        # computed whole again. Looking from its end sees it so even while the writing goes on.
        if missing := list(filter(self._lacks, reversed(parts)))[::-1]:
            self._extract(parts if missing == parts[-len(missing) :] else missing, self.training_copies)
        return len(parts)

    def _for_workers(self) -> Callable[[list[int]], int] | None:
        """`_complete`, without the audio that is held here. A user's own code may depend on this process's state."""
        if type(self) is not FeatureSet or self._foreign or self.device.type != "cpu":
            return None
        if not any(map(self._lacks, self._distinct)):
            return None
        light, corpus = shallow_copy(self), shallow_copy(self.corpus)
        vars(corpus)["scans"] = [Scan(scan.digest, scan.seconds) for scan in corpus.scans]
        light.corpus = corpus
        return light._complete

    @cached_property
    def _distinct(self) -> np.ndarray:
        return np.array(list({self._entry(part, 0): part for part in range(len(self.seconds))}.values()))

    @cached_property
    def _filling(self) -> Filling[list[int], int]:
        # A rank's batches are of the clips that it checked, whose audio it holds.
        owners = self.corpus.stretches.rows % world_size()
        shares = (self._distinct[owners[self._distinct] == owner] for owner in range(world_size()))
        batches = [batch for share in shares for batch in self._in_batches(share)]
        batches = own_first(batches, [owners[batch[0]] for batch in batches])
        return Filling(self._complete, batches, self.store, self._for_workers(), feeders(self.device))

    def start(self) -> None:
        """Let the workers of an enclosing `worker_pool` begin what `prepare` finishes."""
        if self._stored and not self._prepared:
            self._filling.start()

    def prepare(self) -> None:
        """Compute and store what the cache lacks. Under DDP the ranks share the work through it."""
        if self._prepared or not self._stored:
            return
        try:
            with progress("Computing features" if self.cached else "Decoding audio", len(self._distinct)) as advance:
                for done in in_step(self._filling):
                    advance(done)
        finally:
            vars(self).pop("_filling", None)
        for scan in self.corpus.scans:
            scan.kept.clear()
        self._prepared = True

    def notes(self) -> list[str]:
        """What a reader of the scores should know about the inputs."""
        return []

    def get(self, part: int, copy: int = 0) -> Tensor:
        """A stretch's features `[C, frames]`, or the input `[T]` of a trainable featurizer."""
        entry = self._entry(part, copy)
        if entry in self._held:
            return self._held[entry]
        if self._stored:
            while (stored := self.store.get(entry)) is None:
                self._extract([part], [copy])
            values = torch.from_numpy(stored["features"])
        else:
            values = next(self._inputs([part], [copy]))[0]
        return self._held.keep(entry, values)


def feature_set(corpus: Corpus, featurizer: Featurizer, *arguments: Any, **options: Any) -> FeatureSet:
    """A `FeatureSet`, of the subclass that the featurizer names if it names one."""
    kind: type[FeatureSet] = imported(type(featurizer).feature_set) or FeatureSet
    source = kind(corpus, featurizer, *arguments, **options)
    if not corpus.spoken and (not only_text([featurizer]) or len(source.chains) > 1):
        raise DataError(
            "This data has text but no audio, and the model needs audio. "
            "Use a text recipe such as distilro, or name the column of audio paths with audio=COLUMN."
        )
    return source
