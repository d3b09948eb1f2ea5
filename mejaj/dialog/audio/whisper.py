"""Whisper's decoder, for what transformers' `generate` does slowly or not at all.

It keeps only the attention of the few heads that follow the audio, which gives word times, and it scores captions for
many short windows at once. A test holds it equal to transformers' own.
"""

import json
import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Literal

import torch
from safetensors import safe_open
from tokenizers import Tokenizer
from torch import Tensor, nn

from mejaj.core.errors import ModelError, RecipeError
from mejaj.datamodules.listening.recordings import default_device
from mejaj.dialog.pretrained import read_config
from mejaj.featurizers.pretrained.frozen import checkpoint_file, freeze, use_int8
from mejaj.featurizers.pretrained.whisper import WhisperEncoder

Kept = tuple[Tensor, Tensor]
"""Keys and values, `[B, heads, positions, width]`."""

Memory = list[Kept]
"""Each layer's keys and values."""

_LONGEST_LOOP = 24
_ENGLISH_ODDS = math.log(10)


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
    """One decoder layer, whose parts are named as in transformers' checkpoints."""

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


class _Decoder(nn.Module):
    def __init__(self, config: dict[str, int]) -> None:
        super().__init__()
        width = config["d_model"]
        sizes = width, config["decoder_attention_heads"], config["decoder_ffn_dim"]
        self.layers = nn.ModuleList(_Layer(*sizes) for _ in range(config["decoder_layers"]))
        # Linear layers, since the output is tied to the tokens' embedding and the two tables are only indexed.
        self.embed_tokens = nn.Linear(width, config["vocab_size"], bias=False)
        self.embed_positions = nn.Linear(width, config["max_target_positions"], bias=False)
        self.layer_norm, self.encoder_norm = nn.LayerNorm(width), nn.LayerNorm(width)


@dataclass
class Decoded:
    """A window's tokens, and the attention `[heads, frames]` that chose each and then the end.

    `whole` is false if the text was cut off, because it fell into a loop or reached the model's limit.
    """

    tokens: list[int] = field(default_factory=list)
    attention: list[Tensor] = field(default_factory=list)
    whole: bool = False

    def add(self, token: int | None, attention: Tensor, full: bool) -> bool:
        """Take a token, or None for the end. Returns whether to go on."""
        self.attention.append(attention)
        self.whole = token is None
        if token is None or full:
            return False
        self.tokens.append(token)
        for period in range(1, _LONGEST_LOOP + 1):
            repeats = max(4, math.ceil(2 * _LONGEST_LOOP / period))
            if self.tokens[-period * repeats :] == self.tokens[-period:] * repeats:
                del self.tokens[-period * (repeats - 1) :], self.attention[len(self.tokens) + 1 :]
                return False
        return True


