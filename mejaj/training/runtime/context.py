"""What all the fits of a run share."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from mejaj.core.console import Advance
from mejaj.datamodules.features.sets import FeatureSet
from mejaj.training.finetune import SourceModel
from mejaj.training.runtime.callbacks import Callbacks
from mejaj.training.runtime.devices import Devices
from mejaj.training.workspace import Workspace

if TYPE_CHECKING:
    from mejaj.training.runtime.loggers import Tracker
    from mejaj.training.search.nested import Search

History = dict[str, list[float]]
"""Each logged value, such as `val_loss`, by epoch."""


@dataclass(frozen=True)
class RunContext:
    """Where a run keeps its work, what it runs on, and how it tells of its progress."""

    workspace: Workspace
    devices: Devices
    tracker: "Tracker"
    callbacks: Callbacks
    advance: Advance
    seed: int
    source_model: SourceModel | None
    """The model that the run fine-tunes."""
    search: "Search | None" = None
    """What chose each stage's settings, if the recipe leaves some open."""
    everyday: dict[str, FeatureSet] = field(default_factory=dict)
    """Each member's input of the recipe's `everyday` speech, if it names any."""
