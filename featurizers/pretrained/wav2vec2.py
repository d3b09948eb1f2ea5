"""Encoders of the wav2vec2 family (wav2vec 2.0, XLS-R, HuBERT, WavLM) from transformers."""

from collections.abc import Sequence
from typing import Any, Literal

import torch
from pydantic import PositiveFloat, PositiveInt
from torch import Tensor, nn
from torch.nn.utils import parametrize

from mejaj.core.errors import FeaturizerError
from mejaj.featurizers.ops.filtering import excerpt
from mejaj.featurizers.ops.masking import masked_mean, valid, zero_padding
from mejaj.featurizers.ops.tracing import at_least
from mejaj.featurizers.options import checked_layers
from mejaj.featurizers.pretrained.checkpoints import Checkpoint
from mejaj.featurizers.pretrained.encoder import SpeechEncoder
from mejaj.featurizers.pretrained.frozen import from_pretrained

_FAMILY = ("wav2vec2", "hubert", "wavlm")


def _load(checkpoint: Checkpoint, layers: Sequence[int] | None) -> tuple[Any, list[int]]:
    from transformers import AutoConfig, AutoModel

    folder = checkpoint.file("config.json").parent
    config = AutoConfig.from_pretrained(folder, trust_remote_code=False)
    if config.model_type not in _FAMILY:
        raise FeaturizerError(f"'{checkpoint.name}' is a {config.model_type} model, not one of {', '.join(_FAMILY)}.")
    layers = checked_layers(layers, config.num_hidden_layers, checkpoint.name)
    checkpoint.file("model.safetensors")
    # Without masking there is no mask embedding, which many checkpoints lack and which would be drawn at random.
    config.mask_time_prob = config.mask_feature_prob = 0.0
    model = from_pretrained(AutoModel, folder, config=config, attn_implementation="eager")
    model.encoder.layers = model.encoder.layers[: layers[-1]]
    if parametrize.is_parametrized(model.encoder.pos_conv_embed.conv):
        # Folded in float64, so that the digest does not depend on a processor's order of summing.
        parametrize.remove_parametrizations(model.encoder.pos_conv_embed.conv.double(), "weight").float()
    return model, layers


class Wav2Vec2Encoder(SpeechEncoder):
    """The middle layers of a wav2vec 2.0, XLS-R, HuBERT or WavLM model, unaffected by padding.

    It takes 16 kHz audio and makes 50 frames a second. The base models normalise their first convolution over time,
    padding included; here that is done over each clip's own length. The options are those of `WhisperEncoder`, and the
    default `rms` of 1 is the family's own input normalisation. `tune` leaves the convolutions on the waveform
    frozen, as Baevski et al. (2020) do.
    """

    def __init__(
        self,
        *,
        checkpoint: str = "facebook/wav2vec2-base-960h",
        layers: Sequence[PositiveInt] | None = None,
        pooling: Literal["mean_std", "mean", "none"] = "mean_std",
        trim_db: PositiveFloat | None = 30.0,
        rms: PositiveFloat | None = 1.0,
        precision: Literal["int8", "float32"] = "int8",
        tune: Literal["none", "lora", "full"] = "none",
        lora_rank: PositiveInt = 8,
        layer_decay: PositiveFloat = 0.8,
        digest: str | None = None,
        revision: str | None = None,
    ) -> None:
        source = Checkpoint(checkpoint, revision, checked=bool(digest))
        model, layers = _load(source, layers)
        super().__init__(
            model,
            {f"layer{layer}_output": model.config.hidden_size for layer in layers},
            [["feature_projection", "encoder.pos_conv_embed"], *([f"encoder.layers.{i}"] for i in range(layers[-1]))],
            checkpoint=source,
            digest=digest,
            pooling=pooling,
            trim_db=trim_db,
            rms=rms,
            precision=precision,
            tune=tune,
            lora_rank=lora_rank,
            layer_decay=layer_decay,
        )
        self.network: Any
        self.layers = layers
        self.shortest = 1
        for kernel, stride in zip(model.config.conv_kernel[::-1], model.config.conv_stride[::-1], strict=True):
            self.shortest = (self.shortest - 1) * stride + kernel

    def _convolve(self, waveforms: Tensor, lengths: Tensor) -> tuple[Tensor, Tensor]:
        states = excerpt(waveforms, 0, at_least(waveforms.shape[1], self.shortest))[:, None]
        frames = lengths.clamp(min=self.shortest)
        for layer in self.network.feature_extractor.conv_layers:
            frames = (frames - layer.conv.kernel_size[0]) // layer.conv.stride[0] + 1
            if isinstance(norm := getattr(layer, "layer_norm", None), nn.GroupNorm):
                states = layer.conv(states).to(waveforms.dtype)  # Its squares are past float16's range.
                states = states - masked_mean(states, frames)
                gain = norm.weight[:, None] * (masked_mean(states.square(), frames) + norm.eps).rsqrt()
                states = layer.activation(torch.addcmul(norm.bias[:, None], states, gain))
            else:
                states = layer(states)
        return states.mT, frames

    def encode(self, waveforms: Tensor, lengths: Tensor) -> tuple[list[Tensor], Tensor]:
        config, encoder = self.network.config, self.network.encoder
        states, frames = self._convolve(waveforms, lengths)
        states = zero_padding(_first(self.network.feature_projection(states)).mT, frames).mT
        states = states + encoder.pos_conv_embed(states)
        if not config.do_stable_layer_norm:
            states = encoder.layer_norm(states)
        mask = valid(frames, states.shape[1])
        # WavLM takes a mask of frames and hands its position bias from layer to layer; the others add a mask to scores.
        extra: dict[str, Any] = {"attention_mask": torch.where(mask, 0.0, -torch.inf)[:, None, None].to(states.dtype)}
        if config.model_type == "wavlm":
            extra = {"attention_mask": mask, "position_bias": None}
        read = []
        for number, layer in enumerate(encoder.layers, 1):
            result = layer(states, **extra)
            states = _first(result)
            if "position_bias" in extra:
                extra["position_bias"] = result[1]
            if number in self.layers:
                read.append(states)
        return read, frames


def _first(result: Tensor | tuple[Tensor, ...]) -> Tensor:
    return result[0] if isinstance(result, tuple) else result
