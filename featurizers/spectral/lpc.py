"""Linear prediction, for whole clips or for frames."""

from typing import Any, Literal

import numpy as np
import torch
from pydantic import PositiveFloat, PositiveInt
from torch import Tensor
from torch.nn.functional import pad

from mejaj.featurizers.base import AudioFeaturizer
from mejaj.featurizers.ops.framing import Framing
from mejaj.featurizers.ops.tracing import on_host
from mejaj.featurizers.options import require_between, require_choice, require_positive

_LARGEST_REFLECTION = 1 - 1e-12
_NUMPY_BATCH = 64


def _autocorrelation(rows: Tensor) -> Tensor:
    """Lags 0 to p of signals cut into `rows[B, count, p]`, of which the last is zero.

    For so few lags, two matrix products beat an FFT.
    """
    count, order = rows.shape[1] - 1, rows.shape[2]
    own, following = rows.narrow(1, 0, count), rows.narrow(1, 1, count)
    columns = own.mT
    products = torch.cat([columns.bmm(own), columns.bmm(following)], dim=2)
    # Each lag is the sum of one diagonal.
    return products.flatten(1).unfold(1, order + 1, 2 * order + 1).sum(1)


def _stand_in(order: int, burg: bool) -> dict[str, Tensor]:
    """How to lay out the signal that stands in for a clip, and what its errors count for; see `LPC.solve`.

    `layout` picks from the lags and then the edges, and `impulses` is added. `weights[stage - 1, sample]` is for the
    error at a sample.
    """
    lags = torch.arange(-order, order + 1).abs()
    edges = torch.arange(3 * order * burg) + order + 1
    layout = torch.cat([edges, lags, lags, lags, edges.flip(0)])
    sample, middle = torch.arange(len(layout)), len(layout) // 2
    impulses = (sample == middle).double() - ((sample - middle).abs() == len(lags)).double()
    weights = torch.zeros(order, len(layout), dtype=torch.float64)
    for stage, row in enumerate(weights, start=1):
        row[middle:][: stage + 1] = 1 / 4
        row[middle - len(lags) :][: stage + 1] = -1 / 4
        row[order:][: (order + stage) * burg] = -1
        row[stage:] += row[stage:].flip(0)
    return {"layout": layout, "impulses": impulses, "weights": weights}


def _lattice(signals: Tensor, weights: Tensor, factors: Tensor) -> tuple[Tensor, Tensor]:
    """Burg's lattice on symmetric `signals[n, B]`: the last forward errors, and the reflections `[stages, B]`.

    A symmetric signal's backward errors are its forward errors in reverse. Each stage weighs them by a row of
    `weights`, and scales their correlation by a row of `factors`.
    """
    batch = signals.shape[1]
    # The stages are hundreds of tiny steps, and a NumPy call costs a quarter of a torch one.
    in_numpy = on_host(signals) and not signals.requires_grad and batch <= _NUMPY_BATCH
    arrays: list[Any] = [signals, weights, factors]
    forward, rows, scales = [array.numpy() for array in arrays] if in_numpy else arrays
    weighted_sum: Any = np.ndarray.dot if in_numpy else torch.matmul
    if in_numpy and batch == 1:
        forward, scales = forward[:, 0], scales[:, 0]
    reflections = []
    for stage in range(len(rows)):
        forward, row = forward[1:], rows[stage, stage + 1 :]
        backward = forward[::-1].copy() if in_numpy else forward.flip(0)
        reflection = scales[stage] * weighted_sum(row, forward * backward) / weighted_sum(row, forward * forward)
        forward = forward + backward * reflection if in_numpy else forward.addcmul(backward, reflection)
        reflections.append(reflection)
    if in_numpy:
        return torch.from_numpy(forward.reshape(-1, batch)), torch.from_numpy(np.array(reflections).reshape(-1, batch))
    return forward, torch.stack(reflections)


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

    needs_float64 = True

    edges: Tensor
    from_end: Tensor
    impulses: Tensor
    layout: Tensor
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
        before = torch.arange(order)
        constants = {
            "window": taper,
            "edges": torch.cat([before, before, before + order]),
            "from_end": (torch.arange(3 * order) < order).long(),
            "stages": torch.arange(1, order + 1)[:, None],
            **_stand_in(order, method == "burg"),
        }
        for name, constant in constants.items():
            self.register_buffer(name, constant, persistent=False)

    def solve(self, signals: Tensor, lengths: Tensor) -> tuple[Tensor, Tensor]:
        """The float64 a_1 to a_p and k_1 to k_p of zero-padded `signals[B, T]`, each `[B, order]`.

        Burg's lattice needs only sums of products of filtered signals, so it runs here on a symmetric stand-in of
        `12 * order` samples with signed weights. For filters a and b, the sum over all time is `a' R b`, with R the
        autocorrelation r as a matrix. Filtering `r + impulse` and `r - impulse` gives that sum as a quarter of the
        difference of their products. The errors that reach past either end of the signal are then taken off, which is
        all that separates Burg's method from the autocorrelation method.
        """
        order = self.order
        batch, samples = signals.shape
        padded = signals.new_zeros(batch, samples // order + 3, order, dtype=torch.float64)
        flat = padded.flatten(1)
        flat.narrow(1, order, samples).copy_(signals)
        lags = _autocorrelation(padded)
        energy = lags[:, :1].clamp(min=1e-60)
        # Lag 0 is set, not divided out, so that silence counts as white noise.
        parts = [torch.full_like(energy, 1 + self.regularization), lags[:, 1:] / energy]
        if self.method == "burg":
            # The last samples, zeros and the first samples.
            parts.append(flat.gather(1, self.edges.addcmul(self.from_end, lengths[:, None])) * energy.rsqrt())
            # A clip of n samples has no errors left after n - 1 stages.
            factors = (self.stages - lengths).clamp(-1, 0).double()
        else:
            factors = lags.new_full((order, batch), -1)
        stand_in = (torch.cat(parts, dim=1).index_select(1, self.layout) + self.impulses).T.contiguous()
        errors, reflections = _lattice(stand_in, self.weights.double(), factors)
        # The two filtered copies of r differ by twice the filter's impulse response.
        plus = stand_in.shape[0] // 2 - order + 1
        minus = plus - 2 * order - 1
        return (errors[plus : plus + order] - errors[minus : minus + order]).T / 2, reflections.T

    def _features(self, signals: Tensor, lengths: Tensor) -> Tensor:
        coefficients, reflections = self.solve(signals, lengths)
        # A pure tone puts poles on the unit circle, so they are drawn in by more than rounding can push them out.
        rounding = torch.finfo(signals.dtype).eps
        if self.output == "coefficients":
            features = pad(coefficients * torch.pow(1 - 32 * rounding, self.stages.T.double()), (1, 0), value=1.0)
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
            return self._features(rows, lengths.new_full(rows.shape[:1], size)).unflatten(0, frames.shape[:2]).mT

        return framing.map(of_frames, waveforms, lengths)
