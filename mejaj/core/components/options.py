"""A component's options, from the signature of its `__init__`.

A built-in class's are read from its source where they stand there in full, so that a recipe is checked without
importing torch. Any other class is asked for its signature.
"""

import ast
import inspect
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple, TypeVar

Function = TypeVar("Function")

SIZES = {"network": 2}
"""How many leading parameters are the model's to give, and so no options: a network's inputs and outputs."""


class Option(NamedTuple):
    """One parameter. `annotation` is a type, or its text in a built-in class. A required one's default is `...`."""

    name: str
    annotation: Any
    default: Any


def written_options(classes: list[ast.ClassDef]) -> list[Option] | None:
    """The keyword-only parameters of the first `__init__`, or None if it passes some on or a default is no literal."""
    body = (node for cls in classes for node in cls.body)
    own = [node.args for node in body if isinstance(node, ast.FunctionDef) and node.name == "__init__"]
    if not own or own[0].kwarg or own[0].defaults:
        return None
    try:
        return [
            Option(item.arg, ast.unparse(item.annotation or ast.Name("Any")), ast.literal_eval(value) if value else ...)
            for item, value in zip(own[0].kwonlyargs, own[0].kw_defaults, strict=True)
        ]
    except ValueError:
        return None


def _initialisers(cls: type) -> list[Any]:
    return [inspect.unwrap(vars(base)["__init__"]) for base in cls.__mro__[:-1] if "__init__" in vars(base)]


def _parameters(initialiser: Any) -> list[inspect.Parameter]:
    return list(inspect.signature(initialiser).parameters.values())[1:]


def positional_names(cls: type) -> list[str]:
    """The names that a class's positional arguments take, in order."""
    names: list[str] = []
    for parameters in map(_parameters, _initialisers(cls)):
        names += [item.name for item in parameters if item.kind < item.VAR_POSITIONAL and item.name not in names]
        if all(item.kind != item.VAR_POSITIONAL for item in parameters):
            break
    return names


def _inherited(cls: type, taken: set[str]) -> Iterator[tuple[inspect.Parameter, dict[str, Any]]]:
    """A class's named parameters and, through `**options`, its parents', each with the globals of its annotation."""
    for initialiser in _initialisers(cls):
        parameters = _parameters(initialiser)
        for item in parameters:
            if item.kind in (item.POSITIONAL_OR_KEYWORD, item.KEYWORD_ONLY) and item.name not in taken:
                taken.add(item.name)
                yield item, initialiser.__globals__
        if all(item.kind != item.VAR_KEYWORD for item in parameters):
            return
        # A keyword that it passes to its parent itself, as in `super().__init__(n_mfcc=13, **options)`, is a constant.
        for constant in initialiser.__code__.co_consts:
            taken.update(
                part for part in (constant if isinstance(constant, tuple) else [constant]) if type(part) is str
            )


def signature_options(kind: str, cls: type) -> list[Option]:
    """The parameters of an imported class, inherited ones included."""
    options = []
    for parameter, namespace in _inherited(cls, set(positional_names(cls)[: SIZES.get(kind, 0)])):
        annotation, default = parameter.annotation, ... if parameter.default is parameter.empty else parameter.default
        try:
            annotation = eval(annotation, namespace) if isinstance(annotation, str) else annotation
        except NameError:  # It is imported for type checkers only.
            annotation = parameter.empty
        if annotation is parameter.empty:
            annotation = float if isinstance(default, float) else Any
        options.append(Option(parameter.name, annotation, default))
    return options


def naming_keys(keys: Iterable[str]) -> Callable[[Function], Function]:
    """Show the keys that a function's `**options` takes in its signature, since LightningCLI accepts no others."""

    def name(function: Any) -> Any:
        *named, _ = (signature := inspect.signature(function)).parameters.values()
        more = [inspect.Parameter(key, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=Any) for key in keys]
        function.__signature__ = signature.replace(parameters=named + more)
        return function

    return name
