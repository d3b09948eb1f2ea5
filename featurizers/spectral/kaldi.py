"""Kaldi's mel filterbank, which many pretrained speech models take as their input."""

import torch
from torch import Tensor, nn

from mejaj.featurizers.ops.framing import Framing
from mejaj.featurizers.ops.spectrum import Filterbank, power_spectrum

_SIZE, _HOP, _FFT = 400, 160, 512
_NYQUIST, _LOWEST = 8000, 20
_EMPHASIS = 0.97


def _triangles(bands: int) -> Tensor:
    """`[bands, bins]`, of height 1 and with sides that are straight on the mel scale."""
    mels = (torch.linspace(0, _NYQUIST, _FFT // 2 + 1, dtype=torch.float64) / 700).log1p()
    edges = torch.linspace(torch.tensor(_LOWEST / 700, dtype=torch.float64).log1p(), mels[-1], bands + 2)
    return (1 - (mels - edges[1:-1, None]).abs() / (edges[-1] - edges[0]) * (bands + 1)).relu().float()


class KaldiBands(nn.Module):
    """Power in mel bands of 16 kHz audio, with Kaldi's defaults (Povey et al., 2011) and without dither.

    Frames of 25 ms lie wholly within the clip, 10 ms apart. Each loses its mean, is pre-emphasised and is tapered by
    Povey's window.
    """

    window: Tensor

    def __init__(self, bands: int) -> None:
        super().__init__()
        self.framing, self.filterbank = Framing(_SIZE, _HOP), Filterbank(_triangles(bands))
        window = torch.hann_window(_SIZE, periodic=False, dtype=torch.float64) ** 0.85
        self.register_buffer("window", window.float(), persistent=False)

    def _of_frames(self, frames: Tensor) -> Tensor:
        # The window starts at zero, so the first sample, which has none before it, drops out.
        offset = (1 - _EMPHASIS) * frames.mean(-1, keepdim=True)
        tapered = (torch.add(frames[..., 1:], frames[..., :-1], alpha=-_EMPHASIS) - offset) * self.window[1:]
        return self.filterbank(power_spectrum(nn.functional.pad(tapered, (1, _FFT - _SIZE))))

    def white(self) -> Tensor:
        """Each band's mean power for white noise of variance 1, which is the sum of that of each sample's impulse."""
        return self._of_frames(torch.eye(_SIZE)).sum(0)

    def forward(self, waveforms: Tensor, lengths: Tensor) -> tuple[Tensor, Tensor]:
        """`[B, bands, frames]`, and each clip's frames."""
        return self.framing.map(lambda signal: self._of_frames(self.framing.cut(signal)).mT, waveforms, lengths)
