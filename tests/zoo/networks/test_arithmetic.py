"""Types of number that a GPU brings: float16 under autocast, and no float64 on Apple's MPS."""

import torch

from mejaj.zoo import LinearHead
from mejaj.zoo.networks.classical import NaiveBayesNetwork
from mejaj.zoo.networks.standardize import Standardize
from mejaj.zoo.predictor import _rows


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


def test_a_scaler_is_fitted_on_mps(mps):
    scaler = Standardize(3).to(mps)
    scaler.fit([torch.ones(5, 3, device=mps)])
    assert scaler(torch.ones(2, 3, device=mps)).is_mps


def test_a_classical_network_scores_on_mps(mps):
    network = NaiveBayesNetwork(3, 2).to(mps)
    assert network(torch.ones(2, 3, 4, device=mps), torch.ones(2, dtype=torch.long, device=mps)).is_mps


def test_scores_are_read_from_mps(mps):
    assert _rows({"scores": {"a": torch.ones(2, device=mps)}}, 2) == [{"scores": {"a": 1.0}}] * 2
