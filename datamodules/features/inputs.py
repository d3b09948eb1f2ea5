"""What each kind of featurizer is fed, from audio or from text."""

from typing import Any

import torch
import xxhash
from torch import Tensor

from mejaj.datamodules.features.cache import Store, key_of
from mejaj.featurizers.ops.devices import in_turn
from mejaj.featurizers.pretrained.frozen import digest_of
from mejaj.featurizers.pretrained.text import Featurizer, TextEncoder


def input_key(featurizer: Featurizer) -> str:
    """Where a batch holds a featurizer's input: waveforms of its sample rate, or its own token ids."""
    if isinstance(featurizer, TextEncoder):
        reader = featurizer.transcriber
        return f"tokens/{featurizer.checkpoint}/{reader.checkpoint.name}/{reader.language}"
    return f"audio/{featurizer.sample_rate}"


def _without_commits(settings: Any) -> Any:
    """A digest names the weights, so a commit that changes only a model card need not change the features' key."""
    if isinstance(settings, dict):
        return {key: _without_commits(value) for key, value in settings.items() if not key.endswith("revision")}
    return [_without_commits(value) for value in settings] if isinstance(settings, list) else settings


def feature_key(featurizer: Featurizer) -> str:
    """Where a batch holds a featurizer's output. Frozen featurizers with equal settings and weights share a key."""
    if featurizer.trainable:
        return f"trainable/{id(featurizer)}"
    return key_of(_without_commits(featurizer.settings_key()), digest_of(featurizer.state_dict()))


def transcript(encoder: TextEncoder, waveform: Tensor, device: torch.device) -> str:
    """The words in a waveform at the encoder's sample rate, cached by its samples, the weights and the language."""
    transcriber = encoder.transcriber
    store = Store("transcripts", key_of(transcriber.checkpoint.identity, transcriber.language))
    key = xxhash.xxh3_128_hexdigest(waveform.cpu().numpy().tobytes())

    def transcribe() -> str:
        with in_turn(device):
            return transcriber(waveform.to(device))

    return store.text(key, transcribe)


def spoken_seconds(text: str) -> float:
    """About the time that a text takes to say, by which texts are batched like audio."""
    return (len(text) + 1) / 15
