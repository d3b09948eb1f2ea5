import copy

import pytest
import torch
from torch.testing import assert_close

from mejaj.core.components.specs import FeaturizerSpec
from mejaj.core.errors import FeaturizerError
from mejaj.datamodules.features.inputs import feature_key
from mejaj.featurizers.pretrained.tuning import by_rate, carry_over, drop_frames, tuning_step


@pytest.fixture(scope="module")
def specs(tiny_whisper, tiny_w2v_bert, tiny_wav2vec2, make_wav2vec2, tiny_text):
    speech = {"layers": [1, 2], "precision": "float32"}
    wavlm = make_wav2vec2("wavlm", feat_extract_norm="layer", do_stable_layer_norm=True)
    return {
        "whisper": {"name": "whisper", "checkpoint": tiny_whisper, "taps": ["attention"], **speech},
        "w2v-bert": {"name": "w2v-bert", "checkpoint": tiny_w2v_bert, "taps": ["convolution"], **speech},
        "wav2vec2": {"name": "wav2vec2", "checkpoint": tiny_wav2vec2, **speech},
        "wavlm": {"name": "wav2vec2", "checkpoint": wavlm, **speech},
        "text": {"name": "text", "checkpoint": tiny_text, "layers": [1, 3]},
    }


@pytest.fixture(params=["whisper", "w2v-bert", "wav2vec2", "wavlm", "text"])
def spec(request, specs):
    return specs[request.param]


def build(spec, **options):
    return FeaturizerSpec.model_validate(spec | options).build()


def inputs(spec):
    generator = torch.Generator().manual_seed(0)
    if spec["name"] == "text":
        return torch.randint(4, 30, (2, 9), generator=generator), torch.tensor([5, 9])
    return torch.randn(2, 6000, generator=generator), torch.tensor([3000, 6000])


def features(encoder, spec):
    with torch.no_grad():
        return encoder(*inputs(spec))[0]


def trained(spec, **options):
    encoder = build(spec, **options).eval()
    generator = torch.Generator().manual_seed(1)
    for parameter in encoder.parameters():
        parameter.data += 0.03 * torch.randn(parameter.shape, generator=generator)
    return encoder


@pytest.mark.parametrize("tune", ["lora", "full"])
def test_it_starts_as_the_frozen_encoder(spec, tune):
    frozen = build(spec)
    tuned = build(frozen.spec().model_dump(), tune=tune, **({"precision": "int8"} if "precision" in spec else {}))
    assert tuned.trainable and tuned.digest == frozen.digest
    assert_close(features(tuned, spec), features(frozen, spec), atol=1e-5, rtol=0)
    assert all(("lora_" in name) == (tune == "lora") for name in tuned.state_dict())


@pytest.mark.parametrize("tune", ["lora", "full"])
def test_training_and_predicting_agree_in_any_batch_and_every_parameter_learns(spec, tune):
    encoder, (values, lengths) = trained(spec, tune=tune), inputs(spec)
    learning, _ = encoder.train()(values, lengths)
    assert_close(learning, features(encoder, spec), atol=1e-4, rtol=0)
    assert_close(encoder(values[:1, : lengths[0]], lengths[:1])[0], learning[:1], atol=1e-4, rtol=0)
    assert (learning - features(build(spec), spec)).abs().max() > 1e-3
    learning[:, ::3].square().sum().backward()
    assert all(parameter.grad is not None for parameter in encoder.parameters())


def test_a_copy_of_a_used_encoder_learns_on_its_own(spec):
    encoder = trained(spec, tune="lora")
    encoder(*inputs(spec))
    other = copy.deepcopy(encoder)
    other(*inputs(spec))[0][:, 0].sum().backward()
    assert all(parameter.grad is not None for parameter in other.parameters())
    assert all(parameter.grad is None for parameter in encoder.parameters())


@pytest.mark.parametrize(
    ("kind", "options"), [("whisper", {"tune": "lora"}), ("whisper", {"tune": "full"}), ("text", {"train_layers": 1})]
)
def test_without_gradients_it_is_frozen_and_keyed_by_its_weights(specs, kind, options):
    spec = specs[kind]
    tuned = trained(spec, **options).requires_grad_(False).train()
    assert not tuned.trainable
    assert torch.equal(tuned(*inputs(spec))[0], features(copy.deepcopy(tuned).eval(), spec))
    assert feature_key(tuned) == feature_key(trained(spec, **options).requires_grad_(False))
    assert feature_key(tuned) != feature_key(build(spec, **options).requires_grad_(False))


