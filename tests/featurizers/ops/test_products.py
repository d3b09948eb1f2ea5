import pytest
import torch

from mejaj.featurizers.ops.products import linear


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_linear_is_torchs_product_for_slices_and_any_type(dtype):
    values, weight = torch.randn(2, 40, 33, dtype=dtype, generator=torch.Generator().manual_seed(0))
    torch.testing.assert_close(linear(values[3:], weight[:7]), values[3:] @ weight[:7].T)
    torch.testing.assert_close(linear(values.T, weight.T), values.T @ weight)
    torch.testing.assert_close(
        linear(values, weight, weight[:, 0], relu=True), (values @ weight.T + weight[:, 0]).relu()
    )
