import shutil

import numpy as np
import pytest
import torch

from mejaj.datamodules import FeatureSet, distributed, load_corpus
from mejaj.datamodules.batches import LengthSampler
from mejaj.datamodules.features import sets as features
from mejaj.datamodules.loaders import make_loader
from mejaj.datamodules.manifest import scanning
from mejaj.featurizers import MFCC, Noise


@pytest.fixture
def decoded(monkeypatch):
    """The clips that get decoded."""
    calls, decode = [], scanning.decode
    for module in (scanning, features):
        monkeypatch.setattr(module, "decode", lambda clip: calls.append(clip) or decode(clip))
    return calls


def extract(folder, n_mfcc=5, **options):
    source = FeatureSet(load_corpus(folder), MFCC(sample_rate=16_000, n_mfcc=n_mfcc), **options)
    source.prepare()
    return source


def test_only_what_changed_is_computed_again(clips, tmp_path, write_audio, decoded):
    folder = shutil.copytree(clips, tmp_path / "d")
    before = [extract(folder).get(row) for row in (0, 1)]
    decoded.clear()
    assert torch.equal(extract(folder).get(0), before[0])
    assert not decoded
    write_audio(folder / "angry/s1_1.wav")
    changed = extract(folder)
    assert {clip.path for clip in decoded} == {str(folder / "angry/s1_1.wav")}
    assert changed.get(0).shape != before[0].shape
    assert torch.equal(changed.get(1), before[1])
    assert len(extract(folder, n_mfcc=7).get(1)) == 7


@pytest.mark.parametrize("damage", [lambda content: content[:20], lambda content: content[:-8] + b"AAAAAAAA"])
def test_a_damaged_cache_entry_is_computed_again(clips, tmp_path, damage):
    before = extract(clips).get(3)
    for entry in (tmp_path / "cache").rglob("*"):
        if entry.is_file():
            entry.write_bytes(damage(entry.read_bytes()))
    torch.testing.assert_close(extract(clips).get(3), before, atol=1e-3, rtol=0)


def test_augmented_copies_are_seeded_and_reach_training_batches_only(clips):
    first, other = (extract(clips, augment=[[Noise(sample_rate=16_000)]], seed=seed) for seed in (0, 1))
    assert torch.equal(first.get(0), other.get(0))
    assert not torch.equal(first.get(0, 1), other.get(0, 1))
    rows, units = np.array([1, 5, 9]), np.arange(54)
    assert sorted(torch.cat([batch.rows for batch in make_loader([first], rows, units, seed=0)])) == [1, 1, 5, 5, 9, 9]
    assert sorted(torch.cat([batch.rows for batch in make_loader([first], rows, units)])) == [1, 5, 9]


@pytest.mark.parametrize("seed", range(3))
def test_batches_by_length_hold_each_clip_once_with_little_padding(seed):
    seconds = np.random.default_rng(seed).lognormal(1, 1, 500)
    sampler = LengthSampler(seconds, 16, 200.0, seed)
    epochs = [[batch for batch, _ in sampler] for _ in range(2)]
    assert epochs[0] != epochs[1]
    for batches in epochs:
        assert len(batches) == len(sampler)
        assert sorted(item for batch in batches for item in batch) == list(range(500))
        assert sum(len(batch) * seconds[batch].max() for batch in batches) < 1.5 * seconds.sum()


def test_each_rank_checks_its_own_share_of_the_audio_first(clips, decoded, monkeypatch):
    monkeypatch.setattr(distributed, "rank", lambda: 1)
    monkeypatch.setattr(distributed, "world_size", lambda: 2)
    monkeypatch.setattr(torch, "get_num_threads", lambda: 1)
    corpus = load_corpus(clips)
    assert decoded[:27] == corpus.clips[1::2] and len(decoded) == 54
    monkeypatch.setattr(distributed, "rank", lambda: 0)
    assert load_corpus(clips).scans == corpus.scans and len(decoded) == 54


@pytest.mark.parametrize("subtype", ["PCM_16", "FLOAT"])
def test_clips_that_there_is_room_for_are_decoded_once_and_give_the_same_features(
    tmp_path, write_audio, decoded, monkeypatch, subtype
):
    for name in ("a/1.wav", "a/2.wav", "b/3.wav", "b/4.wav"):
        write_audio(tmp_path / "d" / name, subtype=subtype)
    found = []
    for room, count in ((1 << 20, 4), (16_000, 7), (0, 8)):
        monkeypatch.setenv("MEJAJ_CACHE", str(tmp_path / str(room)))
        monkeypatch.setattr("mejaj.datamodules.manifest.corpus.BYTES_KEPT", room)
        monkeypatch.setattr(torch, "get_num_threads", lambda: 1)
        decoded.clear()
        source = extract(tmp_path / "d")
        assert len(decoded) == count and not any(scan.kept for scan in source.corpus.scans)
        found.append(torch.stack([source.get(row) for row in range(4)]))
    assert torch.equal(found[0], found[1]) and torch.equal(found[0], found[2])
