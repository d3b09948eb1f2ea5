"""The `speech` recipe's features beside transformers' stock Whisper encoder.

python -m benchmarks.speed.encoder DATA_FOLDER

Both go from files to one vector a clip, with their weights loaded and every core. The stock encoder pads each clip to
30 s and runs all its layers, so its time does not depend on the clip and a few clips measure it.
"""

import argparse
import itertools
import os
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path
from unittest.mock import patch

import numpy as np
import torch
from transformers import WhisperFeatureExtractor, WhisperModel

from benchmarks.recording import record
from mejaj.core.recipes import load_recipe
from mejaj.datamodules import Corpus, FeatureSet, decode, load_corpus
from mejaj.datamodules.files.audio.decoding import Clip
from mejaj.featurizers import WhisperEncoder
from mejaj.featurizers.ops.devices import feeders
from mejaj.featurizers.ops.resampling import resample
from mejaj.featurizers.ops.threads import map_on_cores


def ours(corpus: Corpus, encoder: WhisperEncoder, device: torch.device) -> float:
    """Seconds a clip, with decoding and writing to an empty cache."""
    encoder.to(device)(torch.randn(1, 16_000, device=device))
    source, start = FeatureSet(corpus, encoder, device=device), time.perf_counter()
    source.prepare()
    return (time.perf_counter() - start) / len(corpus)


@torch.inference_mode()
def stock(corpus: Corpus, checkpoint: str, device: torch.device, count: int, sizes: Sequence[int]) -> float:
    """Seconds a clip, at the fastest of some batch sizes. A GPU gets half precision, and computes the spectra too."""
    dtype = torch.float16 if device.type == "cuda" else torch.float32
    extractor = WhisperFeatureExtractor.from_pretrained(checkpoint)
    encoder = WhisperModel.from_pretrained(checkpoint).encoder.to(device, dtype)

    def read(clip: Clip) -> np.ndarray:
        samples, rate = decode(clip)
        return resample(torch.from_numpy(samples), rate, 16_000).numpy()

    def seconds(size: int, count: int) -> float:
        start, clips = time.perf_counter(), map_on_cores(read, corpus.clips[:count], feeders(device))
        while audio := list(itertools.islice(clips, size)):
            mel = extractor(audio, sampling_rate=16_000, return_tensors="pt", device=str(device)).input_features
            encoder(mel.to(device, dtype)).last_hidden_state.mean(1).cpu()
        return (time.perf_counter() - start) / count

    seconds(1, 1)
    return min(seconds(size, count) for size in sizes)


def compare(
    data: str, clips: int, checkpoint: str | None, device: torch.device, stock_clips: int, sizes: Sequence[int]
) -> dict[str, float]:
    """Both sides' seconds a clip, on a random choice of some data's clips."""
    spec = load_recipe("speech", {"featurizer.checkpoint": checkpoint} if checkpoint else {}).featurizer
    with tempfile.TemporaryDirectory() as cache, patch.dict(os.environ, MEJAJ_CACHE=cache):
        load_corpus(data)
        corpus = load_corpus(data)  # From the cache of scans, so that it holds no audio that is decoded already.
        corpus = corpus.select(np.random.default_rng(0).permutation(len(corpus))[:clips].tolist())
        own, peer = ours(corpus, spec.build(), device), stock(corpus, spec.checkpoint, device, stock_clips, sizes)
    length = float(np.mean([scan.seconds for scan in corpus.scans]))
    return {"clips": len(corpus), "clip_seconds": length, "ours": own, "stock": peer, "speedup": peer / own}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="holds the folders banglaser and sspnet")
    options = parser.parse_args()
    for name, count in (("banglaser", 400), ("sspnet", 60)):
        entry = compare(f"{name}:{options.data / name}", count, None, torch.device("cpu"), 4, (1, 4))
        record("encoder", {name: entry})
        print(f"{name}: {entry['ours'] * 1e3:.0f} ms a clip, {entry['speedup']:.1f}x faster than the stock encoder")


if __name__ == "__main__":
    main()
