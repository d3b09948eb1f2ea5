"""The convolutional variational autoencoder of MFCC-grams, as a plain module."""

from collections.abc import Iterable

import torch
from torch import Tensor, nn
from torch.nn.functional import max_pool2d, pad

from mejaj.featurizers.ops.tracing import on_host

ROWS, FRAMES = 120, 510
BLOCK = 85
"""Frames in a block, the decoder's step in time: 45 values cannot say more about when things happen."""

_MAP_ROWS, _MAP_CHANNELS = 15, 4
_GRAMS_IN_CACHE = 4
# Codes start with little noise, so that the decoder learns to read them before the KL term can empty them.
_START_LOG_VARIANCE = -4.0


class _ConvolveAndPool(nn.Module):
    """A 3 x 3 convolution of one channel, and its maximum over each block of frames.

    Only the winning places have a gradient. Finding them first and convolving there again gives the same values
    and gradients as the two plain layers, without a backward pass over the whole image.
    """

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.convolution = nn.Conv2d(1, channels, 3)

    def _patches(self, padded: Tensor) -> Tensor:
        """The nine values under each winning place, `[B, channels, places, 9]`."""
        kernels = self.convolution.weight.detach().to(memory_format=torch.channels_last)
        winners = max_pool2d(nn.functional.conv2d(padded.detach(), kernels), (1, BLOCK), return_indices=True)[1]
        rows = torch.arange(ROWS, device=padded.device)
        # A row of the padded image is two places longer than a row of the maps.
        offsets = (rows[:3, None] * (FRAMES + 2) + rows[:3]).flatten() + 2 * rows[:, None, None]
        places = winners.contiguous()[..., None] + offsets
        return padded.flatten(1).gather(1, places.flatten(1)).view(*winners.shape[:2], -1, 9)

    def forward(self, grams: Tensor) -> Tensor:
        padded, weight, bias = pad(grams[:, None], (1, 1, 1, 1)), self.convolution.weight, self.convolution.bias
        assert bias is not None
        patches = torch.cat(list(map(self._patches, padded.split(_GRAMS_IN_CACHE) if on_host(padded) else [padded])))
        pooled = (patches @ weight.reshape(-1, 9, 1)).view(*patches.shape[:2], ROWS, -1) + bias[:, None, None]
        return pooled.contiguous(memory_format=torch.channels_last)


class GramAutoencoder(nn.Module):
    """Encodes `grams[B, 120, 510]` as `latent` values, through 3 x 3 convolutions, max-pooling and PReLU.

    The maps shrink to 15 x 3 for 45 values and to 15 x 6 for 90. The decoder upsamples them again, and gives each
    coefficient's mean and spread in each block of frames.
    """

    centre: Tensor
    deviation: Tensor

    def __init__(self, latent: int) -> None:
        super().__init__()
        last_pool, flat = (4, FRAMES // BLOCK * _MAP_ROWS // latent), _MAP_CHANNELS * latent
        self.register_buffer("centre", torch.zeros(ROWS, 1))
        self.register_buffer("deviation", torch.ones(ROWS, 1))
        self.encoder = nn.Sequential(
            *(_ConvolveAndPool(8), nn.BatchNorm2d(8), nn.PReLU(8)),
            *(nn.Conv2d(8, 16, 3, padding=1), nn.MaxPool2d((2, 1)), nn.BatchNorm2d(16), nn.PReLU(16)),
            *(nn.Conv2d(16, 16, 3, padding=1), nn.MaxPool2d(last_pool), nn.BatchNorm2d(16), nn.PReLU(16)),
            *(nn.Conv2d(16, _MAP_CHANNELS, 3, padding=1), nn.Flatten(), nn.Linear(flat, 2 * latent)),
        )
        self.decoder = nn.Sequential(
            *(nn.Linear(latent, flat), nn.Unflatten(1, (_MAP_CHANNELS, _MAP_ROWS, -1))),
            *(nn.Conv2d(_MAP_CHANNELS, 16, 3, padding=1), nn.PReLU(16), nn.Upsample(scale_factor=last_pool)),
            *(nn.Conv2d(16, 16, 3, padding=1), nn.PReLU(16), nn.Upsample(scale_factor=(2, 1))),
            last := nn.Conv2d(16, 2, 3, padding=1),
        )
        for parameter in last.parameters():
            parameter.data *= 0.1  # Training starts from about the mean gram.

    @torch.no_grad()
    def fit_scaler(self, batches: Iterable[Tensor]) -> None:
        """Measure each coefficient's mean and standard deviation."""
        sums = [
            (len(grams), grams.mean(2).cpu().double().sum(0), grams.square().mean(2).cpu().double().sum(0))
            for grams in batches
        ]
        count, total, squares = map(sum, zip(*sums, strict=True))
        self.centre[:, 0] = torch.as_tensor(total / count).float()
        self.deviation[:, 0] = torch.as_tensor(squares / count - (total / count) ** 2).clamp(min=1e-4).sqrt().float()

    def _scale(self) -> Tensor:
        """Halfway between one scale for all, which the loudest coefficients would rule, and one for each."""
        return (self.deviation * self.deviation.mean()).sqrt()

    def encode(self, grams: Tensor) -> tuple[Tensor, Tensor]:
        """The mean and the log-variance of each gram's code, `[B, latent]`."""
        scaled = (grams - self.centre).div_(self._scale()).to(self.centre.dtype)
        mean, log_variance = self.encoder(scaled).chunk(2, dim=1)
        return mean, log_variance + _START_LOG_VARIANCE

    def targets(self, grams: Tensor) -> Tensor:
        """What the decoder should give, `[B, 2, 120, blocks]`: scaled means, and the logarithms of scaled spreads."""
        blocks = grams.unflatten(2, (-1, BLOCK))
        mean = blocks.mean(-1)
        variance = (blocks - mean[..., None]).square_().mean(-1)
        return torch.stack([(mean - self.centre) / self._scale(), (variance / self.deviation**2 + 0.01).log() / 2], 1)

    def forward(self, grams: Tensor) -> Tensor:
        """The reconstructed grams."""
        means = self.decoder(self.encode(grams)[0])[:, 0]
        return (means * self._scale() + self.centre).repeat_interleave(BLOCK, dim=2)
