"""Which settings one fold tries next. The same seed and scores give the same settings, so a search can be replayed."""

import json
from typing import Any

from mejaj.core.search import Range
from mejaj.training.search.space import Settings, Space

_MOST_DRAWS = 100
_WORST = -1.0


class Grid:
    """Every setting in turn."""

    def __init__(self, settings: list[Settings]) -> None:
        self._rest = iter(settings)

    def ask(self) -> Settings | None:
        """Settings that have not been tried, while there are any."""
        return next(self._rest, None)

    def tell(self, settings: Settings, score: float | None) -> None:
        """A grid learns nothing."""


class Study:
    """Optuna's tree-structured Parzen estimator, after a third of the trials, or ten, have been drawn at random."""

    def __init__(self, space: Space, seed: int) -> None:
        import optuna

        def distribution(key: str, own: list[Any] | Range) -> optuna.distributions.BaseDistribution:
            if not isinstance(own, Range):
                return optuna.distributions.CategoricalDistribution(range(len(own)))
            if key in space.whole:
                return optuna.distributions.IntDistribution(int(own.low), int(own.high), own.log)
            return optuna.distributions.FloatDistribution(own.low, own.high, own.log)

        self._space, self._asked = space, dict[str, optuna.Trial]()
        self._distributions = {key: distribution(key, own) for key, own in space.dimensions.items()}
        self._guided = optuna.samplers.TPESampler(seed=seed, n_startup_trials=min(space.trials // 3 + 1, 10))
        self._random, self._discarded = optuna.samplers.RandomSampler(seed), optuna.trial.TrialState.FAIL
        verbosity = optuna.logging.get_verbosity()
        optuna.logging.set_verbosity(optuna.logging.WARNING)
        self._study = optuna.create_study(direction="maximize")
        optuna.logging.set_verbosity(verbosity)

    def _value(self, key: str, drawn: Any) -> Any:
        if not isinstance(own := self._space.dimensions[key], Range):
            return own[drawn]
        return drawn if key in self._space.whole else min(max(float(f"{drawn:.4g}"), own.low), own.high)

    def ask(self) -> Settings | None:
        """Settings that have not been tried, until the trials are spent. A repeat is replaced at random."""
        for draw in range(_MOST_DRAWS if len(self._asked) < self._space.trials else 0):
            self._study.sampler = self._random if draw else self._guided
            trial = self._study.ask(self._distributions)
            settings = {key: self._value(key, trial.params[key]) for key in self._distributions}
            if self._asked.setdefault(json.dumps(settings), trial) is trial:
                return settings
            self._study.tell(trial, state=self._discarded)
        return None

    def tell(self, settings: Settings, score: float | None) -> None:
        """A trial that failed counts as the worst, so that its like is avoided."""
        self._study.tell(self._asked[json.dumps(settings)], _WORST if score is None else score)


def sampler_for(space: Space, seed: int) -> Grid | Study:
    return Grid(settings) if (settings := space.grid()) else Study(space, seed)
