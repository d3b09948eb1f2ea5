"""Linear prediction, for whole clips or for frames."""

from typing import Any, Literal

import numpy as np
import torch
from pydantic import PositiveFloat, PositiveInt
from torch import Tensor
from torch.nn.functional import pad

from mejaj.featurizers.base import AudioFeaturizer
from mejaj.featurizers.ops.framing import Framing
from mejaj.featurizers.options import require_between, require_choice, require_positive

_LARGEST_REFLECTION = 1 - 1e-12
_NUMPY_BATCH = 64


def _autocorrelation(rows: Tensor) -> Tensor:
    """Lags 0 to p of signals cut into `rows[B, count, p]`, of which the last is zero.

    For so few lags, two matrix products beat an FFT.
    """
    order = rows.shape[2]
    own, following = rows[:, :-1], rows[:, 1:]
    columns = own.mT
    products = torch.cat([columns.bmm(own), columns.bmm(following)], dim=2)
    # Each lag is the sum of one diagonal.
    return products.flatten(1).unfold(1, order + 1, 2 * order + 1).sum(1)


def _lattice_weights(order: int, burg: bool) -> Tensor:
    """What each error of the stand-in signal counts for at each stage, `[order, errors]`; see `LPC.solve`."""
    lags = 2 * order + 1
    stage = torch.arange(1, order + 1)[:, None]
    # After `stage` steps, error i is the filter's output at sample i + stage.
    sample = torch.arange(2 * lags + 3 * order * burg) + stage

    def within(first: int, count: Tensor) -> Tensor:
        return ((first <= sample) & (sample < first + count)).double()

    whole = (within(order, stage + 1) - within(lags + order, stage + 1)) / 4
    return whole - within(2 * lags + order, order + stage) if burg else whole


def _lattice(signals: Tensor, weights: Tensor, factors: Tensor) -> tuple[Tensor, Tensor]:
    """Burg's lattice on `signals[B, n]`: the last forward errors and the reflection coefficients `[B, stages]`.

    Each stage weighs its errors by a row of `weights`, and scales their correlation by a column of `factors`.
    """
    batch = signals.shape[0]
    # The stages are hundreds of tiny steps, and a NumPy call costs a quarter of a torch one.
    in_numpy = signals.is_cpu and not signals.requires_grad and batch <= _NUMPY_BATCH
    arrays: list[Any] = [signals.T.contiguous(), weights, factors.T]
    signal, rows, scales = [array.numpy() for array in arrays] if in_numpy else arrays
    weighted_sum: Any = np.ndarray.dot if in_numpy else torch.matmul
    if batch == 1:
        signal, scales = signal[:, 0], scales[:, 0]
    forward = backward = signal
    reflections = []
    for stage, (row, scale) in enumerate(zip(rows, scales, strict=True), start=1):
        forward, backward, row = forward[1:], backward[:-1], row[:-stage]
        both, cross = forward + backward, weighted_sum(row, forward * backward)
        reflection = scale * cross / (weighted_sum(row, both * both) - 2 * cross)
        forward, backward = forward + backward * reflection, backward + forward * reflection
        reflections.append(reflection)
    stacked = torch.from_numpy(np.array(reflections)) if in_numpy else torch.stack(reflections)
    return torch.as_tensor(forward).view(-1, batch).T, stacked.view(-1, batch).T


