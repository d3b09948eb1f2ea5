import numpy as np
import pytest
import torch

from mejaj.featurizers.ops import framing
from mejaj.featurizers.ops.framing import Framing


@pytest.mark.parametrize("seed", range(40))
def test_blocks_of_any_size_give_each_clips_own_frames(monkeypatch, batch, seed):
    generator = np.random.default_rng(seed)
    size, hop = (int(value) for value in generator.integers(1, 20, 2))
    margin = size // 2 * (seed % 2)
    monkeypatch.setattr(framing, "_CACHED_BLOCK", int(generator.integers(1, 400)))
    clips = [torch.from_numpy(generator.standard_normal(length)) for length in generator.integers(1, 90, 5)]
    frames = Framing(size, hop, margin)
    ours, counts = frames.map(lambda signal: frames.cut(signal).mT, *batch(clips))
    assert ours.shape[-1] == counts.max()
    for row, count, clip in zip(ours, counts, clips, strict=True):
        padded = np.pad(clip, (margin, max(margin, size - margin - len(clip))))
        np.testing.assert_array_equal(row[:, :count].T, np.lib.stride_tricks.sliding_window_view(padded, size)[::hop])
        assert not row[:, count:].any()
