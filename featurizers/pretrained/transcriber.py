"""Speech to text with Whisper."""

import math
import re
import threading
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, Self

import torch
from tokenizers import Tokenizer
from torch import Tensor, nn

from mejaj.core.errors import ModelError, RecipeError
from mejaj.featurizers.pretrained.checkpoints import Checkpoint
from mejaj.featurizers.pretrained.decoder import Decoder, Memory
from mejaj.featurizers.pretrained.encoder import SAMPLE_RATE
from mejaj.featurizers.pretrained.whisper import HOP, WhisperEncoder

_WINDOW = 30 * SAMPLE_RATE
_LONGEST_LOOP = 24
_ENGLISH_ONLY_TOKENS = 51_864
# Bangla takes about 25 of Whisper's tokens a second. The cap ends the loops that it can fall into.
_TOKENS_A_SECOND, _MOST_TOKENS = 40, 440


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
        return True

    def cut_loop(self) -> bool:
        """If the text ends in many rounds of a loop, keep only the first. Returns whether it did."""
        for period in range(1, _LONGEST_LOOP + 1):
            repeats = max(4, math.ceil(2 * _LONGEST_LOOP / period))
            if self.tokens[-period * repeats :] == self.tokens[-period:] * repeats:
                del self.tokens[-period * (repeats - 1) :], self.attention[len(self.tokens) + 1 :]
                return True
        return False


