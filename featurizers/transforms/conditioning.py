"""Transforms that remove what a recording's set-up adds: silence at the ends, and the volume."""

import torch
from pydantic import PositiveFloat, PositiveInt
from torch import Tensor

from mejaj.featurizers.base import WaveformTransform
from mejaj.featurizers.ops.filtering import excerpt
from mejaj.featurizers.ops.masking import masked_mean, masked_mean_std, zero_padding
from mejaj.featurizers.ops.tracing import ceil_div
from mejaj.featurizers.options import require_positive


class TrimSilence(WaveformTransform):
    """Cuts leading and trailing silence.

    Args:
        sample_rate: In Hz.
        top_db: A stretch of 30 ms is silent when its power is this far below that of the clip's loudest.
        margin: Seconds kept on each side of the sound.
    """

    def __init__(self, *, sample_rate: PositiveInt, top_db: PositiveFloat = 30.0, margin: PositiveFloat = 0.05) -> None:
        super().__init__(sample_rate)
        require_positive(top_db=top_db, margin=margin)
        self.top_db = top_db
        self.hop = max(sample_rate // 100, 1)
        self.margin = round(margin * sample_rate) + self.hop

    def bounds(self, waveforms: Tensor, lengths: Tensor) -> tuple[Tensor, Tensor]:
        """The first sample to keep in each clip, and how many."""
        centred = zero_padding(waveforms - masked_mean(waveforms, lengths), lengths).detach()
        padded = excerpt(centred, -self.hop, (ceil_div(centred.shape[1], self.hop) + 1) * self.hop)
        power = padded.square().unfold(1, self.hop, self.hop).sum(-1).unfold(1, 3, 1).sum(-1)
        loud = (power >= power.amax(1, keepdim=True) * 10 ** (-self.top_db / 10)).to(torch.uint8)
        start = (loud.argmax(1) * self.hop - self.margin).clamp(min=0)
        end = (loud.shape[1] - loud.flip(1).argmax(1)) * self.hop + self.margin
        return start, torch.minimum(end, lengths) - start

    def compute(self, waveforms: Tensor, lengths: Tensor) -> tuple[Tensor, Tensor]:
        start, lengths = self.bounds(waveforms, lengths)
        samples = waveforms.shape[1]
        places = start[:, None] + torch.arange(samples, device=start.device)
        return zero_padding(waveforms.gather(1, places.clamp_(max=samples - 1)), lengths), lengths


class NormalizeVolume(WaveformTransform):
    """Removes each clip's offset and scales it to one root-mean-square level, `rms`. Silence stays silent."""

    def __init__(self, *, sample_rate: PositiveInt, rms: PositiveFloat = 0.05) -> None:
        super().__init__(sample_rate)
        require_positive(rms=rms)
        self.rms = rms

    def compute(self, waveforms: Tensor, lengths: Tensor) -> tuple[Tensor, Tensor]:
        mean, deviation = masked_mean_std(waveforms, lengths)
        gain = torch.where(deviation > 1e-6, self.rms / deviation, 0)
        return zero_padding((waveforms - mean) * gain, lengths), lengths
