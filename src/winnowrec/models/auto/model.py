"""The default: the ridge model and the denoising graph model, tuned and blended on validation."""

import logging
import time
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from winnowrec.core.memory import available_memory, size_text
from winnowrec.core.significance import beats
from winnowrec.core.sparse import half_precision, row_sizes
from winnowrec.models.auto.blend import Blend, blended
from winnowrec.models.auto.choice import choose
from winnowrec.models.auto.notes import choice_notes, friendship_note, verdict
from winnowrec.models.dcdsr import DCDSR
from winnowrec.models.linear.ridge import Ridge
from winnowrec.models.rocse import RocSE
from winnowrec.recommender import AnyPart, Bias, Factors, Friends
from winnowrec.training import Cost, Fitted, Fold, Model, Run, setting

log = logging.getLogger(__name__)

_SEARCH_SHARE = 0.3  # of the budget, for the ridge model's settings
_CHEAP_SECONDS = 40.0  # on one core: a graph model this quick gets a second contrast weight
_LITTLE_NOISE = 0.02  # of both tables: with less, denoising cannot matter, and is not compared


class Auto(Model):
    """Fits ridge and DCDSR (RocSE without a social table), and blends them. The default."""

    name = "auto"

    budget: float = setting(
        1200.0, "Seconds to aim for. What does not fit is left out; ridge always runs.", gt=0
    )
    dim: int | None = setting(None, "The graph model's; unset, its default.", ge=1, le=4096)
    layers: int | None = setting(None, "The graph model's.", ge=1, le=16)
    epochs: int | None = setting(None, "The most for the graph model.", ge=1)
    batch_size: int | None = setting(None, "The graph model's.", ge=1)

    def ridge(self) -> Ridge:
        return Ridge(seed=self.seed, validation=self.validation)

    def graph_model(self, fold: Fold) -> DCDSR | RocSE:
        names = {"dim", "layers", "epochs", "batch_size", "seed"}
        settings = self.model_dump(include=names, exclude_none=True)
        return (DCDSR if _has_ties(fold) else RocSE)(patience=2, **settings).sized(fold)

    def learn(self, fold: Fold, run: Run) -> Fitted:
        note = "With no validation there is nothing to choose by: this is ridge, as usually set."
        return Fitted(self, self.ridge().learn(fold, run).parts, report={"notes": [note]})

    def tune(self, fold: Fold, run: Run) -> Fitted:
        contest = Contest(fold, replace(run, deadline=time.monotonic() + self.budget))
        contest.enter_ridge(self.ridge(), _SEARCH_SHARE * self.budget)
        contest.enter_graph(self.graph_model(fold))
        for name, parts in _counts(fold).items():
            contest.entries[name] = Entry(None, parts, fold.validation.per_user(parts))
        members = {name: entry.parts for name, entry in contest.entries.items()}
        alone = {name: entry.ndcg for name, entry in contest.entries.items()}
        choice = choose(members, alone, fold.validation, self.seed)
        entered = ((name, contest.entries[name].model) for name in choice.blend)
        models = {name: model for name, model in entered if model is not None}
        report = {
            "candidates": {name: float(ndcg.mean()) for name, ndcg in alone.items()},
            "blend": {name: share._asdict() for name, share in choice.blend.items()},
            "members": {name: m.model_dump(exclude={"device"}) for name, m in models.items()},
            "notes": choice_notes(choice, alone) + contest.notes,
        }
        plan = Plan(self, models, choice.blend, contest.variant)
        parts = blended(members, choice.blend)
        return Fitted(self, parts, float(choice.ndcg.mean()), contest.history, report, plan.learn)

    def cost(self, fold: Fold) -> Cost:
        ridge = self.ridge().cost(fold)
        if not self.validation:
            return ridge
        graph = self.graph_model(fold).cost(fold)
        both = Cost(ridge.memory / 2 + graph.memory, 1.5 * ridge.seconds + graph.seconds)
        if both.wall_seconds > self.budget or both.memory > available_memory():
            return Cost(1.3 * ridge.memory, 1.5 * ridge.seconds)
        return both._replace(memory=max(both.memory, 1.3 * ridge.memory))

    def unused(self, fold: Fold) -> dict[str, str]:
        chosen = ("budget", "dim", "layers", "epochs", "batch_size")
        return super().unused(fold) | dict.fromkeys(
            () if self.validation else chosen, "validation=0"
        )

    def advice(self, fold: Fold) -> str:
        return "Try --model ridge --set rank=32 --set neighbours=50, or --min-count 5."


@dataclass(frozen=True)
class Plan:
    """What validation chose, to be learned again from every row."""

    auto: Auto
    models: dict[str, Model]
    blend: Blend
    variant: str = ""

    def learn(self, fold: Fold, run: Run) -> Fitted:
        members, run = _counts(fold), replace(run, variant=self.variant)
        for name, model in sorted(self.models.items()):
            log.info("Refitting %s on every row.", name)
            members[name] = [_narrowed(part) for part in model.learn(fold, run).parts]
        return Fitted(self.auto, blended(members, self.blend))


