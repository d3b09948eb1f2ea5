"""Starting a recipe's run on every device. It imports no torch, for which spawned ranks would have to wait."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from mejaj.core.components.plugins import REGISTERED
from mejaj.core.components.specs import specs_in
from mejaj.core.process import importing
from mejaj.core.schema import Recipe
from mejaj.core.workers import worker_pool
from mejaj.training.run import Run
from mejaj.training.runtime.setup import Setup
from mejaj.training.search.space import variants

if TYPE_CHECKING:
    from mejaj.datamodules.manifest.sources import Data
    from mejaj.training.finetune import SourceModel


def _registered_for(recipes: list[Recipe], data: Sequence[Data]) -> dict[tuple[str, str], Any]:
    """What a run uses from outside the package. A spawned rank has not run the script that registered it."""
    used: list[tuple[str, str]] = [(spec.kind, spec.name) for spec in specs_in(recipes)]
    used += [("corpus", source.partition(":")[0].lower()) for source in data if isinstance(source, str)]
    return {(kind, name): REGISTERED[kind][name] for kind, name in used if name in REGISTERED[kind]}


def _in_spawned_rank(registered: dict[tuple[str, str], Any], *arguments: Any) -> Path:
    """Only the folder goes back, from which the model is loaded if it is wanted."""
    with importing():
        from mejaj.training.runner import run_on_rank

    for (kind, name), entry in registered.items():
        REGISTERED[kind][name] = entry
    return Path(run_on_rank(*arguments))


def run_recipe(
    recipe: Recipe,
    name: str,
    data: Sequence[Data],
    out: Path | None,
    setup: Setup,
    source_model: SourceModel | None = None,
) -> Run:
    """Check everything, then do the run or continue it. `source_model` is the recipe's `source`, if loaded."""
    recipes = variants(recipe)
    if (devices := setup.devices).spawns:
        job = partial(_in_spawned_rank, _registered_for(recipes, data), recipe, name, data, out, setup)
        return Run.finished(devices.run(job))
    with worker_pool() as pool:
        pool.warm_up("mejaj.datamodules.features.sets")
        with importing():
            from mejaj.training.runner import run_on_rank

        return devices.run(partial(run_on_rank, recipe, name, data, out, setup, source_model))
