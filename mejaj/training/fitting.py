"""Fitting a recipe's model on one fold."""

import copy
from collections.abc import Mapping

import numpy as np

from mejaj.core.schema import Member, Recipe
from mejaj.core.task import Task, canonical
from mejaj.datamodules.datamodule import FoldDataModule
from mejaj.datamodules.distributed import from_first
from mejaj.datamodules.everyday import divided
from mejaj.datamodules.features.sets import FeatureSet
from mejaj.datamodules.heard.hearings import heard_in
from mejaj.datamodules.heard.record import heard_by, joined
from mejaj.datamodules.loaders import make_loader
from mejaj.datamodules.splits import Fold, oversampled
from mejaj.training.runtime.context import History, RunContext
from mejaj.training.runtime.randomness import seeded
from mejaj.training.runtime.trainer import run_epochs
from mejaj.zoo.model import Model
from mejaj.zoo.modules.base import ZooModule
from mejaj.zoo.modules.ensemble import SoftVotingEnsemble
from mejaj.zoo.modules.everyday import Everyday
from mejaj.zoo.modules.supervised import Supervised, module_for
from mejaj.zoo.modules.warm_start import warm_start
from mejaj.zoo.predictor import Predictor


def _everyday(recipe: Recipe, source: FeatureSet, task: Task, batch_size: int) -> Everyday | None:
    """None for a fold that lacks the class, as when the only corpus that has it is left out."""
    if (label := task.positions().get(canonical(recipe.everyday_label))) is None:
        return None
    rows, held, units = divided(source.corpus, recipe.seed)
    training = make_loader([source], rows, units, batch_size, recipe.seed)
    return Everyday(training, make_loader([source], held, units, batch_size), label, recipe.everyday_share)


def _fit_member(
    name: str, member: Member, data: FoldDataModule, everyday: Everyday | None, context: RunContext, stage: str
) -> tuple[Supervised, History]:
    source = data.features[0]
    # Each fit tunes a copy of its own, which shares the frozen weights.
    saved = {id(tensor) for tensor in source.featurizer.state_dict(keep_vars=True).values()}
    frozen = {id(buffer): buffer for buffer in source.featurizer.buffers() if id(buffer) not in saved}
    featurizer = source.featurizer if source.cached else copy.deepcopy(source.featurizer, frozen)
    with seeded(data.seed):
        model = Model(data.task, featurizer, member.network or "linear", data.corpus.listening)
        module = module_for(model, **member.optimizer())
        module.everyday = everyday
        if any(group["params"] for group in module.parameter_groups()):
            if context.source_model:
                warm_start(module, context.source_model.members[name], data.train_dataloader())
            return module, run_epochs(module, data, member, context, stage, name)
        module.to(source.device).start(data.train_dataloader())
    context.advance(member.epochs)
    return module, {}


def fit(
    recipe: Recipe, features: Mapping[str, FeatureSet], fold: Fold, units: np.ndarray, context: RunContext, stage: str
) -> tuple[Predictor, dict[str, History]]:
    """Train each of the recipe's members in turn on the fold's training rows, and join them in its vote."""

    def data(sets: list[FeatureSet], member: Member) -> FoldDataModule:
        share = recipe.validation if recipe.validates(member) or context.callbacks.validate else None
        own = FoldDataModule(sets, fold, units, validation=share, batch_size=member.batch_size, seed=recipe.seed)
        if recipe.oversample:
            own.train_rows = oversampled(own.corpus, own.train_rows)
        return own

    modules, history, first = {}, {}, next(iter(features.values()))
    for name, member in recipe.learners().items():
        unlabelled = context.everyday.get(name)
        everyday = _everyday(recipe, unlabelled, first.corpus.task, member.batch_size) if unlabelled else None
        own = data([features[name]], member)
        modules[name], history[name] = _fit_member(name, member, own, everyday, context, stage)
        if everyday:
            everyday.calibrate(modules[name].model.to(first.device).eval())
    module: ZooModule = next(iter(modules.values())).to(first.device)
    if recipe.members:
        module = ensemble = SoftVotingEnsemble(modules, recipe.vote).to(first.device)
        if recipe.vote == "fitted":
            ensemble.fit_weights(data(list(features.values()), recipe).val_dataloader())
            ensemble.model.weights.copy_(from_first(ensemble.model.weights.cpu))
    inherited = context.source_model.heard if context.source_model else ()
    beside = (heard_in(source.corpus, np.arange(len(source.corpus))) for source in context.everyday.values())
    module.model.heard = joined(inherited, heard_by(module.model), heard_in(first.corpus, fold.train), *beside)
    return module.model.eval(), history
