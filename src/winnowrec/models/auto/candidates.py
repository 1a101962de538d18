"""Tuning the members that are trained: ridge, and a denoising graph model."""

import logging
import time
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch

from winnowrec.core.errors import TooLargeError
from winnowrec.core.memory import available_memory, size_text
from winnowrec.core.significance import beats
from winnowrec.core.sparse import row_sizes
from winnowrec.models.auto.members import ModelMember
from winnowrec.models.auto.notes import friendship_note
from winnowrec.models.denoising import Denoising
from winnowrec.models.linear.ridge import LARGE, Ridge
from winnowrec.recommender import Part
from winnowrec.training import Fitted, Fold, Model, Run

log = logging.getLogger(__name__)

_SEARCH_SHARE = 0.3  # of the time, for ridge's settings
_CHEAP_SECONDS = 40.0  # on one core: a graph model this quick gets a second contrast weight
_STRENGTHS = (0.5, 1.0, 2.0)  # how much more a strong signal may count in ridge
_TARGET = 0.8  # of ridge's score: a graph model that stays below it adds little to the blend


class Candidate(NamedTuple):
    """A trained member, as learned without the validation rows."""

    member: ModelMember
    parts: list[Part]
    ndcg: np.ndarray
    """For each validation user."""
    history: list[dict[str, float]]

    @classmethod
    def of(cls, fitted: Fitted, fold: Fold, variant: str = "") -> "Candidate":
        member = ModelMember(fitted.model.name, fitted.model, variant)
        parts = list(fitted.parts)
        return cls(member, parts, fold.validation.per_user(parts), fitted.history)


def tuned_ridge(model: Ridge, fold: Fold, run: Run) -> tuple[Candidate, list[str], Run]:
    """The best ridge, notes on it, and the run less the time to blend and refit it."""
    log.info("Tuning ridge.")
    model = model.search(fold, run.sooner((1 - _SEARCH_SHARE) * run.seconds_left))
    started = time.monotonic()
    ridge = _solved(model, fold, run)
    seconds = time.monotonic() - started
    run = run.sooner(3 * seconds)
    for strength in _STRENGTHS if fold.events.signals else ():
        other = _solved(model.replace(strength=strength), fold, run)
        if run.seconds_left < 0 or not beats(other.ndcg, ridge.ndcg, 0.5):
            break
        model, ridge = model.replace(strength=strength), other
    if not fold.has_ties or fold.matrix.nnz >= LARGE:  # The search has tried the friends too.
        return ridge, [], run
    if run.seconds_left < seconds:
        return ridge, ["The budget left no time to test whether the friendships helped."], run
    other = _solved(model.replace(friend_weight=0 if model.friend_weight else 0.25), fold, run)
    with_them, without = (ridge, other) if model.friend_weight else (other, ridge)
    note = friendship_note(with_them.ndcg, without.ndcg, row_sizes(fold.validation.query.history))
    return other if beats(other.ndcg, ridge.ndcg, 0) else ridge, [note], run


def tuned_graph(
    model: Denoising, ridge: Candidate, fold: Fold, run: Run
) -> tuple[Candidate | None, list[str]]:
    """The best variant of the graph model, unless it is too costly or too weak, and notes on it."""
    name, cost, on_cpu = model.name, model.cost(fold), run.device.type == "cpu"
    seconds = cost.wall_seconds if on_cpu else 0.0  # on a GPU the deadline alone limits training
    if on_cpu and cost.memory > available_memory():
        return None, [f"Left out {name}: it needs {size_text(cost.memory)} of memory."]
    if (lack := seconds - run.seconds_left) > 0:
        return None, [f"Left out {name}: it needs about {lack:,.0f} seconds more of budget."]
    run = replace(run.sooner(seconds / 3), target=_TARGET * float(ridge.ndcg.mean()))
    cheap = cost.seconds < _CHEAP_SECONDS
    try:
        best = _trained(model, "", fold, run)
        if best.ndcg.mean() < run.target:
            return None, [f"Gave up on {name}, which was far behind ridge."]
        if cheap and seconds < run.seconds_left:
            best = _better(best, _trained(model.softer(), "-softer", fold, run))
        return best, []
    except (TooLargeError, torch.OutOfMemoryError) as error:
        return None, [f"Left out {name}. {str(error).splitlines()[0]}"]


def _solved(model: Model, fold: Fold, run: Run) -> Candidate:
    return Candidate.of(model.learn(model.weighed(fold), run), fold)


def _trained(model: Model, variant: str, fold: Fold, run: Run) -> Candidate:
    log.info("Training %s%s.", model.name, variant)
    return Candidate.of(model.tune(fold, replace(run, variant=variant)), fold, variant)


def _better(holder: Candidate, challenger: Candidate) -> Candidate:
    return challenger if beats(challenger.ndcg, holder.ndcg, 0.5) else holder
