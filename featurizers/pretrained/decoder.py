"""Whisper's decoder, for what transformers' `generate` does slowly or not at all.

It gives its attention to the audio, which times the words, and decodes many windows at once. A test holds it equal to
transformers' own.
"""

from collections.abc import Iterable, Sequence
from typing import Literal, Self

import torch
from torch import Tensor, nn

from mejaj.featurizers.pretrained.checkpoints import Checkpoint
from mejaj.featurizers.pretrained.frozen import freeze, use_int8
from mejaj.featurizers.pretrained.weights import Weights

Kept = tuple[Tensor, Tensor]
"""Keys and values, `[B, heads, positions, width]`."""

Memory = list[Kept]
"""Each layer's keys and values."""


class _Attention(nn.Module):
    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.q_proj, self.v_proj, self.out_proj = (nn.Linear(width, width) for _ in range(3))
        self.k_proj = nn.Linear(width, width, bias=False)

    def split(self, states: Tensor) -> Tensor:
        return states.unflatten(-1, (self.heads, -1)).transpose(1, 2)

    def remember(self, states: Tensor) -> Kept:
        return self.split(self.k_proj(states)).contiguous(), self.split(self.v_proj(states)).contiguous()

    def forward(self, states: Tensor, parts: Sequence[Kept], bias: Tensor | float = 0.0) -> tuple[Tensor, Tensor]:
        """The result and the weights. `parts` are for consecutive rows, so that one can leave without a copy."""
        queries = self.split(self.q_proj(states))
        queries = (queries * queries.shape[-1] ** -0.5).split([len(keys) for keys, _ in parts])
        weights = [(rows @ keys.mT + bias).softmax(-1) for rows, (keys, _) in zip(queries, parts, strict=True)]
        attended = torch.cat([rows @ values for rows, (_, values) in zip(weights, parts, strict=True)])
        return self.out_proj(attended.transpose(1, 2).flatten(2)), torch.cat(weights)


class _Layer(nn.Module):
    def __init__(self, width: int, heads: int, hidden: int) -> None:
        super().__init__()
        self.self_attn, self.encoder_attn = _Attention(width, heads), _Attention(width, heads)
        self.self_attn_layer_norm, self.encoder_attn_layer_norm = nn.LayerNorm(width), nn.LayerNorm(width)
        self.final_layer_norm = nn.LayerNorm(width)
        self.fc1, self.fc2 = nn.Linear(width, hidden), nn.Linear(hidden, width)

    def forward(
        self, states: Tensor, heard: Sequence[Kept], past: Kept | None, bias: Tensor
    ) -> tuple[Tensor, Kept, Tensor]:
        normed = self.self_attn_layer_norm(states)
        keys, values = self.self_attn.remember(normed)
        if past:
            keys, values = torch.cat([past[0], keys], 2), torch.cat([past[1], values], 2)
        states = states + self.self_attn(normed, [(keys, values)], bias)[0]
        attended, weights = self.encoder_attn(self.encoder_attn_layer_norm(states), heard)
        states = states + attended
        return states + self.fc2(nn.functional.gelu(self.fc1(self.final_layer_norm(states)))), (keys, values), weights


class Decoder(nn.Module):
    """Its parts are named as in transformers' checkpoints. It also holds the encoder's last normalisation."""

    def __init__(self, config: dict[str, int]) -> None:
        super().__init__()
        width = config["d_model"]
        sizes = width, config["decoder_attention_heads"], config["decoder_ffn_dim"]
        self.layers = nn.ModuleList(_Layer(*sizes) for _ in range(config["decoder_layers"]))
        # Linear layers, since the output is tied to the tokens' embedding and the two tables are only indexed.
        self.embed_tokens = nn.Linear(width, config["vocab_size"], bias=False)
        self.embed_positions = nn.Linear(width, config["max_target_positions"], bias=False)
        self.layer_norm, self.encoder_norm = nn.LayerNorm(width), nn.LayerNorm(width)

    @classmethod
    def read(cls, checkpoint: Checkpoint, precision: Literal["int8", "float32"]) -> Self:
        """A checkpoint's decoder, frozen."""
        with torch.device("meta"):
            decoder = cls(checkpoint.settings())
        weights = Weights(checkpoint, ["decoder", "encoder.layer_norm"])
        names = {name: f"decoder.{name}" for name in decoder.state_dict()}
        names |= {f"encoder_norm.{part}": f"encoder.layer_norm.{part}" for part in ("weight", "bias")}
        decoder.load_state_dict({own: weights[name] for own, name in names.items()}, assign=True)
        freeze(decoder.modules())
        if precision == "int8":
            use_int8(decoder)
        return decoder

    def remember(self, encoded: Tensor) -> Memory:
        """What it attends to, from the encoder's output `[B, frames, width]`."""
        layers: Iterable[_Layer] = self.layers  # type: ignore[assignment]
        return [layer.encoder_attn.remember(encoded) for layer in layers]

    def forward(
        self, tokens: Tensor, heard: Sequence[Memory], past: Memory | None = None
    ) -> tuple[Tensor, Memory, list[Tensor]]:
        """Read `tokens[B, T]` after those of `past`. `heard` holds the rows' audio, in one batch or several.

        Returns the states for `logits`, the new past, and each layer's attention `[B, heads, T, frames]`.
        """
        first, count = past[0][0].shape[2] if past else 0, tokens.shape[1]
        states = self.embed_tokens.weight[tokens] + self.embed_positions.weight[first : first + count]
        bias = states.new_full((count, first + count), -torch.inf).triu(first + 1)
        present, attention = [], []
        for place, layer in enumerate(self.layers):
            states, kept, weights = layer(states, [part[place] for part in heard], past[place] if past else None, bias)
            present.append(kept)
            attention.append(weights)
        return self.layer_norm(states), present, attention

    def logits(self, states: Tensor) -> Tensor:
        """The scores of the next token."""
        return self.embed_tokens(states.contiguous())
