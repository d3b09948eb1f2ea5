"""What has been registered from outside the package: by a script, or by an installed plug-in."""

import pkgutil
import re
from functools import cache
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from importlib.metadata import EntryPoints

GROUP = "mejaj.plugins"
"""The entry-point group. Each entry names a module that calls `mejaj.register` when it is imported."""

REGISTERED: dict[str, dict[str, Any]] = {"featurizer": {}, "transform": {}, "network": {}, "corpus": {}}
"""By kind and name: a `Registration`, or for a corpus its `KnownCorpus`."""


def _entries() -> "EntryPoints":
    from importlib.metadata import entry_points

    return entry_points(group=GROUP)


@cache
def load_installed() -> None:
    """Import the installed plug-ins. It is called only for a name that is not built in, and to list them all."""
    for entry in _entries():
        try:
            entry.load()
        except Exception as error:  # One broken plug-in must not take the others with it.
            from mejaj.core.console import say

            say(f"The plug-in {entry.dist.name if entry.dist else entry.name} cannot be imported: {error!r}")


def package_of(module: str) -> str | None:
    """The installed plug-in that a module belongs to, by the name that pip knows."""
    own = (entry for entry in _entries() if entry.module.partition(".")[0] == module.partition(".")[0])
    return next((entry.dist.name for entry in own if entry.dist), None)


def is_name(text: object) -> bool:
    """Whether it can name a component or a corpus. A single letter would be taken for a Windows drive."""
    return isinstance(text, str) and bool(re.fullmatch(r"[a-z0-9][a-z0-9_-]+", text))


def imported(hook: Any) -> Any:
    """The class or function that a hook holds, or names as `module:name`. Only code sets hooks, never a config."""
    return pkgutil.resolve_name(hook) if isinstance(hook, str) else hook
