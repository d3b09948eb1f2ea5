"""Synthetic corpora, and checkpoints with random weights, made when they are first needed."""

import string
import wave
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import torch

from mejaj.core.files import new_folder
from mejaj.datamodules.corpora.synthetic import RATE, synthetic_clip
from mejaj.featurizers.pretrained.frozen import quiet_transformers

LABELS = ("angry", "happy", "sad")
SPEAKER = r"^(s\d)_"
_SPEAKERS, _TAKES = 6, 3
_piece = cache(synthetic_clip)


def _write_clip(path: Path, labels: Sequence[str], speaker: int, random: np.random.Generator) -> None:
    """About a second of each label in turn, at levels of their own, so that no two clips are equal."""
    pieces = [random.uniform(0.5, 1) * _piece(label, speaker, int(random.integers(_TAKES))) for label in labels]
    samples = np.concatenate(pieces)
    path.parent.mkdir(exist_ok=True)
    with wave.open(str(path), "wb") as file:
        file.setparams((1, 2, RATE, 0, "NONE", ""))
        file.writeframes((32767 * (samples + random.normal(0, 0.003, len(samples)))).astype(np.int16).tobytes())


@dataclass(frozen=True)
class Inputs:
    """What the checks work on, below one `folder`. Unless they are `tiny`, encoders have the real ones' sizes."""

    folder: Path
    tiny: bool

    def _made(self, name: str, fill: Callable[[Path], object]) -> Path:
        if not (path := self.folder / name).exists():
            with new_folder(path) as partial, quiet_transformers():
                torch.manual_seed(0)
                fill(partial)
        return path

    def clips(self, count: int, mixed: bool = False) -> Path:
        """Class folders of clips of 2 to 6 s, or 2 s if tiny. `mixed` ones blend the classes, and are hard to label."""

        def fill(folder: Path) -> None:
            random = np.random.default_rng(mixed)
            for place in range(count):
                label, seconds = LABELS[place % len(LABELS)], 2 if self.tiny else random.integers(2, 7)
                labels = random.choice(LABELS if mixed else [label], seconds).tolist()
                speaker = place // len(LABELS) % _SPEAKERS
                _write_clip(folder / label / f"s{speaker}_{place}.wav", labels, speaker, random)

        return self._made(f"clips-{count}-{mixed}", fill)

    def texts(self, count: int) -> Path:
        """A table whose classes each draw on other letters."""

        def fill(folder: Path) -> None:
            random, labels = np.random.default_rng(0), np.arange(count) % len(LABELS)
            texts = ["".join(random.choice([*string.ascii_lowercase[label::3], " "], 40)) for label in labels]
            pd.DataFrame({"text": texts, "label": np.take(LABELS, labels)}).to_csv(folder / "texts.csv", index=False)

        return self._made(f"texts-{count}", fill) / "texts.csv"

    def _sizes(self) -> tuple[int, int, int]:
        """The width, heads and layers that Whisper small, wav2vec 2.0 base and RoBERTa base share."""
        return (16, 2, 6) if self.tiny else (768, 12, 12)

    def whisper(self) -> str:
        from transformers import WhisperConfig, WhisperFeatureExtractor, WhisperModel

        def fill(folder: Path) -> None:
            width, heads, layers = self._sizes()
            encoder = {"encoder_layers": layers, "encoder_ffn_dim": 4 * width, "encoder_attention_heads": heads}
            decoder = {"decoder_layers": 1, "decoder_ffn_dim": 8, "decoder_attention_heads": heads}
            WhisperModel(WhisperConfig(d_model=width, **encoder, **decoder)).save_pretrained(folder)
            WhisperFeatureExtractor().save_pretrained(folder)

        return str(self._made("whisper", fill))

    def _transformer(self, folder: Path, kind: str, **settings: object) -> None:
        from transformers import AutoConfig, AutoModel

        width, heads, layers = self._sizes()
        sizes = {"hidden_size": width, "num_attention_heads": heads, "num_hidden_layers": layers}
        config = AutoConfig.for_model(kind, **sizes, intermediate_size=4 * width, **settings)
        AutoModel.from_config(config).save_pretrained(folder)

    def wav2vec2(self) -> str:
        channels = [8 if self.tiny else 512] * 7
        return str(self._made("wav2vec2", lambda folder: self._transformer(folder, "wav2vec2", conv_dim=channels)))

    def text_encoder(self) -> str:
        """Its tokens are letters."""
        from tokenizers import Regex, Tokenizer, models, pre_tokenizers
        from transformers import PreTrainedTokenizerFast

        def fill(folder: Path) -> None:
            letters = ["<unk>", "<pad>", *string.ascii_lowercase, " "]
            tokenizer = Tokenizer(models.WordLevel({letter: place for place, letter in enumerate(letters)}, "<unk>"))
            tokenizer.pre_tokenizer = pre_tokenizers.Split(Regex("."), "isolated")
            self._transformer(folder, "roberta", vocab_size=len(letters), tokenizer_class="PreTrainedTokenizerFast")
            PreTrainedTokenizerFast(tokenizer_object=tokenizer, pad_token="<pad>").save_pretrained(folder)

        return str(self._made("text", fill))
