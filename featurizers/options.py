"""Checks on options that name the option at fault."""

import math
from collections.abc import Sequence

from mejaj.core.errors import FeaturizerError, suggest


def require_positive(**options: float | None) -> None:
    """Refuse, by its name, any option that is set and not above zero."""
    for name, value in options.items():
        if value is not None and not value > 0:
            raise FeaturizerError(f"{name} must be positive, not {value}.")


def require_below_nyquist(sample_rate: int, **frequencies: float) -> None:
    """Refuse, by its name, any frequency in Hz that the sample rate cannot hold."""
    for name, frequency in frequencies.items():
        if frequency > sample_rate / 2:
            raise FeaturizerError(
                f"{name} is {frequency:g} Hz, above the Nyquist frequency of {sample_rate / 2:g} Hz. "
                "Lower it, or raise sample_rate."
            )


def require_choice(name: str, value: str, *choices: str) -> None:
    """Refuse a value that is not one of the choices."""
    if value not in choices:
        raise FeaturizerError(f"Unknown {name} '{value}'. {suggest(str(value), choices)}")


def require_between(name: str, value: float, low: float, high: float, advice: str = "") -> None:
    """Refuse a value outside `low` to `high`, both included."""
    if not low <= value <= high:
        raise FeaturizerError(f"{name} must be from {low:g} to {high:g}, not {value:g}. {advice}".strip())


def checked_range(
    name: str, given: float | Sequence[float], low: float = -math.inf, high: float = math.inf
) -> tuple[float, float]:
    """The ends of a range given as a pair or as one fixed number, which must lie from `low` to `high`."""
    ends = tuple(given) if isinstance(given, Sequence) else (given, given)
    if len(ends) != 2 or not all(map(math.isfinite, ends)) or ends[0] > ends[1]:
        raise FeaturizerError(f"{name} must be one finite number or a pair (lowest, highest), not {given}.")
    for end in ends:
        require_between(name, end, low, high)
    return ends[0], ends[1]


def checked_layers(layers: Sequence[int] | None, depth: int, checkpoint: str) -> list[int]:
    """The layers to read, counted from 1; by default those from a quarter to a half of the depth."""
    if layers is None:
        return list(range(max(depth // 4, 1), max(depth // 2, 1) + 1))
    if not layers or not all(1 <= layer <= depth for layer in layers):
        raise FeaturizerError(f"{checkpoint} has layers 1 to {depth}, so layers cannot be {list(layers)}.")
    return sorted(set(layers))
