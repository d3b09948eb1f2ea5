"""A trained variational autoencoder as a featurizer."""

import json
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, Literal, Self

import numpy as np
import torch
from pydantic import PositiveFloat
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor

from mejaj.core.components.specs import FeaturizerSpec
from mejaj.core.errors import FeaturizerError
from mejaj.core.recipes import checked
from mejaj.featurizers.base import AudioFeaturizer
from mejaj.featurizers.ops.masking import zero_padding
from mejaj.featurizers.ops.resizing import take_saved_lengths
from mejaj.featurizers.papers.autoencoder import FRAMES, ROWS, GramAutoencoder
from mejaj.featurizers.papers.music import MFCCGram
from mejaj.featurizers.papers.segments import Segments
from mejaj.featurizers.pretrained.checkpoints import Checkpoint
from mejaj.featurizers.pretrained.frozen import checked_digest, digest_of

_SAMPLE_RATE = 22_050
_PREFIX = "featurizer."
_ADVICE = "Give a run of `mejaj train vae45`, or the Hub id that it was pushed to."


def _file(checkpoint: str, name: str) -> Path:
    """A file of a run folder, a model folder or a Hub repository. A mistyped path is not asked of the Hub."""
    path = Path(checkpoint).expanduser()
    for folder in (path, path / "model"):
        if (folder / name).is_file():
            return folder / name
    if path.exists() or len(path.parts) != 2 or path.parts[0] == "runs" or path.parent.is_dir():
        raise FeaturizerError(f"{checkpoint} {f'has no {name}' if path.exists() else 'does not exist'}. {_ADVICE}")
    return Checkpoint(checkpoint.removeprefix("hf:")).file(name)


def _read(checkpoint: str) -> tuple[dict[str, Any], dict[str, Tensor]]:
    """The options and tensors of a saved model's `vae` featurizer."""
    config = _file(checkpoint, "config.json")
    try:
        options = checked(FeaturizerSpec, json.loads(config.read_bytes())["model"]["featurizer"]).model_dump()
    except (ValueError, LookupError, TypeError):
        options = {}
    if options.get("name") != "vae":
        raise FeaturizerError(f"{checkpoint} holds no VAE. {_ADVICE}")
    try:
        tensors = load_file(_file(checkpoint, "model.safetensors"))
    except SafetensorError as error:
        raise FeaturizerError(f"The weights of {checkpoint} cannot be read ({error}). Copy it again.") from None
    return options, {name.removeprefix(_PREFIX): tensor for name, tensor in tensors.items() if name.startswith(_PREFIX)}


def _marks(digests: Iterable[str]) -> np.ndarray:
    return np.array([int(digest[:15], 16) for digest in digests], np.int64)


class VAEEncoder(AudioFeaturizer):
    """The code that a variational autoencoder gives each 20 s segment's MFCC-gram, `[B, latent, segments]`.

    It reads 22,050 Hz, and cuts and normalises segments as `segments` does. Its weights are frozen, and are saved in
    any model that uses it. Without a `checkpoint`, a recipe trains one on each fold's training songs, without labels.

    Args:
        checkpoint: A run or model folder, or a Hub id, whose featurizer is a `vae`.
        latent: The number of values; by default the checkpoint's, or 45.
        seconds: A segment's length; by default the checkpoint's, or 20.
        hop: Seconds from the start of one segment to the start of the next.
        digest: The SHA-256 that the checkpoint's weights must have.
    """

    reads_music = True
    feature_set = "mejaj.datamodules.music.grams:CodeSet"
    plan = "mejaj.training.music.plan:SongPlan"
    unlabelled_plan = "mejaj.training.music.unlabelled:UnlabelledPlan"

    heard: Tensor
    """The start of the digest of each recording that it was trained on."""

    def __init__(
        self,
        *,
        checkpoint: str | None = None,
        latent: Literal[45, 90] | None = None,
        seconds: PositiveFloat | None = None,
        hop: PositiveFloat = 30.0,
        digest: str | None = None,
    ) -> None:
        super().__init__(_SAMPLE_RATE)
        saved, tensors = _read(checkpoint) if checkpoint else ({}, {})
        for key, given in {"latent": latent, "seconds": seconds}.items():
            if saved and given not in (None, saved[key]):
                raise FeaturizerError(f"{checkpoint} has {key}={saved[key]}, not {given}. Set featurizer.{key}=null.")
        size, length = latent or saved.get("latent") or 45, seconds or saved.get("seconds") or 20.0
        if size not in (45, 90):
            raise FeaturizerError(f"latent must be 45 or 90, not {size}.")
        self._options = {"latent": size, "seconds": length, "hop": hop, "digest": digest}
        self.columns = [f"z_{place}" for place in range(size)]
        self.grams = Segments(featurizer=MFCCGram(sample_rate=_SAMPLE_RATE, duration=length), seconds=length, hop=hop)
        self.network = GramAutoencoder(size).requires_grad_(False).eval()
        self.register_buffer("heard", torch.zeros(0, dtype=torch.int64))
        self.register_load_state_dict_pre_hook(take_saved_lengths)
        self.register_load_state_dict_post_hook(_name_weights)
        if checkpoint:
            try:
                self.load_state_dict(tensors)
            except RuntimeError:
                raise FeaturizerError(f"The weights of {checkpoint} do not fit its config. Copy it again.") from None
            checked_digest(self, digest, checkpoint)
            self.require_trained()

    @property
    def trained(self) -> bool:
        return len(self.heard) > 0

    def require_trained(self) -> None:
        """Raise unless its weights were learned."""
        if not self.trained:
            raise FeaturizerError(f"This VAE is not trained, so it needs checkpoint=. {_ADVICE}")

    def take(self, network: GramAutoencoder, digests: Iterable[str]) -> None:
        """Take the weights of a network that was trained on the recordings of some digests."""
        heard = torch.from_numpy(np.union1d(self.heard.cpu().numpy(), _marks(digests)))
        self.load_state_dict(network.state_dict(prefix="network.") | {"heard": heard})

    def has_heard(self, digests: Sequence[str]) -> np.ndarray:
        """Whether it was trained on each of some recordings."""
        return np.isin(_marks(digests), self.heard.cpu().numpy())

    def train(self, mode: bool = True) -> Self:
        return super().train(False)

    def codes(self, grams: Tensor) -> Tensor:
        """From the output of `grams`, `[..., 120 * 510, segments]`, to `[..., latent, segments]`."""
        self.require_trained()
        means = self.network.encode(grams.mT.reshape(-1, ROWS, FRAMES))[0]
        return means.reshape(*grams.shape[:-2], -1, self.size).mT.to(grams.dtype).contiguous()

    def compute(self, waveforms: Tensor, lengths: Tensor) -> tuple[Tensor, Tensor]:
        grams, frames = self.grams.compute(waveforms, lengths)
        return zero_padding(self.codes(grams), frames), frames


def _name_weights(encoder: VAEEncoder, _: object) -> None:
    """Equal options mean an equal featurizer wherever featurizers are shared, so the options name the weights."""
    encoder._options["digest"] = digest_of(encoder.state_dict())
