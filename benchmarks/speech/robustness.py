"""A `speech` model on unheard speakers' clips in other forms: python -m benchmarks.speech.robustness DATA_FOLDER

The model is trained on BanglaSER with int8 features. `float32` scores it on the features that a GPU computes.
"""

import argparse
import csv
import tempfile
from pathlib import Path

import av
import numpy as np

import mejaj
from benchmarks.recording import record
from mejaj.datamodules import Clip, decode


def encode(path: Path, codec: str, samples: np.ndarray, rate: int) -> Path:
    with av.open(str(path), "w") as container:
        stream = container.add_stream(codec, rate=rate, layout="mono")
        stream.bit_rate = 64_000
        frame = av.AudioFrame.from_ndarray(samples[None], format="flt", layout="mono")
        frame.sample_rate, frame.pts = rate, 0
        container.mux([*stream.encode(frame), *stream.encode(None)])
    return path


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="holds the folder banglaser")
    corpus = parser.parse_args().data / "banglaser"
    with tempfile.TemporaryDirectory() as temporary:
        run = mejaj.train("speech", f"banglaser:{corpus}", Path(temporary, "run"), split="holdout")
        with (run.path / "predictions.csv").open() as file:
            rows = list(csv.DictReader(file))[::2]
        model, files = mejaj.load(run, device="cpu"), [corpus / row["id"] for row in rows]
        audio = [decode(Clip(str(file))) for file in files]

        def measure(name: str, inputs: list) -> None:
            found = model.predict(inputs)
            pairs = list(zip(found, rows, strict=True))
            entry = {
                "clips": len(rows),
                "accuracy": float(np.mean([item.label == row["label"] for item, row in pairs])),
                "same_label": float(np.mean([item.label == row["prediction"] for item, row in pairs])),
                "largest_change": max(
                    abs(p - float(row[f"p_{key}"])) for item, row in pairs for key, p in item.scores.items()
                ),
            }
            record("robustness", {name: entry})
            print(name, entry, flush=True)

        measure("the same files", files)
        for name, suffix, codec, gain in (
            ("16-bit WAV at a tenth of the volume", "wav", "pcm_s16le", 0.1),
            ("MP3, 64 kbit/s", "mp3", "mp3", 1),
            ("M4A, 64 kbit/s", "m4a", "aac", 1),
        ):
            measure(
                name,
                [encode(Path(temporary, f"{i}.{suffix}"), codec, gain * x, rate) for i, (x, rate) in enumerate(audio)],
            )
        model.featurizer = model.featurizer.spec().model_copy(update={"precision": "float32"}).build()
        measure("float32 features", files)


if __name__ == "__main__":
    main()
