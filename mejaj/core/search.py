"""The type of a recipe's `search`: for each key, a list of choices or a range of numbers."""

import json
import re
import shlex
from collections.abc import Iterable, Iterator, Mapping
from typing import Annotated, Any, Self

from pydantic import BeforeValidator, JsonValue, ValidationError, model_validator
from pydantic_core import to_jsonable_python

from mejaj.core.components.registry import name_of
from mejaj.core.components.specs import Component, Strict, explain

MOST_TRIALS = 1000


class Range(Strict):
    """The numbers from `low` to `high`. With `log`, each factor of ten is as likely as the next."""

    low: float
    high: float
    log: bool = False

    @model_validator(mode="after")
    def _not_empty(self) -> Self:
        if self.low >= self.high:
            raise ValueError(f"The range is empty: low, {self.low:g}, must be below high, {self.high:g}.")
        if self.log and self.low <= 0:
            raise ValueError("With log, low must be above 0.")
        return self


def _plain(value: Any) -> Any:
    if isinstance(value, Component):
        return value.spec().model_dump(mode="json")
    if isinstance(value, type):
        return name_of(value)[1]
    return value.tolist() if hasattr(value, "tolist") else list(value)


def _numbers(value: Any) -> Any:
    """YAML takes `1e-4` for text."""
    if isinstance(value, list):
        return list(map(_numbers, value))
    return float(value) if isinstance(value, str) and re.fullmatch(r"-?[\d.]+e-?\d+", value) else value


def _dimensions(given: Mapping[Any, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for own, values in given.items():
        key = f"{prefix}{own}"
        if isinstance(values, Range) or (isinstance(values, Mapping) and {"low", "high"} & values.keys()):
            try:
                yield key, Range.model_validate(values)
            except ValidationError as error:
                raise ValueError(f"{key}: {explain(error)}") from None
        elif isinstance(values, Mapping) and values:
            yield from _dimensions(values, f"{key}.")
        elif isinstance(values, str) or not isinstance(values, Iterable):
            raise ValueError(f"{key} needs a list of choices, or a range such as {{low: 1, high: 9}}, not {values!r}.")
        elif not 0 < len(choices := _numbers(to_jsonable_python(list(values), fallback=_plain))) <= MOST_TRIALS:
            raise ValueError(f"{key} is empty or too long. Give it 1 to {MOST_TRIALS} choices.")
        else:
            yield key, [choice for place, choice in enumerate(choices) if choice not in choices[:place]]


def _flat(given: Any) -> dict[str, Any]:
    """`{featurizer: {layers: ...}}` means `{featurizer.layers: ...}`."""
    if not isinstance(given, Mapping) or not given:
        raise ValueError("Give keys with their choices, as in 'search={lr: [0.001, 0.01]}'.")
    return dict(_dimensions(given))


Dimensions = Annotated[dict[str, list[JsonValue] | Range], BeforeValidator(_flat)]


def value_text(value: Any) -> str:
    """A key's value as it is typed."""
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def in_words(settings: Mapping[str, Any]) -> str:
    """Settings as the words of a command line."""
    return shlex.join(f"{key}={value_text(value)}" for key, value in settings.items())
