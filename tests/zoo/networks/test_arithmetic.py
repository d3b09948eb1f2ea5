"""Types of number that a GPU brings: float16 under autocast, and no float64 on Apple's MPS."""

import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from mejaj.zoo import LinearHead
from mejaj.zoo.networks.classical import NaiveBayesNetwork
from mejaj.zoo.networks.standardize import Standardize


def test_a_wide_linear_head_gives_float32s_outputs_and_gradients_under_float16_autocast():
    torch.manual_seed(0)
    head, features, results = LinearHead(36_864, 4), torch.randn(3, 36_864, 1), []
    head.assign(torch.randn(36_864, 4) / 40, torch.zeros(4))
    for enabled in (False, True):
        with torch.autocast("cpu", torch.float16, enabled=enabled):
            outputs = head(features, torch.ones(3, dtype=torch.long))
        results.append([outputs, *torch.autograd.grad(outputs.square().mean(), head.weight)])
    assert results[0][0].abs().max() > 2
    torch.testing.assert_close(*results, rtol=0, atol=0)


class LikeMPS(TorchDispatchMode):
    """Makes the meta device stand in for MPS: it refuses float64, and a tensor can be copied from it."""

    def __torch_dispatch__(self, function, types, arguments=(), options=None):
        if function is torch.ops.aten._to_copy.default and arguments[0].is_meta and str(options.get("device")) == "cpu":
            return torch.ones(arguments[0].shape, dtype=options.get("dtype", arguments[0].dtype))
        result = function(*arguments, **options or {})
        tensors = [part for part in tree_leaves([result, arguments]) if isinstance(part, torch.Tensor)]
        if any(part.dtype == torch.float64 for part in tensors) and any(part.is_meta for part in tensors):
            raise TypeError(f"MPS has no float64, in {function}")
        return result


@pytest.fixture
def mps(monkeypatch):
    monkeypatch.setattr(torch.Tensor, "is_mps", property(lambda tensor: tensor.is_meta), raising=False)
    with LikeMPS():
        with pytest.raises(TypeError, match="no float64"):
            torch.zeros(1, device="meta").double()
        yield "meta"


def test_a_scaler_is_fitted_on_mps(mps):
    scaler = Standardize(3).to(mps)
    scaler.fit([torch.ones(5, 3, device=mps)])
    assert scaler(torch.ones(2, 3, device=mps)).is_mps


def test_a_classical_network_scores_on_mps(mps):
    network = NaiveBayesNetwork(3, 2).to(mps)
    assert network(torch.ones(2, 3, 4, device=mps), torch.ones(2, dtype=torch.long, device=mps)).is_mps
