"""The LightningModule of the classifiers that scikit-learn fits."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import torch
from torch import Tensor

from mejaj.core.errors import ModelError, some
from mejaj.datamodules.batches import Batch
from mejaj.featurizers.ops.masking import valid
from mejaj.zoo.model import Model
from mejaj.zoo.modules.base import labelled
from mejaj.zoo.modules.supervised import Classifier, as_model
from mejaj.zoo.networks.classical import ClassicalNetwork, Examples

_MOST_EXAMPLES = 100_000


class FittedClassifier(Classifier):
    """Fits an SVM, k-NN, forest or naive Bayes once, when training starts; epochs change nothing.

    Each frame of the features, such as a segment of a song, is one example with its clip's label. See `Supervised`
    for the arguments.
    """

    def __init__(self, model: Model | dict[str, Any], **settings: Any) -> None:
        model = as_model(model)
        name = model.network.spec().name
        if model.task.kind != "classes":
            raise ModelError(f"The network {name} learns classes, and the task is {model.task.kind}. Use linear.")
        if model.featurizer.trainable:
            raise ModelError(f"The network {name} passes no gradient to a trainable featurizer. Use a frozen one.")
        super().__init__(model, **settings)

    def _examples(self, batches: Iterable[Batch]) -> Examples:
        parts, clips, total = [], 0, 0
        for batch in self.on_device(batches):
            features, frames = self.model.scaled(batch)
            own = torch.arange(len(batch)) + clips if batch.units is None else batch.units
            clips, total = clips + len(batch), total + int(frames.sum())
            if total > _MOST_EXAMPLES:
                raise ModelError(
                    f"Each frame is an example for {self.model.network.spec().name}, and there are more than "
                    f"{_MOST_EXAMPLES:,}. Wrap the featurizer in `pool`, or use the network linear."
                )
            repeated = (part.cpu().repeat_interleave(frames.cpu()) for part in (labelled(batch, majority=True), own))
            parts.append((features.mT[valid(frames, features.shape[-1])].cpu().double(), *repeated))
        values, classes, units = (torch.cat(part).numpy() for part in zip(*parts, strict=True))
        counts = np.bincount(classes, minlength=len(self.task.labels))
        if absent := [label for label, count in zip(self.task.labels, counts, strict=True) if not count]:
            raise ModelError(f"No training clip is labelled {some(absent)}. Add some, or lower validation.")
        return Examples(values, classes, units, counts.mean() / counts if self.balanced else np.ones(len(counts)))

    @torch.no_grad()
    def start(self, batches: Iterable[Batch]) -> None:
        super().start(batches)
        assert isinstance(self.model.network, ClassicalNetwork)
        self.model.network.fit(self._examples(batches))

    def training_step(self, batch: Batch, batch_index: int) -> Tensor:
        # A Trainer calls backward on the loss, though nothing here has a gradient.
        return super().training_step(batch, batch_index).requires_grad_()
