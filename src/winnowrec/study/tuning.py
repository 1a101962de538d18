"""The search for one model's settings.

It is seeded, and each trial is stored under its settings. So a search that was cut short proposes
the same trials again, finds their scores in the store, and goes on from where it stopped.
"""

import math
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple

from winnowrec.core.errors import SettingsError
from winnowrec.study.jobs import FitError
from winnowrec.study.plan import Space
from winnowrec.study.spec import Range
from winnowrec.training import Model

if TYPE_CHECKING:
    import optuna

_PROPOSALS = 50  # for each trial, before a space with few distinct models counts as used up


class TrialResult(NamedTuple):
    settings: dict[str, Any]
    score: float | None
    error: str = ""


def search(
    model: Model, space: Space, trials: int, run: Callable[[Model], dict[str, Any]]
) -> list[TrialResult]:
    """Try `trials` distinct settings, or all that there are. The first is the model as given.

    `run` gives the facts of a model's trial.
    """
    import optuna

    optuna.logging.set_verbosity(optuna.logging.WARNING)
    seed = model.seed % 2**32
    guided = optuna.samplers.TPESampler(seed=seed, n_startup_trials=min(10, max(2, trials // 3)))
    blind = optuna.samplers.RandomSampler(seed)
    study = optuna.create_study(direction="maximize", sampler=guided)
    tried: dict[str, TrialResult] = {}

    def attempt(settings: dict[str, Any]) -> TrialResult:
        try:
            candidate = model.replace(**settings)
            settings = _among(space, candidate.model_dump(mode="json"))
            if repr(settings) not in tried:
                facts = run(candidate)
                settings = _among(space, facts["settings"])  # A stored run may have other defaults.
                tried[repr(settings)] = TrialResult(settings, facts["validation"])
        except (FitError, SettingsError) as error:
            tried[repr(settings)] = TrialResult(settings, None, str(error))
        return tried[repr(settings)]

    attempt({})
    size = math.prod(math.inf if isinstance(c, Range) else len(c) for c in space.values())
    proposed: set[str] = set()
    for _ in range(_PROPOSALS * trials):
        if len(tried) == trials or len(proposed) == size:
            break
        trial, before = study.ask(), len(tried)
        settings = {name: _suggest(trial, name, choices) for name, choices in space.items()}
        proposed.add(repr(settings))
        value = attempt(settings).score
        study.tell(trial, -1.0 if value is None else value)
        # A repeat costs no budget, and is followed by a random draw so that the search moves on.
        study.sampler = guided if len(tried) > before else blind
    return list(tried.values())


def _among(space: Space, settings: dict[str, Any]) -> dict[str, Any]:
    return {name: settings[name] for name in space if name in settings}


def best(tried: list[TrialResult]) -> TrialResult:
    """The earliest of the trials with the highest score."""
    winner = max(tried, key=lambda trial: -math.inf if trial.score is None else trial.score)
    if winner.score is None:
        raise FitError(f"Every tuning trial failed. The first: {winner.error}")
    return winner


def _suggest(trial: "optuna.Trial", name: str, choices: list[Any] | Range) -> Any:
    if not isinstance(choices, Range):
        return choices[trial.suggest_categorical(name, range(len(choices)))]
    if isinstance(choices.low, int):
        return trial.suggest_int(name, choices.low, int(choices.high), log=choices.log)
    return trial.suggest_float(name, choices.low, choices.high, log=choices.log)
