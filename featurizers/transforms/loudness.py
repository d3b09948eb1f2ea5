"""Integrated loudness after ITU-R BS.1770, for one channel."""

import math

import torch
from pydantic import PositiveInt
from torch import Tensor

from mejaj.featurizers.base import WaveformTransform
from mejaj.featurizers.ops.filtering import convolve
from mejaj.featurizers.ops.masking import valid, zero_padding
from mejaj.featurizers.ops.tracing import ceil_div
from mejaj.featurizers.options import require_below_nyquist, require_between

_OFFSET_DB = -0.691
_ABSOLUTE_GATE = 10 ** ((-70 - _OFFSET_DB) / 10)
_RELATIVE_GATE = 0.1
_STEPS_PER_SECOND = 10
_STEPS_PER_BLOCK = 4
_SHELF_HZ, _SHELF_DB, _HIGH_PASS_HZ = 1500, 4, 38


def _k_weighting(sample_rate: int) -> Tensor:
    """The K-weighting's complex gain at the bins of an FFT of at least a second, as `[bins, 2]`.

    These are the two biquads of pyloudnorm and torchaudio, written as the analogue filters of which they are the
    bilinear transforms. An FFT applies them, because a recursive filter runs one sample at a time on a GPU.
    """
    size = 2 ** math.ceil(math.log2(sample_rate))
    warped = 1j * torch.linspace(0, math.pi / 2, size // 2 + 1, dtype=torch.float64).tan()
    s = warped / math.tan(math.pi * _SHELF_HZ / sample_rate)
    gain = 10 ** (_SHELF_DB / 40)
    damping = math.sqrt(2 * gain) * s
    shelf = gain * (gain * s**2 + damping + 1) / (s**2 + damping + gain)
    s = warped / math.tan(math.pi * _HIGH_PASS_HZ / sample_rate)
    return torch.view_as_real(shelf * (s / (s + 1)) ** 2).float()


def _gated_mean(powers: Tensor, passed: Tensor) -> Tensor:
    return (powers * passed).sum(1, keepdim=True) / passed.sum(1, keepdim=True).clamp(min=1)


class Loudness(WaveformTransform):
    """Scales each clip to one integrated loudness in LUFS (ITU-R BS.1770), as pyloudnorm does.

    Loudness is the K-weighted power of the 400 ms blocks, 100 ms apart, that pass a gate at -70 LUFS and another 10 LU
    below the mean of those. A clip under 400 ms is one block. A clip with no block above -70 LUFS is left as it is.
    Peaks are not limited, so samples may pass 1.

    Args:
        sample_rate: In Hz.
        lufs: The loudness to reach.
    """

    needs_float64 = True

    response: Tensor

    def __init__(self, *, sample_rate: PositiveInt, lufs: float = -23.0) -> None:
        super().__init__(sample_rate)
        require_between("lufs", lufs, -70, 0)
        require_below_nyquist(sample_rate, **{"The K-weighting's shelf": _SHELF_HZ})
        self.lufs = lufs
        self.register_buffer("response", _k_weighting(sample_rate), persistent=False)

    def _power(self, waveforms: Tensor, lengths: Tensor) -> Tensor:
        """Each clip's gated mean square, `[B, 1]` in float64; zero where no block passes."""
        samples, rate = waveforms.shape[1], self.sample_rate
        response, whole = torch.view_as_complex(self.response.to(waveforms.dtype)), ceil_div(samples, rate) * rate
        seconds = zero_padding(convolve(waveforms, response, 0, whole), lengths, in_place=True).unfold(1, rate, rate)
        steps = seconds.tensor_split([step * rate // _STEPS_PER_SECOND for step in range(1, _STEPS_PER_SECOND)], dim=2)
        energies = torch.stack([torch.linalg.vector_norm(step, dim=2) for step in steps], dim=2).double().square()
        block = lengths.double().clamp(1, rate * _STEPS_PER_BLOCK / _STEPS_PER_SECOND)[:, None]
        powers = energies.flatten(1).unfold(1, _STEPS_PER_BLOCK, 1).sum(2) / block
        # As in pyloudnorm, a last block counts if it lacks less than half a step.
        blocks = (lengths.double() * _STEPS_PER_SECOND / rate - _STEPS_PER_BLOCK).round().clamp(min=0) + 1
        audible = valid(blocks, powers.shape[1]) & (powers > _ABSOLUTE_GATE)
        return _gated_mean(powers, audible & (powers > _RELATIVE_GATE * _gated_mean(powers, audible)))

    def measure(self, waveforms: Tensor, lengths: Tensor | None = None) -> Tensor:
        """Each clip's integrated loudness in LUFS, `[B]`; minus infinity where no block passes the gates."""
        waveforms, lengths = self._checked(waveforms, lengths)
        return (_OFFSET_DB + 10 * self._power(waveforms, lengths)[:, 0].log10()).to(waveforms.dtype)

    def gains(self, waveforms: Tensor, lengths: Tensor) -> tuple[Tensor, Tensor]:
        """The factors `[B, 1]` for checked input, and whether each clip has a block above -70 LUFS."""
        power, target = self._power(waveforms, lengths), 10 ** ((self.lufs - _OFFSET_DB) / 10)
        return (target / torch.where(power > 0, power, target)).sqrt().to(waveforms.dtype), power[:, 0] > 0

    def compute(self, waveforms: Tensor, lengths: Tensor) -> tuple[Tensor, Tensor]:
        return waveforms * self.gains(waveforms, lengths)[0], lengths