class Whisper:
    """A Whisper checkpoint with its tokenizer.

    Args:
        checkpoint: In transformers' format.
        precision: `int8` is twice as fast on an x86 CPU. Other devices use `float32`.
    """

    def __init__(self, checkpoint: Checkpoint, precision: Literal["int8", "float32"]) -> None:
        config = checkpoint.settings()
        if config.get("model_type") != "whisper":
            raise ModelError(f"'{checkpoint.name}' is not a Whisper model. Name one such as openai/whisper-small.")
        self.checkpoint, self.device = checkpoint.name, torch.device("cpu")
        self.generation = config | checkpoint.settings("generation_config.json")
        self.tokenizer = Tokenizer.from_file(str(checkpoint.file("tokenizer.json")))
        # Many fine-tuned checkpoints lack these tokens in their generation config, and none in its tokenizer.
        self.special = {token.content: place for place, token in self.tokenizer.get_added_tokens_decoder().items()}
        multilingual = config["vocab_size"] != _ENGLISH_ONLY_TOKENS
        names = self.generation.get("lang_to_id") or (self.special if multilingual else {})
        self.languages = {name[2:-2]: token for name, token in names.items() if re.fullmatch(r"<\|[a-z]{2,3}\|>", name)}
        heads = self.generation.get("alignment_heads") or ()
        # A distilled checkpoint may list its teacher's heads.
        self.heads = heads if all(layer < config["decoder_layers"] for layer, _ in heads) else ()
        self.encoder = WhisperEncoder(
            checkpoint=checkpoint.name,
            revision=checkpoint.revision,
            layers=[config["encoder_layers"]],
            pooling="none",
            trim_db=None,
            rms=None,
            precision=precision,
        )
        self.decoder = Decoder.read(checkpoint, precision)

    def to(self, device: torch.device) -> Self:
        """Move the weights."""
        self.device = device
        self.encoder.to(device)
        self.decoder.to(device)
        return self

    def tokens(self, text: str) -> list[int]:
        """A text's tokens, without the special ones around it."""
        return self.tokenizer.encode(text, add_special_tokens=False).ids

    def opening(self, language: str) -> list[int]:
        """The tokens that ask for a transcript in a language."""
        if language not in (known := self.languages or ["en"]):
            raise RecipeError(f"'{self.checkpoint}' knows no language '{language}'. It takes: {' '.join(known)}")
        task = [self.languages[language], self.special["<|transcribe|>"]] if self.languages else []
        return [self.generation["decoder_start_token_id"], *task, self.special["<|notimestamps|>"]]

    def encode(self, waveforms: Tensor, *, mirror: bool = False) -> Tensor:
        """`[B, frames, width]` at 50 frames a second, for `waveforms[B, T]` of at most 30 s at 16 kHz.

        With `mirror`, the outer frames are filled up with the audio's reflection, as transformers' are, not with zeros.
        """
        extra = 2 if mirror else 0
        waveforms = nn.functional.pad(waveforms.to(self.device), (extra * HOP,) * 2, "reflect")
        lengths = torch.full((len(waveforms),), waveforms.shape[1], device=self.device)
        mel, frames = self.encoder.log_mel(waveforms, lengths)
        (states,), _ = self.encoder.read(mel[..., extra : mel.shape[-1] - extra], frames - 2 * extra)
        return self.decoder.encoder_norm(states)

    def hear(self, waveforms: Tensor, *, mirror: bool = False) -> Memory:
        """What the decoder attends to, for the input of `encode`."""
        return self.decoder.remember(self.encode(waveforms, mirror=mirror))

    def own_language(self) -> str | None:
        """The language that a fine-tuned checkpoint is set to, if any."""
        if name := self.generation.get("language"):
            from transformers.models.whisper.tokenization_whisper import TO_LANGUAGE_CODE

            return TO_LANGUAGE_CODE.get(name.lower(), name.lower().strip("<|>"))
        forced = dict(self.generation.get("forced_decoder_ids") or ()).get(1)
        return next((code for code, token in self.languages.items() if token == forced), None)

    def language(self, heard: Memory, english_odds: float = 1) -> str:
        """The likeliest language of one window, with English made `english_odds` times as likely as it sounds."""
        if not self.languages:
            return "en"
        start = torch.tensor([[self.generation["decoder_start_token_id"]]], device=self.device)
        scores = self.decoder.logits(self.decoder(start, [heard])[0])[0, 0, list(self.languages.values())]
        codes = list(self.languages)
        scores[codes.index("en")] += math.log(english_odds)
        return codes[int(scores.argmax())]

    def _followed(self, attention: Sequence[Tensor]) -> Tensor:
        """The last token's attention `[B, heads, frames]` where it follows the audio.

        Without listed heads that is the upper half of the layers, each averaged over its heads to bound the memory.
        """
        if self.heads:
            return torch.stack([attention[layer][:, head, -1] for layer, head in self.heads], 1)
        return torch.stack([layer[:, :, -1].mean(1) for layer in attention[len(attention) // 2 :]], 1)

    def transcribe(self, heard: Sequence[Memory], languages: Sequence[str], most: int | None = None) -> list[Decoded]:
        """Greedy transcripts of some windows. They are decoded together, since a step's cost is reading the weights.

        A text may be empty, and one that loops is cut to one round. With `most`, each is instead what transformers'
        `generate` gives: at least one token, and at most that many.
        """
        end = self.generation["eos_token_id"]
        banned = [token for token in self.generation.get("suppress_tokens") or () if token <= end]
        not_first = [token for token in self.generation.get("begin_suppress_tokens") or () if most and token <= end]
        fresh = torch.tensor([self.opening(language) for language in languages], device=self.device)
        limit = min(len(self.decoder.embed_positions.weight), fresh.shape[1] + (most or math.inf))
        results, live, past = [Decoded() for _ in heard], list(range(len(heard))), None
        while live:
            ruled_out = banned if past else banned + not_first
            states, past, attention = self.decoder(fresh, [heard[row] for row in live], past)
            scores = self.decoder.logits(states[:, -1])[:, : end + 1]
            scores[:, ruled_out] = -torch.inf
            fresh, followed = scores.argmax(1, keepdim=True), self._followed(attention)
            going = [
                place
                for place, (row, token) in enumerate(zip(live, fresh[:, 0].tolist(), strict=True))
                if results[row].add(None if token == end else token, followed[place], past[0][0].shape[2] >= limit)
                and (most or not results[row].cut_loop())
            ]
            if len(going) < len(live):
                live, fresh = [live[place] for place in going], fresh[going]
                past = [(keys[going], values[going]) for keys, values in past]
        return results


class Transcriber:
    """The words of one clip at a time, for a text encoder. The weights are fetched and loaded for the first clip.

    Args:
        checkpoint: A Whisper model.
        language: A code such as `bn`; by default the checkpoint's own, or else Whisper's guess for each window.
    """

    def __init__(self, checkpoint: Checkpoint, language: str | None) -> None:
        self.checkpoint, self.language = checkpoint, language
        self._whisper: Whisper | None = None
        self._lock = threading.Lock()

    def __reduce__(self) -> tuple[type, tuple[Checkpoint, str | None]]:
        return Transcriber, (self.checkpoint, self.language)

    def __deepcopy__(self, memo: dict[int, Any]) -> "Transcriber":
        return self

    @torch.no_grad()
    def __call__(self, waveform: Tensor) -> str:
        """The words in `waveform[T]` at 16 kHz, on its device. Audio is heard in equal windows of at most 30 s."""
        with self._lock:
            whisper = self._whisper = (self._whisper or Whisper(self.checkpoint, "float32")).to(waveform.device)
        texts = []
        for window in waveform.tensor_split(-(-len(waveform) // _WINDOW)):
            heard = whisper.hear(nn.functional.pad(window, (0, _WINDOW - len(window)))[None], mirror=True)
            language = self.language or whisper.own_language() or whisper.language(heard)
            most = min(8 + _TOKENS_A_SECOND * len(window) // SAMPLE_RATE, _MOST_TOKENS)
            (decoded,) = whisper.transcribe([heard], [language], most)
            texts.append(whisper.tokenizer.decode(decoded.tokens).strip())
        return " ".join(texts).strip()
