"""The twelve statistics that the INTERSPEECH 2009 Emotion Challenge takes of each contour."""

import math

import torch
from torch import Tensor

from mejaj.featurizers.ops.masking import valid, zero_padding

FUNCTIONALS = (
    *("max", "min", "range", "max_position", "min_position", "mean"),
    *("slope", "offset", "regression_error", "std", "skewness", "kurtosis"),
)
_LEAST_VARIANCE = 1e-24


def functionals(contours: Tensor, frames: Tensor) -> Tensor:
    """`FUNCTIONALS` of zero-padded `contours[B, C, T]` over each clip's own frames, as `[B, C, 12]`.

    Time is counted in frames. The regression error is a mean square, the moments are a population's, and 3 is not
    subtracted from the kurtosis. A constant contour has zero skewness and kurtosis.
    """
    inside = valid(frames, contours.shape[-1])[:, None]
    largest, largest_at = torch.where(inside, contours, -math.inf).max(-1)
    smallest, smallest_at = torch.where(inside, contours, math.inf).min(-1)
    # In float64 the mean of a constant is exact, and the regression error survives its subtraction.
    values, count = contours.double(), frames.double()[:, None]
    mean = values.sum(-1) / count
    centred = zero_padding(values - mean[..., None], frames, in_place=True)
    squares = centred.square()
    variance = squares.sum(-1) / count
    varies = variance > _LEAST_VARIANCE
    std = torch.where(varies, variance, 1).sqrt()
    skewness = (squares * centred).sum(-1) / count / std**3 * varies
    kurtosis = squares.square().sum(-1) / count / std**4 * varies
    covariance = centred @ torch.arange(values.shape[-1], dtype=values.dtype, device=values.device) / count
    slope = covariance / ((count.square() - 1) / 12).clamp(min=0.25)
    offset = mean - slope * (count - 1) / 2
    error = (variance - slope * covariance).clamp(min=0)
    extremes = [largest, smallest, largest - smallest, largest_at, smallest_at]
    statistics = [*extremes, mean, slope, offset, error, std * varies, skewness, kurtosis]
    return torch.stack([statistic.to(contours.dtype) for statistic in statistics], dim=-1)
