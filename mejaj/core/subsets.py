"""The types of the keys that choose among the data: `where`, `rename` and `classes`."""

from collections.abc import Iterable, Mapping
from typing import Annotated, Any, Self

from pydantic import BeforeValidator, Field, model_validator

from mejaj.core.components.specs import Strict


def listed_names(given: Any) -> Any:
    """`a,b` and `[a, b]` are two names. A name with a comma in it is given in a list."""
    if isinstance(given, str):
        return [name.strip(" '\"") for name in given.strip("[]").split(",")]
    return list(given) if isinstance(given, Iterable) else [given]


def _text(given: Any) -> Any:
    return given if given is None or isinstance(given, list | dict) else str(given)


def _pairs(given: Any) -> Any:
    """YAML reads `{calm:neutral}` as one key without a value."""
    if not isinstance(given, Mapping):
        raise ValueError(
            "Give a mapping, in quotes on a command line, as in 'rename={calm: neutral}'. "
            "Or give one entry at a time, as in rename.calm=neutral and where.gender=female."
        )
    return dict(
        key.split(":", 1) if value is None and ":" in str(key) else (key, value) for key, value in given.items()
    )


Name = Annotated[str, BeforeValidator(_text), Field(pattern=r"\S")]
Names = Annotated[list[Name], BeforeValidator(listed_names), Field(min_length=1)]


class Condition(Strict):
    """What a row's value in one column must be. A bare value, or a list of them, stands for `include`."""

    include: Names | None = None
    exclude: Names | None = None
    low: float | None = None
    high: float | None = None

    @model_validator(mode="after")
    def _says_something(self) -> Self:
        if all(value is None for _, value in self):
            raise ValueError("Give a value, a list of them, or a mapping with exclude, low or high.")
        return self


def _condition(given: Any) -> Any:
    return given if isinstance(given, Mapping | Condition) else {"include": given}


Renames = Annotated[dict[Name, Name], BeforeValidator(_pairs)]
Conditions = Annotated[dict[Name, Annotated[Condition, BeforeValidator(_condition)]], BeforeValidator(_pairs)]
