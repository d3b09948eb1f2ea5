"""The `speech` recipe's features beside transformers' stock Whisper encoder.

python -m benchmarks.speed.encoder DATA_FOLDER

Both go from files to one vector a clip, with their weights loaded and every core. The stock encoder pads each clip to
30 s and runs all its layers, so its time does not depend on the clip and a few clips measure it.
"""

import argparse
import os
import tempfile
import time
from pathlib import Path

import numpy as np
import torch
from transformers import WhisperFeatureExtractor, WhisperModel

from benchmarks.recording import record
from mejaj.core.recipes import load_recipe
from mejaj.datamodules import Corpus, FeatureSet, decode, load_corpus
from mejaj.featurizers import WhisperEncoder
from mejaj.featurizers.ops.resampling import resample


def ours(corpus: Corpus, encoder: WhisperEncoder) -> float:
    """Seconds a clip, with decoding and writing to an empty cache."""
    start = time.perf_counter()
    FeatureSet(corpus, encoder, device=torch.device("cpu")).prepare()
    return (time.perf_counter() - start) / len(corpus)


@torch.inference_mode()
def stock(corpus: Corpus, checkpoint: str, count: int) -> float:
    """Seconds a clip, at the faster of one and four clips a batch."""
    extractor, encoder = (
        WhisperFeatureExtractor.from_pretrained(checkpoint),
        WhisperModel.from_pretrained(checkpoint).encoder,
    )

    def seconds(size: int, count: int) -> float:
        start = time.perf_counter()
        for first in range(0, count, size):
            decoded = map(decode, corpus.clips[first : first + size])
            audio = [resample(torch.from_numpy(samples), rate, 16_000).numpy() for samples, rate in decoded]
            encoder(extractor(audio, sampling_rate=16_000, return_tensors="pt").input_features).last_hidden_state.mean(
                1
            )
        return (time.perf_counter() - start) / count

    seconds(1, 1)
    return min(seconds(1, count), seconds(4, count))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="holds the folders banglaser and sspnet")
    options = parser.parse_args()
    spec = load_recipe("speech").featurizer
    encoder = spec.build()
    encoder(torch.randn(1, 16_000))
    for name, count in (("banglaser", 400), ("sspnet", 60)):
        with tempfile.TemporaryDirectory() as cache:
            os.environ["MEJAJ_CACHE"] = cache
            corpus = load_corpus(f"{name}:{options.data / name}")
            corpus = corpus.select(np.random.default_rng(0).permutation(len(corpus))[:count].tolist())
            own, peer = ours(corpus, encoder), stock(corpus, spec.checkpoint, 4)
        length = float(np.mean([scan.seconds for scan in corpus.scans]))
        entry = {"clips": count, "clip_seconds": length, "ours": own, "stock": peer, "speedup": peer / own}
        record("encoder", {name: entry})
        print(f"{name}: mejaj {length / own:.1f}x real time, stock {length / peer:.2f}x: {peer / own:.1f}x faster")


if __name__ == "__main__":
    main()
