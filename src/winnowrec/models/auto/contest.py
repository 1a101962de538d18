"""Tuning the members that are trained: ridge, and a denoising graph model."""

import logging
import time
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np
import torch

from winnowrec.core.errors import TooLargeError
from winnowrec.core.memory import available_memory, size_text
from winnowrec.core.significance import beats
from winnowrec.core.sparse import row_sizes
from winnowrec.models.auto.members import RIDGE, has_ties
from winnowrec.models.auto.notes import friendship_note, verdict
from winnowrec.models.dcdsr import DCDSR
from winnowrec.models.linear.ridge import Ridge
from winnowrec.models.rocse import RocSE
from winnowrec.recommender import AnyPart
from winnowrec.training import Cost, Fitted, Fold, Model, Run

log = logging.getLogger(__name__)

_CHEAP_SECONDS = 40.0  # on one core: a graph model this quick gets a second contrast weight
_LITTLE_NOISE = 0.02  # with less noise in both tables, denoising cannot matter and is not compared
_TARGET = 0.8  # of ridge's score: a graph model that stays below it adds little to the blend


class Entry(NamedTuple):
    model: Model
    parts: list[AnyPart]
    ndcg: np.ndarray


@dataclass
class Contest:
    """The candidates fitted on one fold, before `run.deadline` less the time to refit them."""

    fold: Fold
    run: Run
    entries: dict[str, Entry] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    history: list[dict[str, float]] = field(default_factory=list)
    variant: str = ""
    reserved: float = 0.0

    def left(self) -> float:
        """The seconds that are left to spend."""
        return self.run.deadline - time.monotonic() - self.reserved

    def _entry(self, fitted: Fitted) -> Entry:
        return Entry(fitted.model, list(fitted.parts), self.fold.validation.per_user(fitted.parts))

    def enter_ridge(self, model: Ridge, seconds: float) -> None:
        fold = self.fold
        log.info("Tuning ridge.")
        model = model.search(fold, replace(self.run, deadline=time.monotonic() + seconds))
        started = time.monotonic()
        entry = self.entries[RIDGE] = self._entry(model.learn(fold, self.run))
        self.reserved = 3 * (time.monotonic() - started)  # for the blend and the refit
        if not has_ties(fold):
            return
        if self.left() < self.reserved / 3:
            self.notes.append("The budget left no time to test whether the friendships helped.")
            return
        rival = model.replace(friend_weight=0 if model.friend_weight else 0.25)
        other = self._entry(rival.learn(fold, self.run))
        with_them, without = (entry, other) if model.friend_weight else (other, entry)
        activity = row_sizes(fold.validation.query.history)
        self.notes.append(friendship_note(with_them.ndcg, without.ndcg, activity))
        if beats(other.ndcg, entry.ndcg, 0):
            self.entries[RIDGE] = other

    def enter_graph(self, model: DCDSR | RocSE) -> None:
        cost = model.cost(self.fold)
        seconds = wall_seconds(cost, self.run.device)
        if self.run.device.type == "cpu" and cost.memory > available_memory():
            self.notes.append(
                f"Left out {model.name}: it needs {size_text(cost.memory)} of memory."
            )
            return
        if seconds > self.left():
            self.notes.append(
                f"Left out {model.name}, and so the denoising: it needs about "
                f"{seconds - self.left():,.0f} seconds more of budget."
            )
            return
        self.reserved += seconds / 3
        try:
            if self._try_graph(model, "").ndcg.mean() < self._target:
                del self.entries[model.name]
                self.notes.append(f"Gave up on {model.name}, which was far behind ridge.")
                return
            if cost.seconds < _CHEAP_SECONDS and seconds < self.left():
                self._try_graph(model.softer(), "-softer")
            self._compare_denoising(
                model.name, seconds < self.left(), cost.seconds < _CHEAP_SECONDS
            )
        except (TooLargeError, torch.OutOfMemoryError) as error:
            self.entries.pop(model.name, None)
            self.notes.append(f"Left out {model.name}. {str(error).splitlines()[0]}")

    @property
    def _target(self) -> float:
        return _TARGET * float(self.entries[RIDGE].ndcg.mean())

    def _try_graph(self, model: DCDSR | RocSE, variant: str) -> Entry:
        """Fit the model. It takes the place of an earlier variant that it beats."""
        log.info("Training %s%s.", model.name, variant)
        run = replace(
            self.run,
            deadline=self.run.deadline - self.reserved,
            variant=variant,
            target=self._target,
        )
        fitted = model.tune(self.fold, run)
        entry, holder = self._entry(fitted), self.entries.get(model.name)
        if holder is None or beats(entry.ndcg, holder.ndcg, 0.5):
            self.entries[model.name], self.history, self.variant = entry, fitted.history, variant
        return entry

    def _compare_denoising(self, name: str, in_time: bool, cheap: bool) -> None:
        denoised, trust = self.entries[name], {"interactions": self.fold.interaction_trust}
        assert isinstance(denoised.model, DCDSR | RocSE)
        if has_ties(self.fold):
            trust["friendships"] = self.fold.tie_trust
        noise = {table: 1 - float(values.mean()) for table, values in trust.items()}
        found = " and ".join(f"{share:.1%} of the {table}" for table, share in noise.items())
        if max(noise.values()) < _LITTLE_NOISE:
            outcome = "too little for the denoising to matter"
        elif noise["interactions"] < _LITTLE_NOISE and not cheap:
            outcome = f"which {name} leaves out. That alone is not worth a second fit to compare"
        elif not in_time:
            outcome = "and the budget left no time to test whether the denoising helped"
        else:
            raw = self._try_graph(denoised.model.undenoised(), f"{self.variant}-raw")
            outcome = f"and in {name} the denoising {verdict(denoised.ndcg, raw.ndcg)}"
        self.notes.append(f"Noise is an estimated {found}, {outcome}.")
        if noise["interactions"] >= _LITTLE_NOISE and self.left() > 0:
            self._denoise_ridge()

    def _denoise_ridge(self) -> None:
        raw = self.entries[RIDGE]
        entry = self._entry(raw.model.replace(denoise=True).learn(self.fold, self.run))
        self.notes.append(f"In the ridge model the denoising {verdict(entry.ndcg, raw.ndcg)}.")
        if beats(entry.ndcg, raw.ndcg, 0.5):
            self.entries[RIDGE] = entry


def wall_seconds(cost: Cost, device: torch.device) -> float:
    """The time to plan for. Costs are for CPUs, so on a GPU the deadline alone limits training."""
    return cost.wall_seconds if device.type == "cpu" else 0.0
