"""Rebuilds the catalogue by which BanglaSER and EMO-DB are known again: python -m benchmarks.speech.catalogue DATA"""

import argparse
import gzip
from pathlib import Path

import numpy as np

from mejaj.datamodules.heard.hearings import heard_in, people
from mejaj.datamodules.heard.known import CATALOGUE
from mejaj.datamodules.heard.record import to_json
from mejaj.datamodules.manifest.corpus import load_corpus


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="holds the folders banglaser and emodb")
    data, hearings = parser.parse_args().data, []
    for name in ("banglaser", "emodb"):
        corpus = load_corpus(f"{name}:{data / name}")
        speakers = people(corpus)
        for speaker in sorted(set(speakers)):
            (hearing,) = heard_in(corpus, np.flatnonzero(speakers == speaker))
            hearings.append(hearing.model_copy(update={"places": (), "spared": ()}))
    CATALOGUE.write_bytes(gzip.compress(to_json(tuple(hearings)).encode(), mtime=0))


if __name__ == "__main__":
    main()
