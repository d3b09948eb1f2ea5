"""A featurizer, a scaler and a network, with the task that gives their outputs a meaning."""

from typing import Any

import torch
from torch import Tensor, nn

from mejaj.core.components.specs import FeaturizerSpec, NetworkSpec
from mejaj.core.listening import MUSIC, Listening
from mejaj.core.recipes import checked
from mejaj.core.schema import ModelConfig
from mejaj.core.task import Task
from mejaj.datamodules.batches import Batch
from mejaj.datamodules.features.inputs import feature_key, input_key
from mejaj.datamodules.heard.record import UNRECORDED, Heard, heard_by, public
from mejaj.featurizers.base import any_music
from mejaj.featurizers.ops.masking import zero_padding
from mejaj.featurizers.ops.tracing import one_frame
from mejaj.featurizers.pretrained.text import Featurizer
from mejaj.zoo.networks.base import Network
from mejaj.zoo.networks.standardize import Standardize
from mejaj.zoo.networks.unregistered import Unregistered
from mejaj.zoo.predictor import Predictor


class Model(Predictor):
    """One model from waveforms or tokens to scores.

    Args:
        task: What it predicts.
        featurizer: Its front end, frozen or trainable.
        network: A registered name, a mapping of `name` and options, or a module of the right sizes. One that is no
            registered `Network` trains and predicts, but cannot be saved.
        listening: What it scores of a recording. Training sets this to the way in which the training clips were heard.
    """

    started: Tensor
    """Whether the scalers have been fitted. Further training keeps them."""

    def __init__(
        self,
        task: Task,
        featurizer: Featurizer,
        network: str | dict[str, Any] | NetworkSpec | nn.Module = "linear",
        listening: Listening | None = None,
    ) -> None:
        super().__init__()
        if not isinstance(network, nn.Module):
            network = checked(NetworkSpec, network).build(featurizer.size, len(task.labels))
        if not isinstance(network, Network):
            network = Unregistered(network)
        network.bind(task)
        self.task = task
        self.listening = listening or (MUSIC if any_music([featurizer]) else Listening())
        self.featurizer = featurizer
        self.scaler = Standardize(featurizer.size)
        self.network = network
        self.target_scaler = Standardize(len(task.labels))
        self.register_buffer("started", torch.tensor(False))
        self._heard = heard_by(featurizer)
        self._frozen_key: str | None = None
        self.register_load_state_dict_post_hook(_forget_key)

    def featurizers(self) -> list[Featurizer]:
        return [self.featurizer]

    @property
    def heard(self) -> Heard:
        # Weights that came without a record, as through `load_state_dict`, were learned from something.
        return self._heard or (UNRECORDED if not self.started.is_meta and self.started else ())

    @heard.setter
    def heard(self, heard: Heard) -> None:
        self._heard = heard

    def config(self) -> ModelConfig:
        settings = {name: getattr(self, name) for name in ModelConfig.model_fields}
        return checked(ModelConfig, settings | {"heard": public(self.heard)})

    def features(self, batch: Batch) -> tuple[Tensor, Tensor]:
        """The featurizer's output. It is left in the batch, so that models that share it compute it once."""
        if self.featurizer.trainable:
            key, self._frozen_key = feature_key(self.featurizer), None
        else:
            key = self._frozen_key = self._frozen_key or feature_key(self.featurizer)
        if key not in batch.inputs:
            batch.inputs[key] = self.featurizer(*batch.inputs[input_key(self.featurizer)])
        return batch.inputs[key]

    def scaled(self, batch: Batch) -> tuple[Tensor, Tensor]:
        """The network's input."""
        features, frames = self.features(batch)
        scaled = self.scaler(features.mT).mT
        return scaled if one_frame(scaled) else zero_padding(scaled, frames), frames

    def forward(self, batch: Batch) -> Tensor:
        """Logits, or standardised targets."""
        return self.network(*self.scaled(batch))

    def activate(self, outputs: Tensor) -> Tensor:
        """From the network's outputs to scores."""
        if self.task.kind == "regression":
            return self.target_scaler.invert(outputs.float())
        return outputs.float().softmax(-1) if self.task.kind == "classes" else outputs.float().sigmoid()

    def scores(self, batch: Batch) -> Tensor:
        return self.activate(self(batch))

    def embeddings(self, batch: Batch) -> Tensor:
        return self.network.embedding(*self.scaled(batch)).float()

    def item_scores(self, batch: Batch) -> dict[str, dict[str, Tensor]]:
        return self.network.item_scores(*self.scaled(batch))


def _forget_key(model: Model, _: object) -> None:
    model._frozen_key = None


class FeaturizerCache:
    """Builds featurizers, and hands out the same one for equal specs if it has no weights of its own to learn."""

    def __init__(self) -> None:
        self._shared: dict[str, Featurizer] = {}

    def build(self, spec: FeaturizerSpec) -> Featurizer:
        text = spec.model_dump_json()
        featurizer = self._shared[text] if text in self._shared else spec.build()
        if not featurizer.trainable:
            self._shared[text] = featurizer
        return featurizer
