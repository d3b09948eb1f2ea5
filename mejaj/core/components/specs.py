"""A component is a registered name with options, as in `{name: mfcc, sample_rate: 16000}`.

Its options are the parameters of the class's `__init__`, so the signature stays the only place that lists them.
"""

import operator
import types
import typing
from collections.abc import Iterator, Sequence
from functools import cache, reduce
from typing import Annotated, Any, ClassVar, Literal, Self

import pydantic
from pydantic import BaseModel, ConfigDict, ValidationError
from pydantic_core import to_jsonable_python

from mejaj.core.components import registry
from mejaj.core.components.digests import describe
from mejaj.core.components.options import SIZES, Option, positional_names, signature_options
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
        if isinstance(given, type) or hasattr(given, "forward"):
            given = registry.name_of(given if isinstance(given, type) else type(given))[1]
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

# What the annotations in a built-in class's source mean. A class that uses another name is imported and asked.
_ANNOTATIONS: dict[str, Any] = {
    "Any": Any,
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


def specs_in(settings: Any) -> Iterator[Spec]:
    """Every spec in a recipe, a config or a spec, at any depth."""
    if isinstance(settings, Spec):
        yield settings
    settings = dict(settings) if isinstance(settings, BaseModel) else settings
    for part in settings.values() if isinstance(settings, dict) else settings if isinstance(settings, list) else ():
        yield from specs_in(part)


def _as_data(annotation: Any) -> Any:
    """The type that a recipe gives in an annotation's place: a list for a sequence, and a spec for a component."""
    origin, parts = typing.get_origin(annotation), typing.get_args(annotation)
    if origin is Annotated:
        return Annotated[_as_data(parts[0]), *parts[1:]]
    if origin in (typing.Union, types.UnionType):
        return reduce(operator.or_, map(_as_data, parts))
    if origin in (list, Sequence) and parts:
        return types.GenericAlias(list, _as_data(parts[0]))
    if isinstance(annotation, type) and (kind := registry.kind_of(annotation)):
        return SPECS[kind]
    return pydantic.JsonValue if annotation in (Any, object) else annotation


def _field(option: Option) -> tuple[Any, Any] | None:
    """An option's type and default in the schema; None if no YAML file can give it, as with `activation=nn.ReLU`."""
    if isinstance(option.annotation, str):
        # The text evaluated is a built-in class's own annotation, never anything from a user's file.
        return eval(option.annotation, dict(_ANNOTATIONS)), option.default
    try:
        annotation = _as_data(option.annotation | None if option.default is None else option.annotation)
        listed: Any = types.GenericAlias(list, annotation)  # A model on its own would take no config.
        adapter = pydantic.TypeAdapter(listed, config={"allow_inf_nan": False})
        if option.default is ...:
            return annotation, ...
        adapter.validate_python([default := to_jsonable_python(option.default)])
    except (TypeError, ValueError, pydantic.PydanticUserError):
        return None
    return annotation, default


@cache
def _schema(kind: registry.Kind, name: str, _: registry.Registration | None) -> type[Strict]:
    """The registration is part of the cache's key, since a notebook may replace it."""
    try:
        found = [(option, _field(option)) for option in registry.declared_options(kind, name)]
    except NameError:
        found = [(option, _field(option)) for option in signature_options(kind, registry.resolve(kind, name))]
    fields: dict[str, Any] = {}
    for option, field in found:
        if option.name == "name" or (field is None and option.default is ...):
            raise RecipeError(
                f"A recipe cannot give the {kind} '{name}' its parameter '{option.name}'. An option is a number, text, "
                "a list, a mapping, a featurizer or a transform, and is not called 'name'. Change the parameter."
            )
        if field:
            fields[option.name] = (field[0], pydantic.Field(field[1], validate_default=True))
    return pydantic.create_model(name, __base__=Strict, **fields)


def options_of(kind: registry.Kind, name: str) -> type[Strict]:
    """The schema of one component's options."""
    return _schema(kind, name, registry.registration(kind, name))


class Component:
    """A class that remembers the options it was built with, so that it can be saved and built again."""

    plan: ClassVar[type | str | None] = None
    """The subclass of `mejaj.Plan`, or its `module:Class`, that runs any recipe with this component."""

    _options: dict[str, Any]

    def __new__(cls, *arguments: Any, **options: Any) -> Self:
        self = super().__new__(cls)
        names = positional_names(cls) if arguments or registry.kind_of(cls) == "network" else []
        given = dict(zip(names, arguments, strict=False)) | options
        sizes = names[: SIZES.get(registry.kind_of(cls) or "", 0)]
        self.__dict__["_options"] = {key: _listed(value) for key, value in given.items() if key not in sizes}
        return self

    def spec(self) -> Spec:
        """The registered name and options that build this component again."""
        kind, name = registry.name_of(type(self))
        try:
            return SPECS[kind].model_validate({"name": name, **self._options})
        except ValidationError as error:
            raise RecipeError(f"{name}: {explain(error)}") from None

    def settings_key(self) -> Any:
        """Plain values that are equal for equal components, registered or not."""
        try:
            return self.spec().model_dump(mode="json")
        except RecipeError:
            return [type(self).__module__, type(self).__qualname__, describe(self._options)]


def _listed(value: Any) -> Any:
    """Copy sequences, so that a caller who later changes a list does not change what is saved."""
    return list(value) if isinstance(value, Sequence) and not isinstance(value, str) else value