class LPC(AudioFeaturizer):
    """Linear prediction coefficients of each clip or frame, by Burg's method as in `librosa.lpc`.

    The filter `A(z) = 1 + a_1 z^-1 + ... + a_p z^-p` minimises the prediction error (Makhoul, 1975), and `1 / A(z)` is
    stable. The output is `[B, order + 1, frames]` for coefficients, of which the first is 1, and `[B, order, frames]`
    otherwise. Silence gives `A(z) = 1`. The work is done in float64.

    Args:
        sample_rate: In Hz.
        order: p, the number of past samples that predict the next.
        method: `"burg"` minimises the forward and backward errors inside the signal. `"autocorrelation"` takes the
            signal to be zero outside, and solves the Yule-Walker equations.
        output: `"coefficients"`, `"reflection"` coefficients (k_m is a_m of the filter of order m), or
            `"log_area_ratios"`, `ln((1 - k) / (1 + k))`.
        hop_length: Samples between frames, which are centred like those of `MFCC`; by default the clip is one frame.
        frame_length: With `hop_length`, a frame's length in samples.
        window: With `hop_length`, a periodic `"hann"` window or a `"rectangular"` one.
        regularization: The power of the white noise assumed under the signal, as a share of the signal's. It bounds
            the coefficients of pure tones and of band-limited audio.
    """

    edges: Tensor
    from_end: Tensor
    impulses: Tensor
    mirror: Tensor
    stages: Tensor
    weights: Tensor
    window: Tensor

    def __init__(
        self,
        *,
        sample_rate: PositiveInt,
        order: PositiveInt = 40,
        method: Literal["burg", "autocorrelation"] = "burg",
        output: Literal["coefficients", "reflection", "log_area_ratios"] = "coefficients",
        hop_length: PositiveInt | None = None,
        frame_length: PositiveInt = 512,
        window: Literal["hann", "rectangular"] = "hann",
        regularization: PositiveFloat = 1e-10,
    ) -> None:
        super().__init__(sample_rate)
        require_positive(order=order, hop_length=hop_length, frame_length=frame_length)
        require_choice("method", method, "burg", "autocorrelation")
        require_choice("output", output, "coefficients", "reflection", "log_area_ratios")
        require_choice("window", window, "hann", "rectangular")
        require_between("regularization", regularization, 1e-12, 1)
        self.order, self.method, self.output, self.regularization = order, method, output, regularization
        self.framing = None
        if hop_length is not None:
            require_between("order", order, 1, frame_length - 1, "Lower it, or raise frame_length.")
            half = (frame_length + 1) // 2
            self.framing = Framing(2 * half, hop_length, margin=half)
        prefix = {"coefficients": "lpc", "reflection": "reflection", "log_area_ratios": "log_area_ratio"}[output]
        self.columns = [f"{prefix}_{index}" for index in range(output != "coefficients", order + 1)]
        taper = torch.hann_window(frame_length) if window == "hann" else torch.ones(frame_length)
        mirror, before = torch.arange(-order, order + 1).abs(), torch.arange(-order, 0)
        impulse = (mirror == 0).double()
        constants = {
            "window": taper,
            "mirror": mirror.repeat(2),
            "impulses": torch.cat([impulse, -impulse]),
            "edges": torch.cat([before, before, before + order]),
            "from_end": (torch.arange(3 * order) < order).long(),
            "stages": torch.arange(1, order + 1),
            "weights": _lattice_weights(order, method == "burg"),
        }
        for name, constant in constants.items():
            self.register_buffer(name, constant, persistent=False)

    def solve(self, signals: Tensor, lengths: Tensor) -> tuple[Tensor, Tensor]:
        """The float64 a_1 to a_p and k_1 to k_p of zero-padded `signals[B, T]`, each `[B, order]`.

        Burg's lattice needs only sums of products of filtered signals, so it runs here on a stand-in of `7 * order`
        samples with signed weights. For filters a and b, the sum over all time is `a' R b`, with R the autocorrelation
        r as a matrix. Filtering `r + impulse` and `r - impulse` gives that sum as a quarter of the difference of their
        products. The errors that reach past either end of the signal are then taken off, which is all that separates
        Burg's method from the autocorrelation method.
        """
        order = self.order
        batch, samples = signals.shape
        padded = pad(signals, (0, 2 * order - samples % order)).double()
        lags = _autocorrelation(padded.view(batch, -1, order))
        energy = lags[:, :1] + 1e-60
        # Lag 0 is set, not divided out, so that silence counts as white noise.
        lags = pad(lags[:, 1:] / energy, (1, 0), value=1 + self.regularization)
        stand_in = lags.index_select(1, self.mirror) + self.impulses
        if self.method == "burg":
            ends = lengths[:, None]
            # The last samples, zeros and the first samples. Places before the start wrap round to the padding.
            edges = padded.gather(1, self.edges.addcmul(self.from_end, ends).remainder_(padded.shape[1]))
            stand_in = torch.cat([stand_in, edges * energy.rsqrt()], dim=1)
            # A clip of n samples has no errors left after n - 1 stages.
            factors = (self.stages < ends) * -2.0
        else:
            factors = lags.new_full((batch, order), -2)
        errors, reflections = _lattice(stand_in, self.weights.double(), factors.double())
        # The two filtered copies of r differ by twice the filter's impulse response.
        return (errors[:, 1 : order + 1] - errors[:, 2 * order + 2 : 3 * order + 2]) / 2, reflections

    def _features(self, signals: Tensor, lengths: Tensor) -> Tensor:
        coefficients, reflections = self.solve(signals, lengths)
        # A pure tone puts poles on the unit circle, so they are drawn in by more than rounding can push them out.
        rounding = torch.finfo(signals.dtype).eps
        if self.output == "coefficients":
            features = pad(coefficients * torch.pow(1 - 32 * rounding, self.stages.double()), (1, 0), value=1.0)
        elif self.output == "reflection":
            features = reflections.clamp(rounding - 1, 1 - rounding)
        else:
            features = -2 * reflections.clamp(-_LARGEST_REFLECTION, _LARGEST_REFLECTION).atanh()
        return features.to(signals.dtype)

    def compute(self, waveforms: Tensor, lengths: Tensor) -> tuple[Tensor, Tensor]:
        framing, size = self.framing, len(self.window)
        if framing is None:
            return self._features(waveforms, lengths)[..., None], torch.ones_like(lengths)

        def of_frames(signal: Tensor) -> Tensor:
            frames = framing.cut(signal)[..., -size:] * self.window
            rows = frames.flatten(0, 1)
            return self._features(rows, lengths.new_full((len(rows),), size)).unflatten(0, frames.shape[:2]).mT

        return framing.map(of_frames, waveforms, lengths)
