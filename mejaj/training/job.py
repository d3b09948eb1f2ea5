"""What all the fits of a run share."""

from dataclasses import dataclass

from mejaj.core.console import Advance
from mejaj.training.devices import Devices
from mejaj.training.finetune import Origin
from mejaj.training.loggers import Tracker
from mejaj.training.workspace import Workspace


@dataclass(frozen=True)
class Job:
    """Where a run keeps its work, what it runs on, and how it tells of its progress."""

    workspace: Workspace
    devices: Devices
    tracker: Tracker
    advance: Advance
    seed: int
    origin: Origin | None
    """The model that the run fine-tunes."""
