import pytest
import torch

from mejaj.featurizers.ops.selection import extremes


@pytest.mark.parametrize("requires_grad", [False, True])
@pytest.mark.parametrize(("width", "count"), [(3, 3), (26, 1), (129, 15), (431, 9), (1000, 15), (740, 40)])
def test_extremes_are_the_ends_of_the_sorted_span(width, count, requires_grad):
    values = torch.randint(200, (2, 3, width + 5), generator=torch.manual_seed(0)).float()
    ordered = values[..., 5:].sort().values
    ours = extremes(values.requires_grad_(requires_grad), [(slice(5, None), count)])
    assert torch.equal(ours[..., :count].sort().values, ordered[..., :count])
    assert torch.equal(ours[..., count:].sort().values, ordered[..., -count:])
