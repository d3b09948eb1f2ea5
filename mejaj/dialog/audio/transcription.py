"""Step 1: each channel's words with their times."""

import itertools
import re
from collections.abc import Iterator, Sequence
from functools import cached_property

import numpy as np
import torch

from mejaj.core.console import progress
from mejaj.datamodules.listening.recordings import default_device
from mejaj.dialog.audio.activity import Activity
from mejaj.dialog.audio.alignment import token_starts
from mejaj.dialog.audio.channels import FRAME, Channel
from mejaj.dialog.audio.packing import Window, pack
from mejaj.dialog.cache import Memo
from mejaj.dialog.records import Word
from mejaj.dialog.settings import Transcription
from mejaj.featurizers.ops.devices import workers
from mejaj.featurizers.ops.threads import map_on_cores
from mejaj.featurizers.pretrained.checkpoints import Checkpoint
from mejaj.featurizers.pretrained.decoder import Memory
from mejaj.featurizers.pretrained.transcriber import Decoded, Whisper

_BATCH = 8
_WHISPER_FRAME = 0.02 / FRAME
_TRIM_DB = 15
# A few words can sound like any language, so English gets a head start.
_ENGLISH_ODDS = 10
# Languages whose script puts no space between words.
_UNSPACED = ("zh", "ja", "th", "lo", "my", "yue")


def _pieces(whisper: Whisper, tokens: list[int], language: str) -> Iterator[tuple[str, int, int]]:
    """Runs of letters or digits, each with its punctuation and the first and last-plus-one of its spoken tokens."""
    text, begin, end, first = "", 0, 0, 0
    for last in range(1, len(tokens) + 1):
        part = whisper.tokenizer.decode(tokens[first:last])
        if part.endswith("\ufffd") and last < len(tokens):
            continue  # The rest of the character is in the next token.
        said = any(letter.isalnum() for letter in part)
        if end > begin and (part[:1] == " " or (said and (language in _UNSPACED or text[-1] in "-,."))):
            yield text, begin, end
            text, begin = "", end
        if said:
            begin, end = begin if end > begin else first, last
        text, first = text + part, last
    if end > begin:
        yield text, begin, end


def _timed(whisper: Whisper, window: Window, decoded: Decoded, language: str) -> list[Word]:
    """A window's words at their times in the call, without the silence around each."""
    edges = window.edges()
    bounds = (edges / _WHISPER_FRAME).astype(int)
    attention = torch.stack(decoded.attention, 1)[..., : bounds[-1]]
    starts = (token_starts(attention) * _WHISPER_FRAME).round().astype(int)
    shares = np.add.reduceat(attention.mean(0).cpu().numpy(), bounds[:-1], axis=1)
    words: list[Word] = []
    place = 0
    for text, first, last in _pieces(whisper, decoded.tokens, language):
        # The path gives a word any noise before it. Of the regions that it spans, the word is in the one attended to.
        low, high = np.searchsorted(edges[1:-1], starts[[first, last]], "right")
        before, low = place, max(place, low - (low == high))
        place = low + int(shares[first:last, low : max(low, high) + 1].sum(0).argmax())
        begin, end = window.in_call(place, int(starts[first]), int(starts[last]))
        levels = window.channel.levels[min(begin, len(window.channel.levels) - 1) : end]
        loud = begin + np.flatnonzero(levels >= levels.max() - _TRIM_DB)
        word = Word(round(int(loud[0]) * FRAME, 3), round(int(loud[-1] + 1) * FRAME, 3), text.strip())
        if words and place == before and re.match(r"\S", text) and language not in _UNSPACED:
            words[-1] = Word(words[-1].start, max(word.end, words[-1].end), words[-1].text + word.text)
        else:
            # Words keep their order even where trimming or a region's edge would put one before the last.
            start = max(word.start, words[-1].start if words else 0)
            words.append(Word(start, max(word.end, round(start + FRAME, 3)), word.text))
    return words


class WordTimer:
    """Greedy transcription with word times. Each window is cached, and the weights are loaded for the first new one."""

    def __init__(self, settings: Transcription) -> None:
        self.settings, self._memo = settings, Memo("words", settings.model, settings.model_dump())

    @cached_property
    def whisper(self) -> Whisper:
        return Whisper(Checkpoint(self.settings.model), self.settings.precision).to(default_device())

    def _hear(self, windows: Sequence[Window]) -> list[Memory]:
        whisper = self.whisper
        return list(
            map_on_cores(lambda window: whisper.hear(window.waveform()[None]), windows, workers(default_device()))
        )

    def _words(self, windows: Sequence[Window], heard: list[Memory], languages: Sequence[str]) -> list[list[Word]]:
        """Each window's words. One whose text was cut off is heard again in halves."""
        results = self.whisper.transcribe(heard, languages)
        heard.clear()
        words = []
        for window, decoded, language in zip(windows, results, languages, strict=True):
            if not decoded.whole and (halves := window.halves()):
                words.append([*itertools.chain(*self._words(halves, self._hear(halves), [language] * 2))])
            else:
                words.append(_timed(self.whisper, window, decoded, language))
        return words

    def __call__(
        self, calls: Sequence[tuple[Sequence[Channel], Sequence[Activity]]]
    ) -> list[tuple[list[list[Word]], str | None]]:
        """For each call, each channel's words and their language. Unless it is set, its fullest window decides that."""
        packed = [[pack(channel, found.regions) for channel, found in zip(*call, strict=True)] for call in calls]
        keys: dict[Window, object] = {}
        leads: dict[Window, Window] = {}
        for sides in packed:
            windows = sorted(itertools.chain(*sides), key=lambda window: (-window.edges()[-1], window.channel.digest))
            for window in windows:
                leads[window] = lead = windows[0]
                keys[window] = window.channel.digest, window.regions, lead.channel.digest, lead.regions
        done = {window: entry for window, key in keys.items() if (entry := self._memo.get(key))}
        languages = {window: language for window, (_, language) in done.items()}
        missing = [window for window in keys if window not in done]
        with progress("Transcribing", len(missing)) as advance:
            for first in range(0, len(missing), _BATCH):
                batch = missing[first : first + _BATCH]
                heard = self._hear(batch)
                for place, window in enumerate(batch):
                    known = self.settings.language or languages.get(leads[window])
                    languages[window] = known or self.whisper.language(heard[place], _ENGLISH_ODDS)
                spoken = [languages[window] for window in batch]
                for window, words in zip(batch, self._words(batch, heard, spoken), strict=True):
                    done[window] = self._memo.put(keys[window], (words, languages[window]))
                advance(len(batch))
        return [
            (
                [[Word(*word) for window in side for word in done[window][0]] for side in sides],
                next((languages[window] for side in sides for window in side), None),
            )
            for sides in packed
        ]
