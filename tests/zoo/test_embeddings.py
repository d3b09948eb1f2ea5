import numpy as np
import pandas as pd
import pytest
import soundfile
import torch

import mejaj
from mejaj.core.errors import DataError
from mejaj.core.listening import Listening
from mejaj.datamodules.batches import Batch
from mejaj.featurizers import MFCC
from mejaj.zoo import Model, SoftVote

TASK = mejaj.Task(kind="classes", labels=["a", "b"])


def make(network="linear"):
    torch.manual_seed(0)
    featurizer = MFCC(sample_rate=16_000, n_mfcc=16, n_fft=400, n_mels=20)
    return Model(TASK, featurizer, network, Listening(sound="speech", window=4)).eval()


@pytest.mark.parametrize(
    "network",
    ["attention", "bilstm", "gru", "cnn", {"name": "timm", "checkpoint": None, "architecture": "test_resnet"}],
)
def test_an_embedding_is_what_the_last_layer_reads_alone_and_in_a_batch(network):
    model, waveforms, lengths = make(network), torch.randn(2, 9000), torch.tensor([9000, 4000])
    batch = Batch({"audio/16000": (waveforms, lengths)})
    with torch.no_grad():
        vectors = model.embeddings(batch)
        torch.testing.assert_close(model.network.get_submodule(model.network.output_layer)(vectors), model(batch))
        alone = model.embeddings(Batch({"audio/16000": (waveforms[1:, :4000], lengths[1:])}))
    torch.testing.assert_close(alone, vectors[1:], atol=1e-3, rtol=1e-3)


def test_a_recordings_vector_is_the_mean_of_its_stretches(speech):
    model, call = make(), np.concatenate([speech(1), np.zeros(24_000), speech(2, 200)])
    stretches, timeline = model.embed((call, 16_000), timeline=True), model.timeline((call, 16_000))
    assert [(own.start, own.end) for own in stretches] == [(own.start, own.end) for own in timeline]
    assert np.array(stretches).shape == (2, 16)
    whole, other = model.embed([(call, 16_000), (speech(1), 16_000)])
    mean = np.average(stretches, 0, [own.seconds for own in timeline])
    np.testing.assert_allclose(whole.vector, mean, rtol=1e-3, atol=1e-3)
    assert (whole.start, other.input, whole.vector.dtype) == (None, "input 1", np.float32)
    vote = SoftVote({"first": model, "second": make("attention")})
    np.testing.assert_allclose(vote.embed((call, 16_000))[0].vector[:16], whole.vector, rtol=1e-5, atol=1e-5)


def test_silence_has_no_vector(speech):
    model, silence = make(), np.zeros(16_000)
    assert [own.channel for own in model.embed((np.stack([silence, speech(1)]), 16_000), channels=True)] == [1]
    with pytest.raises(DataError, match="no signal"):
        model.embed((silence, 16_000))


@pytest.mark.parametrize("name", ["e.parquet", "e.csv", "e.npz"])
def test_featurize_writes_a_models_vectors(cli, speech, name):
    (model := make()).save("model")
    soundfile.write("=a.wav", np.concatenate([speech(1), np.zeros(24_000), speech(2, 200)]), 16_000)
    timeline = name != "e.parquet"
    assert cli("featurize", "model", "=a.wav", "--out", name, *["--timeline"] * timeline)[0] == 0
    if name.endswith("npz"):
        stored = np.load(name)
        table = pd.DataFrame(stored["features"], columns=stored["columns"]).assign(
            input=stored["input"], end=stored["end"]
        )
    else:
        table = pd.read_csv(name) if name.endswith("csv") else pd.read_parquet(name)
    expected = model.embed("=a.wav", timeline=timeline)
    np.testing.assert_allclose(table.filter(regex=r"^e\d"), np.array(expected), rtol=1e-5)
    assert set(table["input"]) == {"'=a.wav" if name.endswith("csv") else "=a.wav"}
    assert list(table.get("end", [None])) == [own.end for own in expected]


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["emotion", "a.wav", "n_mfcc=3"], "A model brings its own"),
        (["mfcc", "a.wav", "--timeline"], "needs a model"),
        (["mfc", "a.wav"], "Did you mean 'mfcc'"),
    ],
)
def test_featurize_tells_models_from_featurizers(cli, words, message):
    status, _, messages = cli("featurize", *words, "--out", "e.csv")
    assert status == 2
    assert message in messages
