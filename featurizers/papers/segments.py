"""Songs as segments of one length and one loudness."""

import torch
from pydantic import PositiveFloat
from torch import Tensor

from mejaj.core.errors import FeaturizerError
from mejaj.featurizers.base import AudioFeaturizer
from mejaj.featurizers.ops.framing import Framing
from mejaj.featurizers.ops.masking import valid, zero_padding
from mejaj.featurizers.ops.tracing import is_traced
from mejaj.featurizers.options import require_positive
from mejaj.featurizers.transforms.loudness import Loudness

# An excerpt that was cut to length and then encoded may come out a codec frame or two short.
_SLACK = 0.005


class Segments(AudioFeaturizer):
    """Cuts a song into segments of equal loudness, and gives one vector of another featurizer's values for each.

    Each segment is a frame of the output, `[B, values, segments]`, and is normalised on its own, so it has the same
    features in a song and alone. Segments below -70 LUFS and a last partial one are left out. The commands refuse a
    clip that is shorter than one segment; here it is filled up with silence.

    Args:
        featurizer: Its frames are joined, so `mir` with `frame: 4` gives 9 x 5 = 45 values for 20 s.
        seconds: A segment's length.
        hop: Seconds from the start of one segment to the start of the next.
        lufs: The loudness of every segment.
    """

    reads_music = True
    plan = "mejaj.training.music.plan:SongPlan"

    def __init__(
        self,
        *,
        featurizer: AudioFeaturizer,
        seconds: PositiveFloat = 20.0,
        hop: PositiveFloat = 30.0,
        lufs: float = -19.0,
    ) -> None:
        if not isinstance(featurizer, AudioFeaturizer):
            raise FeaturizerError("Only an audio featurizer can read segments. Choose one from `mejaj list`.")
        super().__init__(rate := featurizer.sample_rate)
        require_positive(seconds=seconds, hop=hop)
        if not 0.1 <= seconds <= 600 or hop < seconds / 100:
            raise FeaturizerError("seconds must be from 0.1 to 600, and hop at least a hundredth of that.")
        self.featurizer = featurizer
        self.loudness = Loudness(sample_rate=rate, lufs=lufs)
        self.seconds, self.hop, self.min_seconds = seconds, hop, seconds * (1 - _SLACK)
        self.framing = Framing(round(seconds * rate), round(hop * rate))
        self.slack = round(self.framing.size * _SLACK)
        with torch.no_grad():
            self.steps = featurizer(torch.zeros(1, self.framing.size))[0].shape[-1]
        suffixes = [f"_{step}" for step in range(self.steps)] if self.steps > 1 else [""]
        self.columns = [column + suffix for column in featurizer.columns for suffix in suffixes]

    def _describe(self, segments: Tensor) -> tuple[Tensor, Tensor]:
        """The values of `segments[B, count, samples]` as `[B, values, count]`, and whether each can be heard."""
        rows, shape = segments.flatten(0, 1), segments.shape[:2]
        lengths = torch.full(rows.shape[:1], self.framing.size, device=rows.device)
        gains, audible = self.loudness.gains(rows, lengths)
        values = self.featurizer.compute(rows * gains, lengths)[0].flatten(1)
        return values.unflatten(0, shape).mT, audible.unflatten(0, shape)

    def compute(self, waveforms: Tensor, lengths: Tensor) -> tuple[Tensor, Tensor]:
        width = self.framing.width(waveforms.shape[1] + self.slack)
        segments = self.framing.cut(self.framing.signal(waveforms, 0, width))
        # One segment of each song at a time bounds the memory.
        parts = [self._describe(part) for part in ([segments] if is_traced() else segments.split(1, dim=1))]
        values, audible = (torch.cat(part, dim=-1) for part in zip(*parts, strict=True))
        kept = audible & valid(self.framing.count(lengths + self.slack), width)
        order = (~kept).to(torch.uint8).argsort(dim=1, stable=True)
        frames = kept.sum(1).clamp(min=1)
        return zero_padding(values.gather(2, order[:, None].expand_as(values)), frames), frames