class Entry(NamedTuple):
    model: Model | None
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

    def _left(self) -> float:
        return self.run.deadline - time.monotonic() - self.reserved

    def _entry(self, fitted: Fitted) -> Entry:
        return Entry(fitted.model, list(fitted.parts), self.fold.validation.per_user(fitted.parts))

    def enter_ridge(self, model: Ridge, seconds: float) -> None:
        fold = self.fold
        log.info("Tuning ridge.")
        model = model.search(fold, replace(self.run, deadline=time.monotonic() + seconds))
        started = time.monotonic()
        entry = self.entries["ridge"] = self._entry(model.learn(fold, self.run))
        self.reserved = 3 * (time.monotonic() - started)  # for the blend and the refit
        if not _has_ties(fold):
            return
        if self._left() < self.reserved / 3:
            self.notes.append("The budget left no time to test whether the friendships helped.")
            return
        rival = model.replace(friend_weight=0 if model.friend_weight else 0.25)
        other = self._entry(rival.learn(fold, self.run))
        with_them, without = (entry, other) if model.friend_weight else (other, entry)
        activity = row_sizes(fold.validation.query.history)
        self.notes.append(friendship_note(with_them.ndcg, without.ndcg, activity))
        if beats(other.ndcg, entry.ndcg, 0):
            self.entries["ridge"] = other

    def enter_graph(self, model: DCDSR | RocSE) -> None:
        cost = model.cost(self.fold)
        if cost.memory > available_memory():
            self.notes.append(
                f"Left out {model.name}: it needs {size_text(cost.memory)} of memory."
            )
        elif cost.wall_seconds > self._left():
            needed = cost.wall_seconds - self._left()
            self.notes.append(
                f"Left out {model.name}, and so the denoising: it needs about {needed:,.0f} "
                "seconds more of budget."
            )
        else:
            self.reserved += cost.wall_seconds / 3
            self._try_graph(model, "")
            if cost.seconds < _CHEAP_SECONDS and cost.wall_seconds < self._left():
                self._try_graph(model.softer(), "-softer")
            self._compare_denoising(model.name, cost.wall_seconds < self._left())

    def _try_graph(self, model: DCDSR | RocSE, variant: str) -> Entry:
        """Fit the model. It takes the place of an earlier variant that it beats."""
        log.info("Training %s%s.", model.name, variant)
        run = replace(self.run, deadline=self.run.deadline - self.reserved, variant=variant)
        fitted = model.tune(self.fold, run)
        entry, holder = self._entry(fitted), self.entries.get(model.name)
        if holder is None or beats(entry.ndcg, holder.ndcg, 0.5):
            self.entries[model.name], self.history, self.variant = entry, fitted.history, variant
        return entry

    def _compare_denoising(self, name: str, in_time: bool) -> None:
        denoised, trust = self.entries[name], {"interactions": self.fold.interaction_trust}
        assert isinstance(denoised.model, DCDSR | RocSE)
        if _has_ties(self.fold):
            trust["friendships"] = self.fold.tie_trust
        noise = {table: 1 - float(values.mean()) for table, values in trust.items()}
        found = " and ".join(f"{share:.1%} of the {table}" for table, share in noise.items())
        if max(noise.values()) < _LITTLE_NOISE:
            outcome = "too little for the denoising to matter"
        elif not in_time:
            outcome = "and the budget left no time to test whether the denoising helped"
        else:
            raw = self._try_graph(denoised.model.undenoised(), f"{self.variant}-raw")
            outcome = f"and in {name} the denoising {verdict(denoised.ndcg, raw.ndcg)}"
        self.notes.append(f"Noise is an estimated {found}, {outcome}.")
        if noise["interactions"] >= _LITTLE_NOISE and self._left() > 0:
            self._denoise_ridge()

    def _denoise_ridge(self) -> None:
        raw = self.entries["ridge"]
        assert raw.model is not None
        entry = self._entry(raw.model.replace(denoise=True).learn(self.fold, self.run))
        self.notes.append(f"In the ridge model the denoising {verdict(entry.ndcg, raw.ndcg)}.")
        if beats(entry.ndcg, raw.ndcg, 0.5):
            self.entries["ridge"] = entry


def _has_ties(fold: Fold) -> bool:
    return fold.social is not None and fold.social.nnz > 0


def _narrowed(part: AnyPart) -> AnyPart:
    """The part with its vectors rounded to 16 bits, as ridge's are, which halves them on disk."""
    if isinstance(part, Factors):
        for table in (part.items, part.own, part.inputs, part.friend_inputs):
            if table is not None:
                half_precision(table)
    return part


def _counts(fold: Fold) -> dict[str, list[AnyPart]]:
    """The members that need no training."""
    popularity = fold.matrix.sum(axis=0).astype(np.float32)
    members: dict[str, list[AnyPart]] = {"popularity": [Bias(values=np.log1p(popularity))]}
    if _has_ties(fold):
        members["friends' items"] = [Friends(values=np.ones_like(popularity))]
    return members
