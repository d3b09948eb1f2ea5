"""Time and peak memory of a cold run on BanglaSER and on ten times its clips.

python -m benchmarks.speed.scaling DATA_FOLDER

The larger corpus is synthetic: each clip ten times, with different noise and under ten speakers' names.
"""

import argparse
import csv
import os
import tempfile
from pathlib import Path

import numpy as np
import soundfile

from benchmarks.recording import mejaj, record
from mejaj.datamodules import decode, load_corpus


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="holds the folder banglaser")
    parser.add_argument("--recipe", default="speech-fast")
    options = parser.parse_args()
    corpus, random = load_corpus(f"banglaser:{options.data / 'banglaser'}"), np.random.default_rng(0)
    with tempfile.TemporaryDirectory() as temporary:
        folder, rows = Path(temporary), []
        for row, (clip, label, speaker) in enumerate(
            zip(corpus.clips, corpus.column("label"), corpus.column("speaker"), strict=True)
        ):
            samples, rate = decode(clip)
            for copy in range(10):
                noisy = samples + 0.003 * samples.std() * random.standard_normal(len(samples), np.float32)
                soundfile.write(folder / f"{row}-{copy}.wav", noisy.clip(-1, 1), rate)
                rows.append((f"{row}-{copy}.wav", label, f"{speaker}-{copy}"))
        os.sync()  # Otherwise the runs wait for the disk to take the copies.
        for times in (1, 10):
            with (folder / "table.csv").open("w", newline="") as table:
                csv.writer(table).writerows([("audio", "label", "speaker"), *rows[:: 10 // times]])
            arguments = ("--data", folder / "table.csv", "--out", folder / f"run{times}")
            cost = mejaj("train", options.recipe, *arguments, cache=folder / f"cache{times}")
            record("scaling", {f"{options.recipe}/{times}": cost | {"clips": times * len(corpus)}})
            print(f"{times * len(corpus)} clips: {cost}", flush=True)


if __name__ == "__main__":
    main()
