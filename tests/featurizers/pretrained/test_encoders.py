import copy

import pytest
import torch
from torch.testing import assert_close
from transformers import AutoModel, SeamlessM4TFeatureExtractor, WhisperFeatureExtractor, WhisperModel

from mejaj.core.errors import FeaturizerError
from mejaj.featurizers import TrimSilence, W2vBertEncoder, Wav2Vec2Encoder, WhisperEncoder
from mejaj.featurizers.pretrained import encoder as encoders
from mejaj.featurizers.pretrained import frozen

RAW = {"pooling": "none", "trim_db": None, "rms": None, "precision": "float32"}


def noise(*shape, seed=0):
    return 0.1 * torch.randn(*shape, generator=torch.Generator().manual_seed(seed))


def test_whisper_equals_transformers_on_thirty_seconds(tiny_whisper):
    clip = torch.nn.functional.pad(noise(1, 470_000), (5000, 5000))
    mel = WhisperFeatureExtractor()(clip[0].numpy(), sampling_rate=16_000, return_tensors="pt").input_features
    with torch.no_grad():
        expected = WhisperModel.from_pretrained(tiny_whisper).encoder(mel, output_hidden_states=True).hidden_states
    features, frames = WhisperEncoder(checkpoint=tiny_whisper, layers=[1, 3], **RAW)(clip)
    assert frames.tolist() == [1500]
    assert_close(features.mT, torch.cat([expected[1], expected[3]], -1), atol=1e-3, rtol=0)


def test_the_floor_is_the_spectrum_of_white_noise(tiny_whisper):
    plain, floored = (WhisperEncoder(checkpoint=tiny_whisper, rms=0.1, floor_db=db) for db in (None, 20))
    lengths = torch.tensor([160_000])
    hiss, _ = plain.log_mel(noise(1, 160_000) / 10, lengths)
    silence, _ = floored.log_mel(torch.zeros(1, 160_000), lengths)
    assert_close((10 ** (4 * hiss)).mean(), (10 ** (4 * silence)).mean(), rtol=0.03, atol=0)


@pytest.mark.parametrize("samples", [8000, 8160, 15_999])
def test_w2v_bert_and_its_filterbank_equal_transformers_in_a_padded_batch(tiny_w2v_bert, speech, batch, samples):
    clip = speech(1)[:samples] + 0.05
    inputs = SeamlessM4TFeatureExtractor()(clip.numpy(), sampling_rate=16_000, return_tensors="pt")
    with torch.no_grad():
        expected = AutoModel.from_pretrained(tiny_w2v_bert)(**inputs, output_hidden_states=True).hidden_states
    waveforms, lengths = batch([clip, speech(1.3)])
    features, frames = W2vBertEncoder(checkpoint=tiny_w2v_bert, layers=[1, 3], **RAW)(
        waveforms.requires_grad_(), lengths
    )
    assert frames[0] == inputs.attention_mask.sum()
    assert_close(
        features[0].T[: frames[0]], torch.cat([expected[1], expected[3]], -1)[0, : frames[0]], atol=1e-3, rtol=0
    )


def test_w2v_berts_floor_keeps_an_empty_band_from_being_blown_up(tiny_w2v_bert):
    encoder, lengths = W2vBertEncoder(checkpoint=tiny_w2v_bert, rms=0.1, floor_db=55), torch.tensor([160_000])
    hiss, _ = encoder.bands(noise(1, 160_000) * 10 ** (-55 / 20), lengths)
    assert_close(hiss[0].mean(1), encoder.floor[:, 0], rtol=0.2, atol=0)
    assert encoder.filterbank(1e-5 * noise(1, 160_000), lengths)[0].abs().max() < 0.01


@pytest.mark.parametrize("model_type", ["wav2vec2", "hubert", "wavlm"])
@pytest.mark.parametrize("settings", [{}, {"feat_extract_norm": "layer", "do_stable_layer_norm": True}])
def test_a_padded_clip_gets_what_transformers_gives_it_alone(make_wav2vec2, model_type, settings):
    checkpoint = make_wav2vec2(model_type, **settings)
    batch = noise(2, 16_000).requires_grad_()  # Gradients select the padded path, the one that GPUs take.
    with torch.no_grad():
        expected = AutoModel.from_pretrained(checkpoint)(batch[:1, :8000], output_hidden_states=True).hidden_states[2]
    features, frames = Wav2Vec2Encoder(checkpoint=checkpoint, layers=[2], **RAW)(batch, torch.tensor([8000, 16_000]))
    assert_close(features[:1, :, : frames[0]].mT, expected, atol=1e-4, rtol=0)


def test_the_padded_path_equals_the_clip_by_clip_path_over_several_windows(tiny_whisper):
    encoder = WhisperEncoder(checkpoint=tiny_whisper, taps=["hidden", "attention"], precision="float32")
    batch, lengths = noise(3, 500_000), torch.tensor([500_000, 7000, 480_000])
    assert_close(encoder(batch.clone().requires_grad_(), lengths)[0], encoder(batch, lengths)[0], atol=1e-4, rtol=0)


