"""The one resampler. Its settings change predictions, so every path uses these."""

import math
from fractions import Fraction
from functools import lru_cache

import torch
import torchaudio
from torch import Tensor, nn

from mejaj.featurizers.ops.tracing import ceil_div, is_traced

_MOST_PHASES = 2000


@lru_cache(maxsize=32)
def _resampler(source: int, target: int, device: torch.device, dtype: torch.dtype) -> torchaudio.transforms.Resample:
    with torch.inference_mode(False):
        kaiser = torchaudio.transforms.Resample(
            source, target, "sinc_interp_kaiser", lowpass_filter_width=16, rolloff=0.95, beta=8.5
        )
        return kaiser.to(device, dtype)


def resample(waveforms: Tensor, source: int, target: int) -> Tensor:
    """Convert `waveforms[..., T]` from one sample rate to another, on their device.

    The kernel holds one filter for each phase of the reduced ratio, which takes gigabytes for a rate such as
    44,101 Hz. Such a ratio is replaced by the nearest simple one, which changes the speed by under 0.03%.
    """
    if source == target:
        return waveforms
    if max(source, target) // math.gcd(source, target) > _MOST_PHASES:
        low, high = sorted((source, target))
        ratio = Fraction(low, high).limit_denominator(_MOST_PHASES)
        source, target = (ratio.numerator, ratio.denominator)[:: 1 if source < target else -1]
    resampler = _resampler(source, target, waveforms.device, waveforms.dtype)
    if not is_traced():
        return resampler(waveforms)
    # torchaudio counts the result's samples in floating point, which a graph would keep as a constant.
    samples, step = waveforms.shape[-1], source // resampler.gcd
    padded = nn.functional.pad(waveforms, (resampler.width, resampler.width + step))
    phases = nn.functional.conv1d(padded.reshape(-1, 1, padded.shape[-1]), resampler.kernel, stride=step)
    return phases.mT.reshape(*waveforms.shape[:-1], -1)[..., : ceil_div(samples * target, source)]
