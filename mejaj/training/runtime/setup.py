"""What a caller chooses for a run beside its recipe: the devices, and Lightning's callbacks and loggers."""

from dataclasses import dataclass
from typing import Any, Self

from mejaj.core.errors import RecipeError
from mejaj.training.runtime.devices import Devices


def _objects(given: Any, argument: str) -> list[Any]:
    if not given:
        return []
    from lightning.pytorch import Callback
    from lightning.pytorch.loggers import Logger

    base = Logger if argument == "logger" else Callback
    objects = list(given) if isinstance(given, list | tuple) else [given]
    for item in objects:
        if not isinstance(item, base):
            raise RecipeError(f"{argument} takes instances of lightning.pytorch's {base.__name__}, not {item!r}.")
    return objects


@dataclass(frozen=True)
class Setup:
    devices: Devices
    callbacks: list[Any]
    loggers: list[Any]

    @classmethod
    def of(cls, devices: int | None, callbacks: Any, logger: Any) -> Self:
        """From `train`'s arguments. A logger that is given by name is a recipe key."""
        loggers = [] if isinstance(logger, str) else _objects(logger, "logger")
        return cls(Devices.find(devices), _objects(callbacks, "callbacks"), loggers)
