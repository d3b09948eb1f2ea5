"""How likely it is that a short window holds laughter, by one of three kinds of model."""

import re
from collections.abc import Callable, Sequence

import torch
from torch import Tensor, nn

from mejaj.core.errors import ModelError, some
from mejaj.core.listening import LONGEST_WINDOW, Listening
from mejaj.core.task import canonical
from mejaj.datamodules.listening.recordings import default_device
from mejaj.dialog.audio.channels import RATE
from mejaj.dialog.pretrained import load_pretrained
from mejaj.dialog.settings import Laughter
from mejaj.featurizers.ops.resampling import resample
from mejaj.featurizers.pretrained.checkpoints import Checkpoint
from mejaj.featurizers.pretrained.transcriber import Whisper

Detector = Callable[[Tensor], list[float]]
"""From `waveforms[B, T]` at 16 kHz to each one's probability."""

_LAUGHING = re.compile("laugh|chuckl|giggl|snicker", re.IGNORECASE)
_AUDIOSET_CLASSES = 527


def _captions(settings: Laughter) -> Detector:
    """The probability that Whisper's transcript opens with a caption such as `(laughing)` or `[LAUGHTER]`."""
    whisper = Whisper(Checkpoint(settings.model), "int8").to(default_device())
    words = [token for text, token in whisper.tokenizer.get_vocab().items() if _LAUGHING.search(text)]
    brackets = [whisper.tokens(bracket)[0] for bracket in (" (", " [")]

    def detect(waveforms: Tensor) -> list[float]:
        # Whisper takes a window that ends in silence for a whole utterance.
        heard = [whisper.hear(nn.functional.pad(waveforms, (0, RATE // 2)))]
        opening = torch.tensor([whisper.opening("en")] * len(waveforms), device=whisper.device)
        states, past, _ = whisper.decoder(opening, heard)
        following = [whisper.decoder(torch.full_like(opening[:, :1], token), heard, past)[0] for token in brackets]
        chances = whisper.decoder.logits(torch.cat([states[:, -1:], *following], 1)).softmax(-1)
        return (chances[:, 0, brackets] * chances[:, 1:, words].sum(-1)).sum(1).tolist()

    return detect


def _laughing(labels: Sequence[str], settings: Laughter) -> list[int]:
    wanted = settings.label and canonical(settings.label)
    places = [
        place
        for place, label in enumerate(labels)
        if (canonical(label) == wanted if wanted else _LAUGHING.search(label))
    ]
    if not places:
        raise ModelError(
            f"'{settings.model}' has no label for {settings.label or 'laughter'}, only {some(labels)}. "
            "Name one with laughter.label=NAME."
        )
    return places


def _classifier(settings: Laughter) -> Detector:
    network, extractor = load_pretrained(settings.model, "AutoModelForAudioClassification", "AutoFeatureExtractor")
    config, rate = network.config, extractor.sampling_rate
    places = _laughing([config.id2label[place] for place in range(config.num_labels)], settings)
    # Models of AudioSet are trained with a sigmoid for each label, and their configs do not say so.
    independent = config.problem_type == "multi_label_classification" or config.num_labels in (1, _AUDIOSET_CLASSES)

    def detect(waveforms: Tensor) -> list[float]:
        inputs = extractor(list(resample(waveforms, RATE, rate).numpy()), sampling_rate=rate, return_tensors="pt")
        logits = network(**inputs.to(network.device)).logits
        return (logits.sigmoid()[:, places].amax(1) if independent else logits.softmax(1)[:, places].sum(1)).tolist()

    return detect


def _zoo(settings: Laughter) -> Detector:
    from mejaj.zoo.storage.loading import load

    model = load(settings.model)
    # A laugh is no speech, and each window is to be scored whole.
    model.listening = Listening(sound="any", ends=LONGEST_WINDOW)
    labels = [model.labels[place] for place in _laughing(model.labels, settings)]

    def detect(waveforms: Tensor) -> list[float]:
        predictions = model.stream([(waveform, RATE) for waveform in waveforms])
        return [min(sum(prediction.scores.get(label, 0.0) for label in labels), 1.0) for prediction in predictions]

    return detect


def load_detector(settings: Laughter) -> Detector:
    """The detector that the settings name."""
    return {"captions": _captions, "classifier": _classifier, "zoo": _zoo}[settings.detector](settings)
