import pytest
import torch
from sklearn.kernel_ridge import KernelRidge

from mejaj.zoo import ridge
from mejaj.zoo.networks.standardize import Standardize


def problem(seed, count=90, width=200):
    generator = torch.Generator().manual_seed(seed)
    features = torch.randn(count, width, generator=generator)
    targets = features[:, :2] + features[:, 2:4] + 0.1 * torch.randn(count, 2, generator=generator)
    units = torch.cat([torch.randint(6, (count - 3,), generator=generator), torch.arange(6, 9)])
    return ridge.Rows(features, targets, 0.5 + torch.rand(count, generator=generator), units)


def reference(rows, train, test, penalty):
    kernel = (rows.features @ rows.features.T / rows.features.shape[1] + 1).double().numpy()
    model = KernelRidge(alpha=penalty, kernel="precomputed")
    model.fit(kernel[train][:, train], rows.targets[train].numpy(), rows.weights[train].numpy())
    return torch.from_numpy(model.predict(kernel[test][:, train])).float()


@pytest.mark.parametrize("seed", range(3))
def test_held_out_outputs_equal_refitting_without_the_unit(seed):
    rows = problem(seed, count=300)
    outputs = ridge.held_out(ridge._factor(ridge.kernel_of(rows.features), rows, 0.3), rows)
    for unit in rows.units.unique():
        own = (rows.units == unit).numpy()
        torch.testing.assert_close(outputs[own], reference(rows, ~own, own, 0.3), atol=1e-3, rtol=0)


@pytest.mark.parametrize(("sample", "width", "tolerance"), [(2048, 200, 1e-3), (100, 200, 0.03), (100, 10, 0.03)])
def test_more_clips_than_the_sample_still_give_the_exact_solution(monkeypatch, sample, width, tolerance):
    monkeypatch.setattr(ridge, "SAMPLE", sample)
    monkeypatch.setattr(ridge, "calibrate", lambda *_: (torch.eye(2), torch.zeros(2)))
    rows = problem(0, count=330, width=width)
    blocks = [ridge.Rows(*parts) for parts in zip(*(part.split(25) for part in vars(rows).values()), strict=True)]
    weight, bias = ridge.fit_ridge(lambda ranks: blocks, [1.0], None)
    expected = reference(rows, slice(None), slice(None), 1.0)
    assert (rows.features @ weight + bias - expected).norm() < tolerance * expected.norm()


def test_calibration_recovers_the_true_probabilities():
    torch.manual_seed(0)
    logits = 2 * torch.randn(3000, 3)
    labels = torch.multinomial(logits.softmax(1), 1)[:, 0]
    outputs = logits / 10 + torch.tensor([0.3, 0, 0])
    matrix, bias = ridge.calibrate(outputs, lambda given: torch.nn.functional.cross_entropy(given, labels))
    assert ((outputs @ matrix + bias).softmax(1) - logits.softmax(1)).abs().mean() < 0.02


def test_the_scaler_is_exact_far_from_zero_and_leaves_constants_alone():
    rows = torch.stack([1000 + torch.randn(500, generator=torch.Generator().manual_seed(0)), torch.ones(500)], 1)
    scaler = Standardize(2)
    scaler.fit(rows.split(64))
    assert scaler(rows).std(0, correction=0).tolist() == pytest.approx([1, 0], abs=1e-4)
