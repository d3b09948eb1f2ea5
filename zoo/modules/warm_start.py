"""Starting a model from one that was trained on other data, whose labels may differ."""

from collections.abc import Iterable

import torch
from torch import Tensor

from mejaj.core.errors import RecipeError
from mejaj.datamodules.batches import Batch
from mejaj.zoo.model import Model
from mejaj.zoo.modules.base import labelled
from mejaj.zoo.modules.supervised import Supervised
from mejaj.zoo.networks.linear import LinearHead


def _shared(model: Model, source: Model) -> tuple[list[int], list[int]]:
    """The places of the labels that both have: among the model's outputs, and among the source's."""
    known = source.task.positions()
    shared = {place: known[label] for label, place in model.task.positions().items() if label in known}
    return list(shared), list(shared.values())


def _network_tensors(model: Model, source: Model) -> dict[str, Tensor]:
    """The source's tensors. Along an axis that runs over the labels, a new label keeps its fresh values."""
    with torch.device("meta"):
        wider = model.network.spec().build(model.featurizer.size, len(model.labels) + 1).state_dict()
    tensors, learned = model.network.state_dict(), source.network.state_dict()
    ours, theirs = _shared(model, source)
    for name, tensor in tensors.items():
        axis = next((axis for axis, size in enumerate(tensor.shape) if size != wider[name].shape[axis]), None)
        if axis is None and name in learned and learned[name].shape == tensor.shape:
            tensor.copy_(learned[name])
        elif axis is not None and name in learned:
            tensor.movedim(axis, 0)[ours] = learned[name].movedim(axis, 0)[theirs].to(tensor)
        else:
            raise RecipeError(f"The network must keep its sizes to keep what it learned, but {name} differs.")
    return tensors


def _prior(model: Model, source: Model, head: LinearHead) -> Tensor | None:
    """A linear head's weights for the shared labels, on unscaled features. Classes count only by their differences."""
    ours, theirs = _shared(model, source)
    weights = (head.weight[theirs] / source.scaler.scale).T.cpu()
    prior = torch.zeros(len(weights), len(model.labels))
    prior[:, ours] = weights - weights.mean(1, keepdim=True) if source.task.kind == "classes" else weights
    return prior if prior.any() else None


@torch.no_grad()
def warm_start(module: Supervised, source: Model, batches: Iterable[Batch]) -> None:
    """Give an untrained module what the network of `source` has learned, ready to be trained on `batches`.

    A linear head is solved again on the new data's own scale, leaning on the source's weights. Any other network takes
    the source's weights, and with them its feature scaler.
    """
    model = module.model
    if module.ridge_head() and isinstance(source.network, LinearHead):
        module.prior = _prior(model, source, source.network)
        return
    model.network.load_state_dict(_network_tensors(model, source))
    model.scaler.load_state_dict(source.scaler.state_dict())
    if model.task.kind == "regression":
        model.target_scaler.fit(labelled(batch) for batch in module.on_device(batches))
    model.started.fill_(True)
