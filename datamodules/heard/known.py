"""Telling the clips of a published corpus, and their speakers, where it is given as a plain folder or table."""

import gzip
import re
from functools import cache
from pathlib import Path

import numpy as np

from mejaj.datamodules.corpora.emotion import CREMAD_NAME, RAVDESS_NAME, SUBESCO_NAME
from mejaj.datamodules.heard.contours import find_again
from mejaj.datamodules.heard.hearings import by_source, marks, people, plain_name
from mejaj.datamodules.heard.record import Heard, from_json
from mejaj.datamodules.manifest.corpus import Corpus

CATALOGUE = Path(__file__).with_name("catalogue.json.gz")
"""A `Hearing` for each speaker of the corpora that the built-in models learned from.

Those of BanglaSER (Das et al. 2022) and EMO-DB (Burkhardt et al. 2005), both CC BY 4.0, have contours. Those of CREMA-D
and Common Voice have only digests.
"""

_NAMES = {"crema-d": (CREMAD_NAME, r"\1"), "ravdess": (RAVDESS_NAME, r"\3"), "subesco": (SUBESCO_NAME, r"\1\2")}

RECOGNISED = ("banglaser", "common-voice", "emodb", *_NAMES)


@cache
def _catalogue() -> Heard:
    return from_json(gzip.decompress(CATALOGUE.read_bytes()), CATALOGUE)


def identify(corpus: Corpus) -> tuple[np.ndarray, np.ndarray]:
    """Each row's known corpus and its speaker there, or "": by its source's name, its audio or its file's name."""
    corpora, speakers = np.full((2, len(corpus)), "", object)
    for source, rows in by_source(corpus):
        if source.corpus:
            corpora[rows], speakers[rows] = source.corpus, people(corpus)[rows]
    if not corpus.spoken or not len(plain := np.flatnonzero(corpora == "")):
        return corpora, speakers
    by_mark = {mark: hearing for hearing in _catalogue() for mark in hearing.clips}
    owners = [hearing for hearing in _catalogue() for _ in hearing.contours]
    known = [contour for hearing in _catalogue() for contour in hearing.contours]
    found, digests = find_again([corpus.scans[row].contour for row in plain], known), marks(corpus)
    for row, place in zip(plain, found, strict=True):
        if hearing := by_mark.get(digests[row]) or (owners[place] if place >= 0 else None):
            corpora[row], speakers[row] = hearing.corpus, hearing.speakers[0]
            continue
        for name, (pattern, speaker) in _NAMES.items():
            if match := re.fullmatch(pattern, Path(corpus.clips[row].path).stem, re.IGNORECASE):
                corpora[row], speakers[row] = name, plain_name(match.expand(speaker))
    return corpora, speakers
