"""Learning a questionnaire's items, to be scored on its traits."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from mejaj.core.errors import DataError, ModelError, some
from mejaj.datamodules.batches import Batch
from mejaj.datamodules.distributed import ALONE, Ranks
from mejaj.datamodules.ratings.questionnaire import is_item_label, item_label
from mejaj.featurizers.ops.masking import masked_mean
from mejaj.zoo.model import Model
from mejaj.zoo.modules.base import labelled
from mejaj.zoo.modules.supervised import MultiLabelClassifier, as_model
from mejaj.zoo.networks.items import ItemNetwork, LinearItems
from mejaj.zoo.networks.linear import LinearHead


class ItemClassifier(MultiLabelClassifier):
    """Trains an `ItemNetwork` by each item's cross-entropy on each frame. See `Supervised` for the arguments.

    The items' labels are the data's `item_N_high` columns. The traits' own labels are not in the loss.
    """

    def __init__(self, model: Model | dict[str, Any], **settings: Any) -> None:
        model = as_model(model)
        if not isinstance(model.network, ItemNetwork):
            raise ModelError("ItemClassifier trains the networks item-detectors and item-linear. Choose one of them.")
        super().__init__(model, **settings)
        self.frequencies = torch.full((len(model.network.item_names),), 0.5)

    @property
    def network(self) -> Any:
        return self.model.network

    def item_targets(self, batch: Batch) -> Tensor:
        """`[B, items]`: 1 for High, 0 for Low, and NaN where no rater answered."""
        names = [item_label(item) for item in self.network.item_names]
        if differing := set(names) ^ {name for name in batch.columns if is_item_label(name)}:
            raise DataError(
                f"The model learns the items of {self.network.key.name}, but the data's columns differ from them in "
                f"{some(sorted(differing), 3)}. Train on a table that `mejaj ratings` made with that questionnaire, "
                "or name the table's own with network.questionnaire=NAME."
            )
        return torch.as_tensor(np.stack([batch.columns[name] for name in names], 1), device=self.device)

    def on_device(self, batches: Iterable[Batch], ranks: Ranks = ALONE) -> Iterator[Batch]:
        """With the items as targets. A closed form cannot skip a missing answer, so it is undecided there."""
        for batch in super().on_device(batches, ranks):
            yield replace(batch, targets=self.item_targets(batch).nan_to_num(0.5))

    def start(self, batches: Iterable[Batch]) -> None:
        if self.network.rule == "fitted" and not self.model.started:
            pairs = [(self.item_targets(batch), labelled(batch)) for batch in super().on_device(batches)]
            items, traits = map(torch.cat, zip(*pairs, strict=True))
            self.network.fit_rule(items.nan_to_num(0.5), traits)
        super().start(batches)

    def ridge_head(self) -> LinearHead | None:
        return self.network.head if isinstance(self.network, LinearItems) and self.network.head.penalties else None

    def loss_and_scores(self, batch: Batch, targets: Tensor) -> tuple[Tensor, Tensor]:
        answers = self.item_targets(batch)
        logits, frames = self.network.frame_logits(*self.model.scaled(batch))
        wanted = answers.nan_to_num()
        losses = nn.functional.binary_cross_entropy_with_logits(
            logits.float(), wanted[..., None].expand_as(logits), reduction="none"
        )
        weights = answers.isfinite().float()
        if self.balanced:
            weights *= self.label_weights(wanted)
        traits = self.network.trait_logits(self.network.clip_logits(logits.detach(), frames))
        # Summed over the items, so that each detector gets the gradient that it would get alone.
        return (masked_mean(losses, frames)[..., 0] * weights).mean(0).sum(), traits.sigmoid()
