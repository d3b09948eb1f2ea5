"""Which rows of a corpus a model may be scored on."""

import re
from dataclasses import dataclass, field

import numpy as np

from mejaj.core.errors import some
from mejaj.datamodules.heard.contours import find_again
from mejaj.datamodules.heard.hearings import by_source, completed, file_marks, marks, people, places
from mejaj.datamodules.heard.known import RECOGNISED, identify
from mejaj.datamodules.heard.record import Heard, Hearing
from mejaj.datamodules.manifest.corpus import Corpus
from mejaj.datamodules.manifest.speakers import has_voices, speaker_advice
from mejaj.datamodules.splits import Unheard, natural_units

# Names that unrelated corpora give to different people: a letter or two, a role, or a number with or without a word.
_CODE = re.compile(
    r"\w{0,2}|[a-z]{0,12}\d{1,6}[a-z]?|(speaker|spk|actor|subject|person|participant)[a-z]"
    r"|(fe)?male|(wo)?man|child|adult|agent|caller|customer|client|doctor|patient|host|guest|interviewe[er]|left|right"
)
_OWN_WORDS = 3.0
"""Seconds that a text must take to say, before it shows who wrote it."""

_VOUCH = "If you know that it has not heard these speakers, add unheard=true."


@dataclass
class _Overlap:
    """Masks of the rows: `clips` that were heard, those of heard `speakers`, and the `doubts` with their reasons."""

    corpus: Corpus
    doubts: dict[str, np.ndarray] = field(default_factory=dict)
    namesakes: set[str] = field(default_factory=set)

    def __post_init__(self) -> None:
        corpus = self.corpus
        self.clips, self.speakers = np.zeros((2, len(corpus)), bool)
        self.names, self.voices = people(corpus), has_voices(corpus)
        self.corpora, self.known_as = identify(corpus)
        self.telling = np.array([corpus.spoken or scan.seconds >= _OWN_WORDS for scan in corpus.scans])

    def _doubt(self, rows: np.ndarray, reason: str) -> None:
        self.doubts[reason] = self.doubts.get(reason, False) | rows

    def _same(self, hearing: Hearing) -> np.ndarray:
        clips = set(hearing.clips)
        same = np.array([mark in clips for mark in marks(self.corpus)])
        if hearing.contours:
            contours = [self.corpus.scans[row].contour for row in np.flatnonzero(~same)]
            same[~same] = find_again(contours, hearing.contours) >= 0
        return same

    def add(self, hearing: Hearing) -> None:
        """Mark what one source of the model's data shares with the corpus."""
        same, speakers, heard_places = self._same(hearing), set(hearing.speakers), set(hearing.places)
        self.clips |= same
        self.speakers |= same & self.telling
        known = self.corpora == hearing.corpus
        whole = "" in speakers and not hearing.clips
        self.speakers |= known & np.array([whole or (name != "" and name in speakers) for name in self.known_as])
        if not hearing.clips and not hearing.corpus:
            self._doubt(~same, "The model learned from data of which it has no record here.")
        elif not hearing.clips and hearing.corpus not in RECOGNISED:
            self._doubt(self.corpora == "", f"The model learned from {hearing.corpus}, but has no record of its clips.")
        spared = set(hearing.spared)
        unnamed = (self.names == "") & [mark not in spared for mark in marks(self.corpus)]
        self.speakers |= unnamed & np.array([mark in heard_places for mark in file_marks(self.corpus)])
        alike = np.array([name in speakers for name in self.names]) & (self.names != "")
        personal = np.array([not _CODE.fullmatch(name) for name in self.names])
        for source, own in by_source(self.corpus):
            shared = (own & ((same & self.telling) | known)).any()
            related = shared or not heard_places.isdisjoint(places(self.corpus, source, np.flatnonzero(own)))
            rows = own & ~known
            self.speakers |= rows & alike & (related | personal | (not hearing.clips and not hearing.corpus))
            if not hearing.corpus and not source.corpus:
                self.namesakes.update(self.names[rows & alike])
            if related and self.voices:
                advice = speaker_advice(self.corpus) if (rows & unnamed).any() else ""
                self._doubt(rows & unnamed, f"The model learned from this data, and speakers are not named. {advice}")
                if "" in speakers and same.sum() < len(hearing.clips):
                    self._doubt(own, "The model learned from other clips of this data, whose speakers were not named.")

    def heard(self) -> np.ndarray:
        """The heard rows, with all that share a speaker, group, song or recording with one of them."""
        units, names = natural_units(self.corpus)[1], set(self.names[self.speakers]) - {""}
        alone = self.corpus.names("speaker") is not None and len(set(self.names) - {""}) == 1 and bool(names)
        return self.clips | np.isin(units, units[self.speakers]) | alone


def _count(corpus: Corpus, rows: np.ndarray) -> str:
    speakers = corpus.names("speaker")
    count = 0 if speakers is None else len(set(speakers[rows]) - {""})
    return f"{rows.sum()} of the {len(rows)} clips" + (f", by {count} speaker(s)," if count else "")


def find_unheard(heard: Heard, corpus: Corpus, *, vouched: bool = False, by_speaker: bool = True) -> Unheard:
    """The rows that a model has surely not heard, nor their speakers, with notes on the others.

    Args:
        heard: The model's record.
        corpus: The rows to score.
        vouched: Whether the user knows that the speakers are new where the record cannot tell.
        by_speaker: False for a split that shares speakers on request, which leaves out only heard clips.
    """
    if not heard:
        return Unheard(np.ones(len(corpus), bool))
    overlap = _Overlap(corpus)
    for hearing in completed(heard):
        overlap.add(hearing)
    out = overlap.heard() if by_speaker else overlap.clips | (overlap.speakers & (overlap.corpora != ""))
    what = "them or their speakers" if by_speaker else "them"
    notes = [f"{_count(corpus, out)} are not scored, since the model has heard {what}."] * bool(out.any())
    rows, remark = ~out, ""
    for reason, doubted in overlap.doubts.items() if by_speaker else ():
        if (doubted := doubted & rows).any() and vouched:
            remark = "unheard by the user's word"
        elif doubted.any():
            notes.append(f"{reason.strip()} So {_count(corpus, doubted)} are not scored. {_VOUCH}")
            rows &= ~doubted
    if by_speaker and (namesakes := overlap.namesakes & set(overlap.names[rows])):
        notes.append(
            f"The model's own data also has speakers called {some(sorted(namesakes), 3)}, but no clip or folder in "
            "common with this, so they count as other people. If they are the same, give that data too."
        )
    cause = "the model has heard them all" if out.all() else "the model may have heard these speakers"
    return Unheard(rows, tuple(notes), remark if rows.any() else cause)