class Whisper:
    """A Whisper checkpoint with its tokenizer, on a GPU where there is one.

    Args:
        checkpoint: A Hub id or folder in transformers' format.
        precision: `int8` is twice as fast on an x86 CPU. Other devices use `float32`.
    """

    def __init__(self, checkpoint: str, precision: Literal["int8", "float32"]) -> None:
        config = read_config(checkpoint)
        if config.get("model_type") != "whisper":
            raise ModelError(f"'{checkpoint}' is not a Whisper model. Name one such as openai/whisper-small.")
        self.checkpoint, self.device = checkpoint, default_device()
        self.generation = json.loads(checkpoint_file(checkpoint, "generation_config.json").read_bytes())
        self.languages = {name.strip("<|>"): token for name, token in self.generation.get("lang_to_id", {}).items()}
        self.tokenizer = Tokenizer.from_file(str(checkpoint_file(checkpoint, "tokenizer.json")))
        self.encoder = WhisperEncoder(
            checkpoint=checkpoint,
            layers=[config["encoder_layers"]],
            pooling="none",
            trim_db=None,
            rms=None,
            precision=precision,
        ).to(self.device)
        with torch.device("meta"):
            self.decoder = _Decoder(config)
        file = safe_open(checkpoint_file(checkpoint, "model.safetensors"), "pt")
        names = {name: f"model.decoder.{name}" for name in self.decoder.state_dict()}
        names |= {f"encoder_norm.{part}": f"model.encoder.layer_norm.{part}" for part in ("weight", "bias")}
        self.decoder.load_state_dict({own: file.get_tensor(name).float() for own, name in names.items()}, assign=True)
        freeze(self.decoder.modules())
        if precision == "int8":
            use_int8(self.decoder)
        self.decoder.to(self.device)

    def tokens(self, text: str) -> list[int]:
        """A text's tokens, without the special ones around it."""
        return self.tokenizer.encode(text, add_special_tokens=False).ids

    def opening(self, language: str) -> list[int]:
        """The tokens that ask for a transcript in a language."""
        if language not in (known := self.languages or ["en"]):
            raise RecipeError(f"'{self.checkpoint}' knows no language '{language}'. It takes: {' '.join(known)}")
        task = [self.languages[language], self.generation["task_to_id"]["transcribe"]] if self.languages else []
        return [self.generation["decoder_start_token_id"], *task, self.generation["no_timestamps_token_id"]]

    def encode(self, waveforms: Tensor) -> Tensor:
        """`[B, frames, width]` at 50 frames a second, for `waveforms[B, T]` of at most 30 s at 16 kHz."""
        lengths = torch.full((len(waveforms),), waveforms.shape[1], device=self.device)
        return self.decoder.encoder_norm(self.encoder.encode(waveforms.to(self.device), lengths)[0][0])

    def hear(self, encoded: Tensor) -> Memory:
        """What the decoder attends to."""
        layers: Iterable[_Layer] = self.decoder.layers  # type: ignore[assignment]
        return [layer.encoder_attn.remember(encoded) for layer in layers]

    def step(
        self, tokens: Tensor, heard: Sequence[Memory], past: Memory | None = None
    ) -> tuple[Tensor, Memory, list[Tensor]]:
        """Read `tokens[B, T]` after those of `past`. `heard` holds the rows' audio, in one batch or several.

        Returns the states for `logits`, the new past, and each layer's attention `[B, heads, T, frames]`.
        """
        first, count = past[0][0].shape[2] if past else 0, tokens.shape[1]
        states = self.decoder.embed_tokens.weight[tokens] + self.decoder.embed_positions.weight[first : first + count]
        bias = states.new_full((count, first + count), -torch.inf).triu(first + 1)
        present, attention = [], []
        for place, layer in enumerate(self.decoder.layers):
            states, kept, weights = layer(states, [part[place] for part in heard], past[place] if past else None, bias)
            present.append(kept)
            attention.append(weights)
        return self.decoder.layer_norm(states), present, attention

    def logits(self, states: Tensor) -> Tensor:
        """The scores of the next token."""
        return self.decoder.embed_tokens(states.contiguous())

    def language(self, heard: Memory) -> str:
        """The likeliest language of one window. A few words can sound like anything, so English gets a head start."""
        if not self.languages:
            return "en"
        start = torch.tensor([[self.generation["decoder_start_token_id"]]], device=self.device)
        scores = self.logits(self.step(start, [heard])[0])[0, 0, list(self.languages.values())]
        codes = list(self.languages)
        scores[codes.index("en")] += _ENGLISH_ODDS
        return codes[int(scores.argmax())]

    def transcribe(self, heard: Sequence[Memory], languages: Sequence[str]) -> list[Decoded]:
        """Greedy transcripts of some windows. They are decoded together, since a step's cost is reading the weights."""
        end, heads = self.generation["eos_token_id"], self.generation["alignment_heads"]
        banned = [token for token in self.generation["suppress_tokens"] if token < end]
        fresh = torch.tensor([self.opening(language) for language in languages], device=self.device)
        results, live, past = [Decoded() for _ in heard], list(range(len(heard))), None
        while live:
            states, past, attention = self.step(fresh, [heard[row] for row in live], past)
            scores = self.logits(states[:, -1])[:, : end + 1]
            scores[:, banned] = -torch.inf
            fresh = scores.argmax(1, keepdim=True)
            followed = torch.stack([attention[layer][:, head, -1] for layer, head in heads], 1)
            full = past[0][0].shape[2] >= len(self.decoder.embed_positions.weight)
            going = [
                place
                for place, (row, token) in enumerate(zip(live, fresh[:, 0].tolist(), strict=True))
                if results[row].add(None if token == end else token, followed[place], full)
            ]
            if len(going) < len(live):
                live, fresh = [live[place] for place in going], fresh[going]
                past = [(keys[going], values[going]) for keys, values in past]
        return results
