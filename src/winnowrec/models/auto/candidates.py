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
from winnowrec.models.auto.notes import friendship_note, verdict
from winnowrec.models.denoising import Denoising
from winnowrec.models.linear.ridge import Ridge
from winnowrec.recommender import Part
from winnowrec.training import Fitted, Fold, Model, Run

log = logging.getLogger(__name__)

_SEARCH_SHARE = 0.3  # of the time, for ridge's settings
_CHEAP_SECONDS = 40.0  # on one core: a graph model this quick gets a second contrast weight
_LITTLE_NOISE = 0.02  # with less noise in both tables, denoising cannot matter and is not compared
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
    if not fold.has_ties:
        return ridge, [], run
    if run.seconds_left < seconds:
        return ridge, ["The budget left no time to test whether the friendships helped."], run
    other = _solved(model.replace(friend_weight=0 if model.friend_weight else 0.25), fold, run)
    with_them, without = (ridge, other) if model.friend_weight else (other, ridge)
    note = friendship_note(with_them.ndcg, without.ndcg, row_sizes(fold.validation.query.history))
    return other if beats(other.ndcg, ridge.ndcg, 0) else ridge, [note], run


def denoised_ridge(raw: Candidate, fold: Fold, run: Run) -> tuple[Candidate, list[str]]:
    """The better of this ridge and its denoised form, and a note on the two."""
    if _noise(fold.interaction_trust) < _LITTLE_NOISE or run.seconds_left <= 0:
        return raw, []
    denoised = _solved(raw.member.model.replace(denoise=True), fold, run)
    note = f"In the ridge model the denoising {verdict(denoised.ndcg, raw.ndcg)}."
    return _better(raw, denoised), [note]


def tuned_graph(
    model: Denoising, ridge: Candidate, fold: Fold, run: Run
) -> tuple[Candidate | None, list[str]]:
    """The best variant of the graph model, unless it is too costly or too weak, and notes on it."""
    name, cost, on_cpu = model.name, model.cost(fold), run.device.type == "cpu"
    seconds = cost.wall_seconds if on_cpu else 0.0  # on a GPU the deadline alone limits training
    if on_cpu and cost.memory > available_memory():
        return None, [f"Left out {name}: it needs {size_text(cost.memory)} of memory."]
    if (lack := seconds - run.seconds_left) > 0:
        return None, [
            f"Left out {name}, and so the denoising: it needs about {lack:,.0f} seconds more of "
            "budget."
        ]
    run = replace(run.sooner(seconds / 3), target=_TARGET * float(ridge.ndcg.mean()))
    cheap = cost.seconds < _CHEAP_SECONDS
    try:
        best = _trained(model, "", fold, run)
        if best.ndcg.mean() < run.target:
            return None, [f"Gave up on {name}, which was far behind ridge."]
        if cheap and seconds < run.seconds_left:
            best = _better(best, _trained(model.softer(), "-softer", fold, run))
        return _against_raw(best, fold, run, seconds < run.seconds_left, cheap)
    except (TooLargeError, torch.OutOfMemoryError) as error:
        return None, [f"Left out {name}. {str(error).splitlines()[0]}"]


def _against_raw(
    best: Candidate, fold: Fold, run: Run, in_time: bool, cheap: bool
) -> tuple[Candidate, list[str]]:
    """The better of a graph model with and without denoising, where that is worth a second fit."""
    model, noise = best.member.model, {"interactions": _noise(fold.interaction_trust)}
    assert isinstance(model, Denoising)
    if fold.has_ties:
        noise["friendships"] = _noise(fold.tie_trust)
    if max(noise.values()) < _LITTLE_NOISE:
        outcome = "too little for the denoising to matter"
    elif noise["interactions"] < _LITTLE_NOISE and not cheap:
        outcome = f"which {model.name} leaves out. That alone is not worth a second fit to compare"
    elif not in_time:
        outcome = "and the budget left no time to test whether the denoising helped"
    else:
        raw = _trained(model.undenoised(), f"{best.member.variant}-raw", fold, run)
        outcome = f"and in {model.name} the denoising {verdict(best.ndcg, raw.ndcg)}"
        best = _better(best, raw)
    found = " and ".join(f"{share:.1%} of the {table}" for table, share in noise.items())
    return best, [f"Noise is an estimated {found}, {outcome}."]


def _solved(model: Model, fold: Fold, run: Run) -> Candidate:
    return Candidate.of(model.learn(model.weighed(fold), run), fold)


def _trained(model: Model, variant: str, fold: Fold, run: Run) -> Candidate:
    log.info("Training %s%s.", model.name, variant)
    return Candidate.of(model.tune(fold, replace(run, variant=variant)), fold, variant)


def _better(holder: Candidate, challenger: Candidate) -> Candidate:
    return challenger if beats(challenger.ndcg, holder.ndcg, 0.5) else holder


def _noise(trust: np.ndarray) -> float:
    return 1 - float(trust.mean())
