"""Speech to text with transformers' Whisper."""

import json
import threading
from typing import Any

import torch
from torch import Tensor

from mejaj.core.errors import FeaturizerError
from mejaj.featurizers.pretrained.frozen import checkpoint_file, from_pretrained, quiet_transformers

SAMPLE_RATE = 16_000

_WINDOW = 30 * SAMPLE_RATE
_FILES = (
    "config.json",
    "generation_config.json",
    "preprocessor_config.json",
    "tokenizer_config.json",
    "tokenizer.json",
)
# Bangla takes about 25 of Whisper's tokens a second. The cap ends the loops that it can fall into.
_TOKENS_A_SECOND, _MOST_TOKENS = 40, 440


class Transcriber:
    """Greedy transcription of one clip at a time. The weights are fetched and loaded for the first clip.

    Args:
        checkpoint: A Hub id or folder of a Whisper model.
        language: A code such as `bn`. Without one, Whisper guesses it for each clip.
    """

    def __init__(self, checkpoint: str, language: str | None) -> None:
        self.checkpoint, self.language = checkpoint, language
        self._loaded: tuple[Any, Any] | None = None
        self._lock = threading.Lock()

    def __reduce__(self) -> tuple[type, tuple[str, str | None]]:
        return Transcriber, (self.checkpoint, self.language)

    def __deepcopy__(self, memo: dict[int, Any]) -> "Transcriber":
        return self

    def _load(self) -> tuple[Any, Any]:
        from transformers import WhisperForConditionalGeneration, WhisperProcessor

        settings = json.loads(checkpoint_file(self.checkpoint, "generation_config.json").read_bytes())
        codes = [token.strip("<|>") for token in settings.get("lang_to_id", ())]
        if self.language and self.language not in codes:
            raise FeaturizerError(
                f"'{self.checkpoint}' knows no language '{self.language}'. It takes: {' '.join(codes)}"
            )
        for name in (*_FILES, "model.safetensors"):
            folder = checkpoint_file(self.checkpoint, name).parent
        model = from_pretrained(WhisperForConditionalGeneration, folder)
        return WhisperProcessor.from_pretrained(folder), model

    @torch.no_grad()
    def __call__(self, waveform: Tensor) -> str:
        """The words in `waveform[T]` at 16 kHz, on its device. Audio is heard in equal windows of at most 30 s."""
        with self._lock, quiet_transformers():
            processor, model = self._loaded = self._loaded or self._load()
            model.to(waveform.device)
        options = {"language": self.language, "task": "transcribe"} if self.language else {}
        texts = []
        for window in waveform.cpu().tensor_split(-(-len(waveform) // _WINDOW)):
            mel = processor(window.numpy(), sampling_rate=SAMPLE_RATE, return_tensors="pt").input_features
            most = min(8 + _TOKENS_A_SECOND * len(window) // SAMPLE_RATE, _MOST_TOKENS)
            tokens = model.generate(mel.to(waveform.device), max_length=most, **options)
            texts.append(
                processor.decode(tokens[0], skip_special_tokens=True, clean_up_tokenization_spaces=False).strip()
            )
        return " ".join(texts).strip()
