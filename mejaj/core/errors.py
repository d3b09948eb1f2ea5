"""Mistakes that a user can mend. Each message gives the cause and the next step."""

import difflib
from collections.abc import Iterable, Sequence


class MejajError(ValueError):
    """A mistake in the input. The command line prints it without a traceback and exits with status 2."""


class RecipeError(MejajError):
    """A recipe, an override or a component's option is wrong."""


class DataError(MejajError):
    """A corpus or table cannot be used as it is."""


class AudioError(DataError):
    """One recording cannot be decoded or holds no signal."""


class FeaturizerError(MejajError):
    """A featurizer or transform was given a setting or a tensor that it cannot use."""


class ModelError(MejajError):
    """A model cannot be loaded, saved or combined."""


def suggest(given: str, known: Iterable[str]) -> str:
    """The sentence that follows "unknown name": the nearest known name, or all of them."""
    names = sorted(known)
    nearest = difflib.get_close_matches(given, names, n=1)
    return f"Did you mean '{nearest[0]}'?" if nearest else f"Choose from: {', '.join(names)}."


def some(items: Sequence[object], most: int = 10, separator: str = ", ") -> str:
    """The first few items of a list that may be too long for a message."""
    rest = [f"and {len(items) - most} more"] if len(items) > most else []
    return separator.join([*map(str, items[:most]), *rest])
