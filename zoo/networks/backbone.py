"""Image networks from timm on spectrograms and scalograms."""

import json
import re
from pathlib import PurePath
from typing import Any

import torch
from pydantic import PositiveInt
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor, nn

from mejaj.core.components.specs import Spec
from mejaj.core.errors import RecipeError
from mejaj.featurizers.ops.masking import valid
from mejaj.featurizers.ops.tracing import at_least, on_host
from mejaj.featurizers.pretrained.checkpoints import Checkpoint
from mejaj.zoo.networks.base import Network

# Most backbones shrink an image 32 times, and batch normalisation needs two values even from one clip.
_NARROWEST, _WIDEST = 64, 2048


def _checked_architecture(name: str) -> str:
    import timm

    # timm reads a name such as `hf-hub:...` or `local-dir:...` as a place to fetch from.
    if not (re.fullmatch(r"\w+", name) and timm.is_model(name)):
        raise RecipeError(
            f"timm has no architecture named '{name}'. Give a checkpoint such as timm/resnet18.a1_in1k, "
            "or set network.architecture to one of timm.list_models()."
        )
    return name


def _windows(features: Tensor, starts: Tensor, frames: Tensor, width: int) -> Tensor:
    """`[B, windows, C, width]` from `starts[B, windows]`. A clip that ends inside a window begins again."""
    places = (starts[..., None] + torch.arange(width, device=starts.device)) % frames[:, None, None]
    cut = features.gather(2, places.flatten(1)[:, None].expand(-1, features.shape[1], -1))
    return cut.unflatten(2, (-1, width)).transpose(1, 2)


class TimmBackbone(Network):
    """A timm image network on windows of a spectrogram or scalogram, trained in full.

    It trains on one random window of each clip, and scores a clip by the mean over windows that overlap by at least
    half. A clip shorter than a window is repeated, so the backbone never sees padding.

    Args:
        checkpoint: A Hub id or folder in timm's format, with `model.safetensors`; `None` starts from random weights.
            It is read when training starts. A saved model holds all its weights and does not need it.
        architecture: A name from `timm.list_models()`; by default the checkpoint's own name, up to its first dot.
        window: The frames in a window.
    """

    holds_checkpoint = True
    output_layer = "output"

    started: Tensor
    """Whether the checkpoint has been read. Further training keeps what was learned."""

    def __init__(
        self,
        inputs: int,
        outputs: int,
        *,
        checkpoint: str | None = "timm/resnet18.a1_in1k",
        architecture: str | None = None,
        window: PositiveInt = 96,
    ) -> None:
        super().__init__()
        if not _NARROWEST <= window <= _WIDEST:
            raise RecipeError(f"window must be from {_NARROWEST} to {_WIDEST} frames, not {window}.")
        self.architecture = _checked_architecture(architecture or PurePath(checkpoint or "").name.partition(".")[0])
        self.checkpoint, self.shape = checkpoint, (inputs, window)
        try:
            self.backbone = self._create(num_classes=0).to(memory_format=torch.channels_last)
        except (AssertionError, RuntimeError, TypeError, ValueError) as error:
            raise self._misfit(error) from error
        self.output = nn.Linear(self.backbone.head_hidden_size, outputs)
        self.register_buffer("started", torch.tensor(False))

    def spec(self) -> Spec:
        return super().spec().model_copy(update={"architecture": self.architecture})

    def _create(self, **options: Any) -> Any:
        import timm

        usual = timm.get_pretrained_cfg(self.architecture)
        size: dict[str, Any] = {"img_size": self.shape} if usual and usual.fixed_input_size else {}
        return timm.create_model(self.architecture, in_chans=1, **size, **options)

    def _misfit(self, error: Exception) -> RecipeError:
        return RecipeError(
            f"{self.architecture} cannot take {self.shape[0]} features by {self.shape[1]} frames ({error}). "
            "Change the number of bands, network.window or the backbone."
        )

    def _pretrained(self, checkpoint: str) -> dict[str, Tensor]:
        """The backbone's tensors, which timm has adapted to one channel and to the window's size."""
        config, weights = map(Checkpoint(checkpoint).file, ("config.json", "model.safetensors"))
        try:
            classes, tensors = json.loads(config.read_bytes())["num_classes"], load_file(weights)
            if not tensors:  # timm would download its own.
                raise ValueError("it is empty")
            # timm checks that no tensor is missing only if the checkpoint's own classifier is kept.
            source = {"state_dict": tensors, "num_classes": classes, "label_offset": 0}
            found = self._create(pretrained=True, num_classes=classes, pretrained_cfg_overlay=source).state_dict()
            return {name: found[name] for name in self.backbone.state_dict()}
        except (KeyError, RuntimeError, SafetensorError, TypeError, ValueError) as error:
            raise RecipeError(
                f"'{checkpoint}' does not hold timm's {self.architecture} ({str(error).splitlines()[0]}). "
                "Check network.checkpoint and network.architecture."
            ) from error

    @torch.no_grad()
    def before_training(self) -> None:
        """Before the first training, try the backbone on a window and give it the checkpoint's weights."""
        if self.started:
            return
        try:
            self.backbone.eval()(self.output.weight.new_zeros(1, 1, *self.shape))
        except (AssertionError, RuntimeError) as error:
            raise self._misfit(error) from error
        self.backbone.train(self.training)
        if self.checkpoint is not None:
            self.backbone.load_state_dict(self._pretrained(self.checkpoint))
        self.started.fill_(True)

    def _embed(self, images: Tensor) -> Tensor:
        return self.backbone(images[:, None].to(memory_format=torch.channels_last))

    def forward(self, features: Tensor, frames: Tensor) -> Tensor:
        width = self.shape[1]
        spare, hop = (frames - width).clamp(min=0), width // 2
        if self.training:
            choices = torch.where(frames < width, frames, spare + 1)
            starts = (torch.rand(len(frames), device=frames.device) * choices).long()
            return self.output(self._embed(_windows(features, starts[:, None], frames, width)[:, 0]))
        counts, most = 1 + (spare + hop - 1) // hop, 1 + (at_least(features.shape[-1] - width, 0) + hop - 1) // hop
        starts = torch.arange(most, device=frames.device) * spare[:, None] // (counts[:, None] - 1).clamp(min=1)
        images, own = _windows(features, starts, frames, width).flatten(0, 1), valid(counts, most).flatten()
        # A CPU knows for free which windows a short clip lacks, and skips them; a GPU would have to be waited for.
        places = own.nonzero()[:, 0] if on_host(own) else torch.arange(own.shape[0], device=own.device)
        embedded = self._embed(images[places]).float() * own[places, None]
        sums = embedded.new_zeros(len(frames), embedded.shape[1]).index_add(0, places // most, embedded)
        return self.output(sums / counts[:, None])
