import itertools
import threading
from concurrent.futures import wait

import pytest
import torch

from mejaj.core import workers
from mejaj.datamodules import FeatureSet, distributed, load_corpus
from mejaj.datamodules.features import filling, sets
from mejaj.datamodules.features.cache import Store
from mejaj.datamodules.manifest import scanning
from mejaj.featurizers import MFCC, Noise, WhisperEncoder
from mejaj.featurizers.ops.threads import on_cores


def test_a_worker_gives_the_same_scans_and_features_to_the_bit(clips, tiny_whisper, tmp_path, monkeypatch):
    def prepared():
        corpus = load_corpus(clips)
        source = FeatureSet(corpus, WhisperEncoder(checkpoint=tiny_whisper), [[Noise(sample_rate=16_000)]])
        source.prepare()
        found = [source.get(part, copy).tolist() for part in range(len(source.seconds)) for copy in (0, 1)]
        return found, [(scan.digest, scan.activity.odds.tolist()) for scan in corpus.scans]

    with on_cores(1):
        expected = prepared()
    # The worker does all before this process starts, which then may decode nothing.
    submit = workers.Worker.submit
    monkeypatch.setattr(workers.Worker, "submit", lambda *arguments: wait([submit(*arguments)]).done.pop())
    monkeypatch.setenv("MEJAJ_CACHE", str(tmp_path / "other"))
    for module in (scanning, sets):
        monkeypatch.setattr(module, "decode", pytest.fail)
    with on_cores(2), workers.worker_pool() as pool:
        (worker,) = pool.take(1)
        assert prepared() == expected and torch.get_num_threads() == 2
    assert worker.process.poll() is not None


def test_nothing_is_lost_with_a_worker_that_dies():
    with on_cores(2), workers.worker_pool() as pool:
        (worker,) = pool.take(1)
        work = filling.Filling(abs, range(-50, 0), Store("test"), abs)
        work.start()
        worker.process.kill()
        assert list(work) == list(range(50, 0, -1)) and torch.get_num_threads() == 2


def test_a_worker_ends_when_its_caller_is_gone():
    worker = workers.Worker()
    worker.submit(list).result(60)
    assert worker.process.poll() is None
    worker.process.stdin.close()
    assert worker.process.wait(60)
    worker.stop()


@pytest.mark.parametrize(
    ("count", "writes", "portable", "cores", "started"),
    [
        (500, True, abs, 8, 3),
        (500, True, abs, 2, 1),
        (500, True, abs, 1, 0),
        (20, True, abs, 8, 0),
        (500, False, abs, 8, 0),
        (500, True, threading.Lock(), 8, 0),
        (500, True, bytes(600), 8, 1),
        (500, True, bytes(2000), 8, 0),
    ],
)
def test_workers_start_only_where_they_pay_and_fit(monkeypatch, count, writes, portable, cores, started):
    store, taken, clock = Store("test"), [], itertools.count(1, 0.05)
    monkeypatch.setattr(filling, "process_time", lambda: next(clock))
    monkeypatch.setattr(filling, "_MOST_BYTES", 1000)
    monkeypatch.setattr(workers.Pool, "take", lambda _, count: taken.append(count) or [])

    def function(item):
        store.written += writes
        return item

    with on_cores(cores):
        assert list(filling.Filling(function, range(count), store, portable, threads=1)) == list(range(count))
    assert sum(taken) == started


def test_workers_get_only_built_in_code_and_only_if_features_are_missing(clips):
    class Own(MFCC):
        def settings_key(self):
            return "own"

    corpus = load_corpus(clips)
    assert FeatureSet(corpus, Own(sample_rate=16_000))._for_workers() is None
    source = FeatureSet(corpus, MFCC(sample_rate=16_000))
    assert source._for_workers() and all(scan.kept for scan in corpus.scans)
    source.prepare()
    assert source._for_workers() is None


def test_a_rank_first_featurizes_the_clips_that_it_checked(clips, monkeypatch):
    corpus, batches = load_corpus(clips), []
    monkeypatch.setattr(distributed, "rank", lambda: 1)
    for module in (distributed, sets, filling):
        monkeypatch.setattr(module, "world_size", lambda: 2)
    for module in (distributed, sets):
        monkeypatch.setattr(module, "gathered", lambda own: [own])
    monkeypatch.setattr(FeatureSet, "_extract", lambda _, parts, copies: batches.append(parts))
    with on_cores(1):
        FeatureSet(corpus, MFCC(sample_rate=16_000)).prepare()
    assert [part % 2 for batch in batches for part in batch] == [1] * 27 + [0] * 27
