"""A component is a registered name with options, as in `{name: mfcc, sample_rate: 16000}`.

Its options are the keyword-only parameters of the class's own `__init__`. They are read from the source, so a recipe
is checked without importing torch and the signature stays the only place that lists them. Defaults must therefore be
literals, and annotations may use only built-in types and the names in `_ANNOTATIONS`.
"""

import ast
from collections.abc import Sequence
from functools import cache
from typing import Any, ClassVar, Literal, Self

import pydantic
from pydantic import BaseModel, ConfigDict, ValidationError

from mejaj.core import registry
from mejaj.core.errors import RecipeError, suggest


class Strict(BaseModel):
    """A part of the schema, in which unknown keys are errors."""

    model_config = ConfigDict(extra="forbid", allow_inf_nan=False, defer_build=True)

    @pydantic.model_validator(mode="before")
    @classmethod
    def _refuse_unknown_keys(cls, given: Any) -> Any:
        for key in given if isinstance(given, dict) else ():
            if key not in cls.model_fields:
                hint = suggest(str(key), cls.model_fields) if cls.model_fields else "It takes none."
                raise RecipeError(f"Unknown key '{key}'. {hint}")
        return given


def explain(error: ValidationError) -> str:
    """A validation error as `key.path: what is wrong`, one fault to a line."""
    lines = []
    for fault in error.errors():
        path = ".".join(str(part) for part in fault["loc"] if "[" not in str(part))
        if fault["type"] == "value_error":
            message = str(fault["ctx"]["error"])
        elif fault["type"] == "missing":
            message = "This key is required."
        else:
            message = f"{fault['msg']}, not {fault['input']!r}."
        lines.append(f"{path}: {message}" if path else message)
    return "\n".join(lines)


class Spec(BaseModel):
    """A registered name and its checked options, with every default filled in."""

    model_config = ConfigDict(extra="allow", defer_build=True)
    kind: ClassVar[registry.Kind]
    name: str

    @pydantic.model_validator(mode="before")
    @classmethod
    def _check_options(cls, given: Any) -> Any:
        if isinstance(given, Component):
            return given.spec().model_dump()
        if isinstance(given, str):
            given = {"name": given}
        if not isinstance(given, dict) or not isinstance(given.get("name"), str):
            return given
        options = {key: value for key, value in given.items() if key != "name"}
        return {"name": given["name"], **dict(options_of(cls.kind, given["name"]).model_validate(options))}

    def build(self, *arguments: Any) -> Any:
        """Construct the component; `arguments` are its positional parameters, such as a network's sizes."""
        options = {key: _built(value) for key, value in (self.model_extra or {}).items()}
        return registry.resolve(self.kind, self.name)(*arguments, **options)


class FeaturizerSpec(Spec):
    kind = "featurizer"


class TransformSpec(Spec):
    kind = "transform"


class NetworkSpec(Spec):
    kind = "network"


SPECS: dict[registry.Kind, type[Spec]] = {spec.kind: spec for spec in (FeaturizerSpec, TransformSpec, NetworkSpec)}

_ANNOTATIONS: dict[str, Any] = {
    "Literal": Literal,
    "Sequence": list,
    "PositiveInt": pydantic.PositiveInt,
    "PositiveFloat": pydantic.PositiveFloat,
    "NonNegativeInt": pydantic.NonNegativeInt,
    "NonNegativeFloat": pydantic.NonNegativeFloat,
    "AudioFeaturizer": FeaturizerSpec,
    "WaveformTransform": TransformSpec,
}


def _built(value: Any) -> Any:
    if isinstance(value, list):
        return [_built(item) for item in value]
    return value.build() if isinstance(value, Spec) else value


@cache
def options_of(kind: registry.Kind, name: str) -> type[Strict]:
    """The schema of one component's options."""
    fields: dict[str, Any] = {}
    for key, annotation, default in registry.declared_options(kind, name):
        value = ... if default is None else ast.literal_eval(default)
        # The text evaluated is the registered class's own annotation, never anything from a user's file.
        fields[key] = (eval(ast.unparse(annotation), dict(_ANNOTATIONS)), pydantic.Field(value, validate_default=True))
    return pydantic.create_model(name, __base__=Strict, **fields)


class Component:
    """A class that remembers the options it was built with, so that it can be saved and built again."""

    _options: dict[str, Any]

    def __new__(cls, *arguments: Any, **options: Any) -> Self:
        self = super().__new__(cls)
        self.__dict__["_options"] = {key: _listed(value) for key, value in options.items()}
        return self

    def spec(self) -> Spec:
        """The registered name and options that build this component again."""
        kind, name = registry.name_of(type(self))
        try:
            return SPECS[kind].model_validate({"name": name, **self._options})
        except ValidationError as error:
            raise RecipeError(f"{name}: {explain(error)}") from None


def _listed(value: Any) -> Any:
    """Copy sequences, so that a caller who later changes a list does not change what is saved."""
    return list(value) if isinstance(value, Sequence) and not isinstance(value, str) else value
