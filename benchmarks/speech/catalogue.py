"""Rebuilds the catalogue by which the built-in models' training clips are known again.

python -m benchmarks.speech.catalogue DATA --more crema-d=FOLDER common-voice=FOLDER
"""

import argparse
import gzip
import tempfile
from pathlib import Path

import numpy as np

from benchmarks.speech.corpora import add_more, common_voice
from mejaj.datamodules.heard.hearings import marks, people
from mejaj.datamodules.heard.known import CATALOGUE
from mejaj.datamodules.heard.record import Hearing, to_json
from mejaj.datamodules.manifest.corpus import load_corpus

WITH_CONTOURS = ("banglaser", "emodb")


def _hearings(name: str, folder: Path) -> list[Hearing]:
    corpus, hearings = load_corpus(f"{name}:{folder}"), []
    speakers, digests = people(corpus), marks(corpus)
    for speaker in sorted(set(speakers)):
        rows = np.flatnonzero(speakers == speaker)
        contours = tuple(filter(None, (corpus.scans[row].contour for row in rows))) if name in WITH_CONTOURS else ()
        clips = tuple(sorted(set(digests[rows])))
        hearings.append(Hearing(corpus=name, speakers=(speaker,), clips=clips, contours=contours))
    return hearings


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="holds the folders banglaser and emodb")
    add_more(parser)
    options = parser.parse_args()
    folders = {name: options.data / name for name in WITH_CONTOURS} | dict(options.more)
    with tempfile.TemporaryDirectory() as scratch:
        folders["common-voice"] = common_voice(folders["common-voice"], Path(scratch), test=False)
        hearings = tuple(hearing for name, folder in folders.items() for hearing in _hearings(name, folder))
    CATALOGUE.write_bytes(gzip.compress(to_json(hearings).encode(), mtime=0))


if __name__ == "__main__":
    main()