@pytest.mark.parametrize("pooling", ["mean_std", "none"])
def test_a_graph_of_short_clips_takes_clips_of_several_windows(tiny_whisper, pooling):
    encoder = WhisperEncoder(checkpoint=tiny_whisper, layers=[1], pooling=pooling, precision="float32")
    free = dict.fromkeys([0, 1], torch.export.Dim.DYNAMIC)
    graph = torch.export.export(
        encoder, (noise(2, 9000), torch.tensor([9000, 70])), dynamic_shapes=(free, {0: free[0]})
    )
    inputs = noise(3, 500_000), torch.tensor([500_000, 7000, 480_000])
    (ours, frames), expected = graph.module()(*inputs), encoder(*inputs)
    assert_close((ours[..., : frames.max()], frames), expected, atol=1e-4, rtol=0)


def test_pooling_covers_every_window(tiny_whisper):
    clip = noise(1, 600_000) * torch.linspace(0.2, 2, 600_000)
    frames, _ = WhisperEncoder(checkpoint=tiny_whisper, **RAW)(clip)
    pooled, _ = WhisperEncoder(checkpoint=tiny_whisper, **RAW | {"pooling": "mean_std"})(clip)
    assert frames.shape[-1] == 600_000 // 320
    assert_close(pooled[..., 0], torch.cat([frames.mean(-1), frames.std(-1, correction=0)], 1), atol=1e-4, rtol=0)


def test_int8_is_close_to_float32_and_the_same_to_the_bit_in_any_batch(tiny_whisper):
    encoder = WhisperEncoder(checkpoint=tiny_whisper)
    batch, lengths = noise(3, 20_000) * torch.tensor([[1e-3], [1], [5]]), torch.tensor([9001, 20_000, 15_000])
    features, _ = encoder(batch, lengths)
    exact, _ = WhisperEncoder(checkpoint=tiny_whisper, precision="float32")(batch, lengths)
    assert (features - exact).norm() < 0.03 * exact.norm()
    assert torch.equal(copy.deepcopy(encoder)(batch[:1, :9001])[0], features[:1])


def test_volume_does_not_matter(tiny_whisper):
    encoder = WhisperEncoder(checkpoint=tiny_whisper, precision="float32")
    assert_close(encoder(noise(1, 9000) / 10)[0], encoder(noise(1, 9000))[0], atol=1e-4, rtol=0)


def test_weights_are_named_by_digest_and_not_saved(tiny_whisper):
    encoder = WhisperEncoder(checkpoint=tiny_whisper)
    assert not encoder.state_dict()
    assert encoder.spec().build().digest == encoder.digest
    with pytest.raises(FeaturizerError, match="digest differs"):
        WhisperEncoder(checkpoint=tiny_whisper, digest="0" * 64)


def test_mistakes_are_named(tiny_whisper, tiny_wav2vec2, tmp_path):
    with pytest.raises(FeaturizerError, match="has layers 1 to 4"):
        WhisperEncoder(checkpoint=tiny_whisper, layers=[9])
    with pytest.raises(FeaturizerError, match="not a Whisper model"):
        WhisperEncoder(checkpoint=tiny_wav2vec2)
    with pytest.raises(FeaturizerError, match="not built like"):
        W2vBertEncoder(checkpoint=tiny_whisper)
    with pytest.raises(FeaturizerError, match=r"has no config\.json"):
        Wav2Vec2Encoder(checkpoint=str(tmp_path))


def test_trimming_keeps_the_sound_and_a_margin():
    clip = torch.cat([noise(8000) / 1000, noise(4000), noise(6000) / 1000])[None]
    trimmed, lengths = TrimSilence(sample_rate=16_000)(clip)
    assert 4000 + 1600 <= lengths.item() <= 4000 + 2400
    assert trimmed.square().sum() > 0.9999 * clip.square().sum()


@pytest.mark.parametrize("kind", [WhisperEncoder, Wav2Vec2Encoder])
@pytest.mark.parametrize("gain", [1, 3000, 1e7])
def test_float16_gives_float32s_features_even_where_it_would_overflow(kind, gain, request, monkeypatch):
    """A gain of 3000 overflows only the squares of activations, and the largest the activations themselves."""
    monkeypatch.setattr(frozen, "HAS_INT8", False)
    name = "whisper" if kind is WhisperEncoder else "wav2vec2"
    encoder, clips = kind(checkpoint=request.getfixturevalue(f"tiny_{name}"), layers=[1]), noise(2, 8000)
    network = encoder.network
    (network.blocks[0].contract if name == "whisper" else network.feature_extractor.conv_layers[0].conv).weight *= gain
    expected, types = encoder(clips)[0], []
    layer = next(part for part in network.modules() if isinstance(part, frozen.Int8Linear))
    layer.register_forward_hook(lambda _, inputs, output: types.append(output.dtype))
    monkeypatch.setattr(encoders, "HALF_DEVICES", ("cpu",))
    ours = encoder(clips)[0]
    assert ours.dtype == torch.float32 and (ours - expected).norm() < 5e-3 * expected.norm()
    assert set(types) == {torch.float16} | ({torch.float32} if gain == 1e7 else set())


def test_cached_features_are_told_apart_by_their_arithmetic(monkeypatch):
    found = [frozen.arithmetic(torch.device(name)) for name in ("cpu", "cuda", "mps")]
    monkeypatch.setattr(frozen, "HAS_INT8", not frozen.HAS_INT8)
    monkeypatch.setattr(frozen, "HALF_DEVICES", ())
    found += [frozen.arithmetic(torch.device(name)) for name in ("cpu", "cuda")]
    assert len(set(map(tuple, found))) == 5
