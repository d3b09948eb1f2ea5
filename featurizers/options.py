"""Checks on options that name the option at fault."""

import math
from collections.abc import Sequence

from mejaj.core.errors import FeaturizerError, suggest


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
