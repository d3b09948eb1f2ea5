"""Digests of code from outside the package, so that editing a component leaves no stale features or half-done run."""

import hashlib
import re
import sys
import types
from collections.abc import Iterable, Mapping
from typing import Any


def _is_library(module: str) -> bool:
    installed = re.search("(site|dist)-packages", getattr(sys.modules.get(module), "__file__", None) or "")
    return module != "__main__" and bool(installed or module.partition(".")[0] in {"mejaj", *sys.stdlib_module_names})


class _Describer:
    """Turns a value into nested lists of text. It reads the code of `package`, and any that is not installed."""

    def __init__(self, package: str = "") -> None:
        self.package = package
        self.seen: dict[int, Any] = {}

    def _is_own(self, module: str | None) -> bool:
        return not module or module.partition(".")[0] == self.package or not _is_library(module)

    def _code(self, code: types.CodeType, namespace: Mapping[str, Any]) -> list[Any]:
        """Its instructions and constants, and what it names in its module or in another of the user's."""
        used = [namespace[name] for name in code.co_names if name in namespace]
        modules = [vars(item) for item in used if isinstance(item, types.ModuleType) and self._is_own(item.__name__)]
        used += [module[name] for module in modules for name in code.co_names if name in module]
        constants = [self._code(item, namespace) if type(item) is type(code) else self(item) for item in code.co_consts]
        return [code.co_code.hex(), code.co_names, constants, self(used)]

    def __call__(self, value: Any) -> Any:
        if isinstance(value, str | bytes | int | float | None):
            return repr(value)
        if isinstance(value, set | frozenset):
            return sorted(repr(self(item)) for item in value)
        if id(value) in self.seen and not isinstance(value, tuple):
            return "again"
        self.seen[id(value)] = value
        return self._parts(value)

    def _parts(self, value: Any) -> Any:
        if isinstance(value, list | tuple | dict):
            return [self(item) for item in (value.items() if isinstance(value, dict) else value)]
        if isinstance(value, types.ModuleType):
            return value.__name__
        if isinstance(value, type):
            if not self._is_own(value.__module__):
                return value.__qualname__
            own = {key: item for key, item in sorted(vars(value).items()) if callable(item) or key[:2] != "__"}
            return self([value.__bases__, own])
        if inner := getattr(value, "__wrapped__", None) or getattr(value, "fget", None):
            return self(inner)
        if isinstance(value, types.FunctionType) and self._is_own(value.__module__):
            enclosed = [cell.cell_contents for cell in value.__closure__ or ()]
            held = [value.__defaults__, value.__kwdefaults__, enclosed]
            return [self._code(value.__code__, value.__globals__), self(held)]
        if hasattr(value, "settings_key"):  # A component.
            return value.settings_key()
        if hasattr(value, "tolist"):
            return hashlib.sha256(repr(value.tolist()).encode()).hexdigest()
        if self._is_own(type(value).__module__):
            return self([type(value), getattr(value, "__dict__", None)])
        return re.sub(r" at 0x\w+", "", repr(value))


def describe(value: Any) -> Any:
    """Plain values that stand for any object, and are the same in every process."""
    return _Describer()(value)


def code_digests(classes: Iterable[type]) -> list[str]:
    """A digest for each class that is not mejaj's: of its methods, and what they call and read."""
    packages = {cls: cls.__module__.partition(".")[0] for cls in classes}
    texts = (repr(_Describer(own)(cls)) for cls, own in packages.items() if own != "mejaj")
    return sorted(hashlib.sha256(text.encode()).hexdigest() for text in texts)
