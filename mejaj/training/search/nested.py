"""The search of a run: a study for each fold and for the final fit, on all the ranks, kept trial by trial."""

import math
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

from mejaj.core.console import progress, say
from mejaj.core.errors import DataError, MejajError, RecipeError, some
from mejaj.core.recipes import recipe_settings
from mejaj.core.schema import Recipe
from mejaj.core.search import in_words
from mejaj.datamodules.distributed import each_alone, world_size
from mejaj.datamodules.features.cache import key_of
from mejaj.evaluation.scores.metrics import HEADLINE
from mejaj.evaluation.scores.search import Trial, summary
from mejaj.training.finetune import SourceModel
from mejaj.training.plan import Plan, plan_class
from mejaj.training.search.folds import inner_folds
from mejaj.training.search.inputs import Features, Inputs
from mejaj.training.search.sampling import sampler_for
from mejaj.training.search.space import Settings, Space, variants
from mejaj.training.workspace import Workspace

_AT_ONCE = 4
"""The fewest trials that are drawn before any is scored. It is fixed, so the choice is the same on any devices."""


def _finetuning(recipe: Recipe, source_model: SourceModel) -> Callable[[Settings], Recipe]:
    """Makes a trial's recipe as `finetune` would, so that each depth and each member gets the settings that suit it."""
    usual = recipe_settings(source_model.recipe({"depth": recipe.depth}))
    own = {key: value for key, value in recipe_settings(recipe).items() if value != usual[key] and key != "search"}
    return lambda settings: source_model.recipe({"depth": recipe.depth} | own | settings)


def _attempted(work: Callable[[], Any]) -> Any:
    """What some work gives or, as text, why it failed. A failing disk is no fault of a trial's settings."""
    try:
        return work()
    except MejajError as error:
        return str(error)
    except OSError:
        raise
    except Exception as error:
        return f"{type(error).__name__}: {error}"


class Search:
    """Chooses the settings of each of a plan's stages. Making one checks all that can be checked before the work."""

    def __init__(self, plan: Plan, source_model: SourceModel | None) -> None:
        recipe = plan.recipe
        if not plan.split.folds:
            raise DataError(
                " ".join([f"A search needs scores, and this run has {plan.split.protocol}.", *plan.split.notes])
            )
        if type(plan).train is not Plan.train or set(map(plan_class, variants(recipe))) != {type(plan)}:
            raise RecipeError("search: these components need runs of another kind. Train a run for each.")
        self._plan, self._source_model = plan, source_model
        self._space = Space(recipe, _finetuning(recipe, source_model) if source_model else None)
        self._inputs = Inputs(plan, self._space, source_model)
        self._folds = {stage: inner_folds(plan, fold) for stage, fold in plan.stages().items()}
        self.found: dict[str, Any] = {}
        """The entry `search` of `metrics.json`, once it has run."""

    def first_features(self) -> Features:
        """Those of the first trial that can be built, which stand for all in the run's fingerprint."""
        faults = []
        for settings in iter(sampler_for(self._space, self._plan.recipe.seed).ask, None):
            if not isinstance(built := _attempted(partial(self._inputs.computed, settings)), str):
                return built
            faults.append(f"{in_words(settings)}: {built}")
        raise RecipeError(f"search: no setting can be built.\n{some(faults, 5, chr(10))}")

    def recipe(self, stage: str) -> Recipe:
        """The recipe with a stage's choice."""
        return self._space.recipe(self.found["chosen"][stage]["settings"])

    def chosen(self, stage: str, saved: bool = False) -> tuple[Plan, Features]:
        """A stage's plan and prepared features, with the settings that it chose."""
        settings = self.found["chosen"][stage]["settings"]
        return self._inputs.plan(settings), self._inputs.features(settings, saved)

    def _scored(
        self, jobs: list[tuple[str, Settings]], score: Callable[..., float], workspace: Workspace
    ) -> Iterator[Trial]:
        """The ranks compute features together, and then each runs a trial of its own. One that failed is not kept."""

        def ready(stage: str, settings: Settings) -> Callable[[], float]:
            return partial(score, self._inputs.plan(settings), self._inputs.features(settings), self._folds[stage])

        def finish(work: Callable[[], float] | str) -> float | str:
            return work if isinstance(work, str) else _attempted(work)

        names = [f"trial-{key_of(job)}" for job in jobs]
        results = {place: kept["score"] for place, name in enumerate(names) if (kept := workspace.load(name))}
        missing = [place for place in range(len(jobs)) if place not in results]
        for start in range(0, len(missing), world_size()):
            places = missing[start : start + world_size()]
            works = [partial(finish, _attempted(partial(ready, *jobs[place]))) for place in places]
            for place, result in zip(places, each_alone(works), strict=True):
                results[place] = result
                if not isinstance(result, str):
                    workspace.save(names[place], {"score": result})
        for place, (stage, settings) in enumerate(jobs):
            failed = isinstance(result := results[place], str)
            yield Trial(
                stage=stage, settings=settings, score=None if failed else result, error=result if failed else None
            )

    def _all_trials(self, workspace: Workspace, callbacks: Sequence[Any]) -> list[Trial]:
        """The stages go in step and from one seed, so they often want the same features at the same time."""
        from mejaj.training.search.trials import Trials  # It imports Lightning, which no error should wait for.

        space, stages, done = self._space, list(self._folds), list[Trial]()
        samplers = {stage: sampler_for(space, self._plan.recipe.seed) for stage in stages}
        trials, grid = Trials(self._plan, callbacks, self._source_model), space.grid()
        draws = math.ceil((world_size() if grid else _AT_ONCE) / len(stages))
        count = len(grid) if grid else space.trials
        say(f"Searching {count} settings within each of {len(stages)} fit(s)")
        with progress("Searching (trials)", count * len(stages)) as advance:
            while jobs := [(stage, own) for _ in range(draws) for stage in stages if (own := samplers[stage].ask())]:
                for trial in self._scored(jobs, trials.score, workspace):
                    samplers[trial["stage"]].tell(trial["settings"], trial["score"])
                    done.append(trial)
                advance(len(jobs))
        return done

    def run(self, workspace: Workspace, callbacks: Sequence[Any]) -> Features:
        """On every rank, do each trial that the workspace does not hold yet. It gives the last stage's features."""
        if not (found := workspace.load("search")):
            trials = self._all_trials(workspace, callbacks)
            if lost := set(self._folds) - {trial["stage"] for trial in trials if not trial["error"]}:
                faults = [f"{in_words(own['settings'])}: {own['error']}" for own in trials if own["stage"] == min(lost)]
                raise RecipeError(f"search: every trial of {min(lost)} failed.\n{some(faults, 5, chr(10))}")
            ranges = [key for key, own in self._space.dimensions.items() if not isinstance(own, list)]
            workspace.save("search", found := summary(trials, HEADLINE[self._plan.corpus.task.kind][0], ranges))
            workspace.discard("trial-*")
        self.found = found
        return self.chosen(list(self._folds)[-1])[1]