@pytest.mark.parametrize("options", [{"tune": "lora"}, {"tune": "lora", "lora_rank": 12}, {"tune": "full"}])
def test_adapters_are_carried_over(spec, options):
    source, target = trained(spec, tune="lora"), build(spec, **options)
    carry_over(source, target)
    assert_close(features(target, spec), features(source, spec), atol=1e-4, rtol=0)


@pytest.mark.parametrize("options", [{"tune": "lora", "train_layers": 1}, {"tune": "full"}, {"train_layers": 2}])
def test_a_text_encoders_top_layers_are_carried_over(specs, options):
    source, target = trained(specs["text"], train_layers=1), build(specs["text"], **options).eval()
    carry_over(source, target)
    assert_close(features(target, specs["text"]), features(source, specs["text"]), atol=1e-5, rtol=0)


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ({"tune": "full"}, {"tune": "lora"}),
        ({"tune": "lora"}, {}),
        ({"tune": "lora"}, {"tune": "lora", "lora_rank": 2}),
    ],
)
def test_a_loss_is_refused_unless_nothing_was_learned(specs, old, new):
    spec = specs["whisper"]
    target = build(spec, **new)
    with pytest.raises(FeaturizerError, match="cannot hold what the model has learned"):
        carry_over(trained(spec, **old), target)
    carry_over(build(spec, **old), target)
    assert torch.equal(features(target, spec), features(build(spec), spec))
    with pytest.raises(FeaturizerError, match="same pretrained layers"):
        carry_over(build(spec, layers=[3], **old), target)


def test_lower_layers_learn_more_slowly_inside_another_featurizer(specs):
    pooled = build({"name": "pool", "featurizer": specs["whisper"] | {"tune": "full", "layer_decay": 0.5}})
    network = pooled.featurizer.network
    shares = {parameter: share for share, group in by_rate(pooled).items() for parameter in group}
    assert [shares[layer.weight] for layer in (network.first, *(block.qkv for block in network.blocks))] == [
        0.25,
        0.5,
        1,
    ]
    assert len(shares) == len(list(pooled.parameters()))
    assert list(by_rate(build(specs["text"], train_layers=2))) == [1]


@pytest.mark.parametrize("options", [{"lora_rank": 10**9}, {"layer_decay": 2}])
def test_options_out_of_range_are_named(specs, options):
    with pytest.raises(FeaturizerError, match=f"{next(iter(options))} must be from"):
        build(specs["whisper"], tune="lora", **options)


@pytest.mark.parametrize("precision", ["int8", "float32"])
def test_a_tuning_step_gives_rough_features_with_gradients_and_leaves_no_trace(spec, precision, monkeypatch):
    monkeypatch.setattr("mejaj.featurizers.pretrained.encoder.has_bfloat16", lambda _: True)
    encoder = build(spec, tune="lora", **({"precision": precision} if "precision" in spec else {}))
    exact = features(encoder, spec)
    with tuning_step(encoder):
        rough, _ = encoder(*inputs(spec))
    rough.sum().backward()
    same = spec["name"] == "text" or (precision == "float32" and spec["name"] != "whisper")
    assert rough.dtype == torch.float32 and torch.allclose(rough, exact, atol=1e-4) == same
    assert torch.cosine_similarity(rough, exact).min() > 0.9
    assert all(parameter.grad.isfinite().all() for parameter in encoder.parameters())
    assert torch.equal(features(encoder, spec), exact)


def test_dropping_frames_keeps_half_of_each_clips_own_and_no_padding():
    torch.manual_seed(0)
    frames = torch.arange(1, 20)
    states, counts = drop_frames(torch.arange(19)[None, :, None].expand(19, -1, 2), frames)
    for own, count, before in zip(states[..., 0].tolist(), counts, frames, strict=True):
        assert len(set(own[:count])) == (before + 1) // 2 and max(own[:count]) < before
    assert max(states[-1, :, 0]) >= counts[-1]
