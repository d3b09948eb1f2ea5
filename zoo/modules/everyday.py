"""What a linear head learns from unlabelled everyday speech: which variation to ignore, and how often to say neutral.

Labelling such speech neutral would teach that an unknown microphone means neutral. So it is first moved most of the way
to the labelled neutral clips. What is left of it is how speakers, languages and rooms vary around them.
"""

import itertools
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import torch
from torch import Tensor

from mejaj.datamodules.batches import Batch
from mejaj.datamodules.distributed import Ranks
from mejaj.datamodules.loaders import Loader
from mejaj.zoo.model import Model
from mejaj.zoo.networks.linear import LinearHead
from mejaj.zoo.ridge import Blocks, Rows

# Both were chosen by leaving out one of BanglaSER, CREMA-D and EMO-DB at a time.
_SHIFT = 0.85
_WEIGHT = 0.5
"""Of all the everyday speech, against all the labelled clips."""


def _mean(weighted: Iterable[tuple[Tensor, Tensor]], width: int, ranks: Ranks) -> tuple[Tensor, float]:
    """Of blocks of features `[N, width]` with their weights `[N]`, on the host; and the number of rows."""
    total = torch.zeros(width + 2, dtype=torch.float64, device="cpu")
    for features, weights in weighted:
        total += torch.cat([weights @ features, weights.sum()[None], weights.new_tensor([len(weights)])]).cpu()
    total = ranks.total(total)
    return (total[:-2] / total[-2]).float(), float(total[-1])


@dataclass(frozen=True)
class Everyday:
    """Speech of which about `share` has the class at the place `label`. The head never learns from `held_out`."""

    training: Loader
    held_out: Loader
    label: int
    share: float

    def joined(self, labelled: Blocks, model: Model, ranks: Ranks) -> Blocks:
        """The rows of a ridge regression, with everyday rows between them."""
        head, device, width = model.network, model.device, model.featurizer.size
        assert isinstance(head, LinearHead)

        def features(own: Ranks) -> Iterator[tuple[Tensor, Batch]]:
            batches = (batch.to(device) for batch in self.training.whole(own))
            return ((head.pool(*model.scaled(batch)), batch) for batch in batches)

        usual, count = _mean(((rows.features, rows.targets[:, self.label]) for rows in labelled(ranks)), width, ranks)
        mean, own_count = _mean(
            ((pooled, torch.ones_like(pooled[:, 0])) for pooled, _ in features(ranks)), width, ranks
        )
        shift, target = (_SHIFT * (usual - mean)).to(device), torch.eye(len(model.labels), device=device)[self.label]
        weight = target.new_tensor(_WEIGHT * count / own_count)

        def everyday(own: Ranks) -> Iterator[Rows]:
            for pooled, batch in features(own):
                assert batch.units is not None
                yield Rows(pooled + shift, target.expand(len(batch), -1), weight.expand(len(batch)), -1 - batch.units)

        return lambda own: filter(
            None, itertools.chain.from_iterable(itertools.zip_longest(labelled(own), everyday(own)))
        )

    @torch.no_grad()
    def calibrate(self, model: Model) -> None:
        """Move the class's bias until it wins in `share` of the held-out stretches."""
        assert isinstance(model.network, LinearHead)
        logits = torch.cat([model(batch.to(model.device)) for batch in self.held_out.whole()])
        leads = logits - logits[:, [self.label]]
        leads[:, self.label] = -torch.inf
        model.network.bias[self.label] += leads.amax(1).quantile(self.share)
