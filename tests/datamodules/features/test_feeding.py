"""What feeds a GPU, on a CPU that stands in for one."""

import contextlib
import threading
import time
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import torch

import mejaj
from mejaj.core.errors import FeaturizerError
from mejaj.core.task import Task
from mejaj.datamodules import FeatureSet, load_corpus
from mejaj.datamodules.batches import Batch
from mejaj.datamodules.features import export, sets
from mejaj.datamodules.listening import vad
from mejaj.datamodules.loaders import make_loader
from mejaj.featurizers import MFCC, Noise
from mejaj.featurizers.ops import devices, resampling
from mejaj.zoo import Model

GPU = torch.device("cuda", 3)


@pytest.fixture
def gpu(monkeypatch):
    """Lets tensors be sent to `GPU`, where they stay as they are. It notes the copies, and has memory for 16 s."""
    seen, own, to = SimpleNamespace(copies=[], pinned=[], free=300 << 20), threading.local(), torch.Tensor.to

    def moved(tensor, *arguments, **options):
        if arguments and arguments[0] == GPU:
            seen.copies.append(options.get("non_blocking"))
            return tensor
        return to(tensor, *arguments, **options)

    def pin(tensor):
        seen.pinned.append((threading.current_thread(), getattr(own, "device", None)))
        return tensor

    @contextlib.contextmanager
    def current(device):
        own.device = device
        yield

    monkeypatch.setattr(torch.Tensor, "to", moved)
    monkeypatch.setattr(torch.Tensor, "pin_memory", pin)
    monkeypatch.setattr(torch.cuda, "device", current)
    monkeypatch.setattr(torch.cuda, "mem_get_info", lambda device: (seen.free, 0))
    for name in ("memory_reserved", "memory_allocated"):
        monkeypatch.setattr(torch.cuda, name, lambda device: 0)
    monkeypatch.setattr(torch, "get_num_threads", lambda: 4)
    monkeypatch.setattr(torch, "set_num_threads", lambda count: None)
    for module in (sets, export):
        monkeypatch.setattr(module, "default_device", lambda: GPU)
    monkeypatch.setattr(Model, "device", GPU)
    return seen


@pytest.fixture
def card(monkeypatch):
    """Watches MFCC's batches, and runs out of memory on those of more than `room` clips."""
    seen, compute = SimpleNamespace(busy=0, most=0, room=1000, lengths=[]), MFCC.compute

    def watched(module, waveforms, lengths):
        if len(waveforms) > seen.room:
            raise torch.OutOfMemoryError
        seen.busy += 1
        seen.most = max(seen.most, seen.busy)
        seen.lengths.append(lengths.tolist())
        time.sleep(0.03)
        seen.busy -= 1
        return compute(module, waveforms, lengths)

    monkeypatch.setattr(MFCC, "compute", watched)
    return seen


def mfcc(**options):
    return MFCC(sample_rate=16_000, n_mfcc=4, **options)


def extracted(clips, out):
    source = FeatureSet(load_corpus(clips), mfcc())
    source.prepare()
    return torch.cat([source.get(part) for part in range(len(source.seconds))], 1)


def exported(clips, out):
    mejaj.featurize(mfcc(), [clips] * 3, out.with_suffix(".csv"))
    return torch.tensor(pd.read_csv(out.with_suffix(".csv")).iloc[:, 1:].to_numpy())


def predicted(clips, out):
    torch.manual_seed(0)
    model = Model(Task(kind="classes", labels=("a", "b")), mfcc(), {"name": "attention", "hidden": 4})
    model.listening = model.listening.model_copy(update={"sound": "any"})
    return torch.tensor([prediction.scores["a"] for prediction in model.predict(clips)])


@pytest.mark.parametrize("path", [extracted, exported, predicted])
def test_a_gpu_gets_one_batch_at_a_time_sorted_by_length_and_halved_until_it_fits(path, clips, tmp_path, card, request):
    expected = path(clips, tmp_path / "cpu")
    request.getfixturevalue("gpu")
    card.most, card.room, card.lengths = 0, 9, []
    torch.testing.assert_close(path(clips, tmp_path / "gpu"), expected, atol=1e-3, rtol=1e-4)
    assert card.most == 1 and max(map(len, card.lengths)) > 4
    assert sum(len(batch) * max(batch) for batch in card.lengths) < 1.15 * sum(map(sum, card.lengths))


def test_a_clip_that_does_not_fit_gets_a_message(clips, gpu, card):
    card.room = 0
    with pytest.raises(FeaturizerError, match="too little free memory"):
        extracted(clips, None)


def test_batches_grow_with_the_free_memory_up_to_a_limit(gpu):
    found = []
    for gpu.free in (0, 2 << 30, 80 << 30):
        found.append(devices.batch_seconds(GPU))
    assert found == [16, 128, 512]


def test_a_half_written_batch_is_computed_whole_again(clips, gpu, card):
    corpus = load_corpus(clips)
    (first := FeatureSet(corpus, mfcc())).prepare()
    batch = first._in_batches(np.arange(len(first.seconds)))[0]
    first.store._path(first._entry(batch[-1], 0)).unlink()
    card.lengths.clear()
    FeatureSet(corpus, mfcc()).prepare()
    assert list(map(len, card.lengths)) == [len(batch)]


def test_loaders_read_ahead_and_pin_for_their_own_gpu_and_audio_goes_there_once(clips, gpu):
    corpus, rows = load_corpus(clips), np.arange(54)
    sources = [FeatureSet(corpus, mfcc(trainable=True), device=device) for device in (GPU, torch.device("cpu"))]
    sources[0].prepare()
    loaders = [make_loader([source], rows, rows, 8, seed=0) for source in sources]
    for _ in range(2):
        for ours, expected in zip(*loaders, strict=True):
            assert torch.equal(ours.inputs["audio/16000"][0], expected.inputs["audio/16000"][0])
    assert {device for _, device in gpu.pinned} == {GPU} and threading.main_thread() not in dict(gpu.pinned)
    assert not gpu.copies
    assert isinstance(ours.to(GPU), Batch) and set(gpu.copies) == {True}


def test_no_epoch_of_a_trainable_featurizer_decodes_though_nothing_is_held(clips, tmp_path, monkeypatch):
    from lightning.pytorch.callbacks import LambdaCallback

    decoded, counts, decode = [], [], sets.decode
    monkeypatch.setattr(sets, "_BYTES_IN_MEMORY", 0)
    monkeypatch.setattr("mejaj.datamodules.manifest.corpus.BYTES_KEPT", 0)
    monkeypatch.setattr(sets, "decode", lambda clip: decoded.append(clip) or decode(clip))
    watch = LambdaCallback(on_train_epoch_start=lambda *_: counts.append(len(decoded)))
    noise = [[Noise(sample_rate=8000).spec().model_dump(mode="json")]]
    mejaj.train("big-learnable", clips, tmp_path / "run", epochs=2, split="holdout", augment=noise, callbacks=watch)
    assert counts == [54] * 4 and len(decoded) == 54


def test_speech_is_detected_on_the_cpu_whatever_the_default_device(speech):
    blocks = [(speech(1, rate=22_050).astype(np.float32), 22_050)]
    expected = vad.detect(blocks)
    vad.silero.cache_clear()
    resampling._resampler.cache_clear()
    with torch.device("meta"):
        np.testing.assert_array_equal(vad.detect(blocks).odds, expected.odds)
