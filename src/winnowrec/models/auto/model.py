"""The default model: it tunes its members, blends them, and learns them again from every row."""

import logging
import time
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple, cast

import numpy as np

from winnowrec.core.memory import available_memory
from winnowrec.core.significance import beats
from winnowrec.models.auto.blend import Blend, influences
from winnowrec.models.auto.candidates import Candidate, tuned_graph, tuned_ridge
from winnowrec.models.auto.choice import (
    MIN_USERS,
    Choice,
    Period,
    blend_or_member,
    known_users_blend,
    new_users_blend,
    repeats_blend,
    usual_blend,
)
from winnowrec.models.auto.fresh import Fresh, next_event_blend, with_fresh
from winnowrec.models.auto.members import COUNTED, Member, Members, ModelMember, counted_members
from winnowrec.models.auto.notes import (
    blend_notes,
    event_type_note,
    event_type_weights,
    fresh_note,
    noise_report,
)
from winnowrec.models.dcdsr import DCDSR
from winnowrec.models.denoising import QUICK, Denoising
from winnowrec.models.linear.ridge import Ridge
from winnowrec.models.rocse import RocSE
from winnowrec.recommender import Bias
from winnowrec.training import Cost, Fitted, Fold, Model, Run, setting
from winnowrec.training.denoising import denoised

log = logging.getLogger(__name__)

_MAX_PERIODS = 3
_ENOUGH_USERS = 4000  # in all validation periods together
_MAX_EVENTS = 2_000_000  # with more, one period is plenty
_EXAMPLE_BYTES, _EXAMPLE_SECONDS = 150_000, 3e-3  # for each validation user
_EVENT_BYTES, _JUDGING_SECONDS = 60, 1.5e-5  # for each event, beside what ridge takes
_TASTE = 0.9  # of the blend's score: what ridge alone must reach for a graph model to be tried


class Search(NamedTuple):
    """The trained members, ridge first, and the best blend that was found of them and the rest."""

    candidates: list[Candidate]
    periods: list[Period]
    choice: Choice | None
    notes: list[str]


class Auto(Model):
    """Blends ridge, a graph model, trends, order and attributes. The default."""

    name = "auto"

    budget: float = setting(
        1200.0, "Seconds to aim for. What does not fit is left out; ridge always runs.", gt=0
    )
    denoise: bool = setting(True, "Give less weight to the events and ties that look like noise.")
    dim: int | None = setting(None, "The graph model's; unset, its default.", ge=1, le=4096)
    layers: int | None = setting(None, "The graph model's.", ge=1, le=16)
    epochs: int | None = setting(None, "The most for the graph model.", ge=1)
    batch_size: int | None = setting(None, "The graph model's.", ge=1)

    def prepared(self, whole: Fold) -> Fold:
        return denoised(whole) if self.denoise else whole

    def ridge(self) -> Ridge:
        return Ridge(seed=self.seed, validation=self.validation)

    def graph_model(self, fold: Fold) -> Denoising:
        names = {"dim", "layers", "epochs", "batch_size", "seed"}
        settings = self.model_dump(include=names, exclude_none=True)
        return (DCDSR if fold.has_ties else RocSE)(patience=2, **QUICK, **settings).sized(fold)

    def learn(self, fold: Fold, run: Run) -> Fitted:
        ridge = ModelMember(Ridge.name, self.ridge())
        period = Period(fold, {ridge: ridge.learn(fold, run), **counted_members(fold, run)})
        if period.is_plain:
            parts, outcome = period.members[ridge], "this is ridge, as usually set"
        else:
            parts, outcome = period.parts(usual_blend(period)), "the blend has its usual weights"
        note = f"With no validation there is nothing to choose by: {outcome}."
        return Fitted(self, parts, report=self._with_noise({"notes": [note]}, fold))

    def tune(self, fold: Fold, run: Run) -> Fitted:
        run = replace(run, deadline=time.monotonic() + self.budget)
        ridge, notes, run = tuned_ridge(self.ridge(), fold, run)
        search = (self._blend_first if fold.holds_latest else self._graph_first)(ridge, fold, run)
        scores: dict[Member, np.ndarray] = {c.member: c.ndcg for c in search.candidates}
        choice = blend_or_member(search.periods[0], search.choice, scores)
        visitors = new_users_blend(search.periods, self.seed) if fold.newcomers else None
        used = influences(choice.blend).keys()
        periods = [period for period in search.periods if used <= period.members.keys()]
        validations = [period.fold.validation for period in periods]
        repeats = repeats_blend(periods, validations, choice.blend, run, self.seed)
        gain = _with_and_without(periods[0], choice.blend, ridge.member, run)
        raw = gain[0] is not None and beats(gain[1], gain[0], 1)
        fresh = None
        if fold.later is not None:  # A graph model is not trained again for this blend alone.
            unused = next((c.member for c in search.candidates[1:] if c.member not in used), None)
            fresh = next_event_blend(
                periods[0].raw() if raw else periods[0], choice.blend, unused, run
            )
        report = _report(
            search.candidates, periods, choice, notes + search.notes + fresh_note(fresh)
        )
        blends = choice.blend + repeats, visitors.blend if visitors else []
        return Fitted(
            self,
            periods[0].parts(choice.blend),
            float(choice.ndcg.mean()),
            search.candidates[-1].history,
            self._with_noise(report, fold, *gain, kept=not raw),
            partial(self._refit, *blends, fresh, raw),
            visitor_score=float(visitors.ndcg.mean()) if visitors else None,
        )

    def _with_noise(
        self,
        report: dict[str, Any],
        fold: Fold,
        with_it: np.ndarray | None = None,
        without: np.ndarray | None = None,
        kept: bool = True,
    ) -> dict[str, Any]:
        if not self.denoise:
            return report
        facts, note = noise_report(fold, with_it, without, kept)
        return report | {"noise": facts, "notes": [*report["notes"], note]}

    def _graph_first(self, ridge: Candidate, fold: Fold, run: Run) -> Search:
        """For rows held out at random: train every member, and then blend them."""
        graph, notes = tuned_graph(self.graph_model(fold), ridge, fold, run)
        candidates = [ridge, graph] if graph else [ridge]
        period = Period(fold, _parts(candidates) | counted_members(fold, run))
        few = period.is_plain and len(fold.validation.users) < MIN_USERS
        return Search(candidates, [period], None if few else self._blend([period]), notes)

    def _blend_first(self, ridge: Candidate, fold: Fold, run: Run) -> Search:
        """For the latest rows: blend, and then try the graph model if lasting tastes matter."""
        periods, model = _periods(ridge, fold, run), self.graph_model(fold)
        choice = self._blend(periods)
        if len(periods) > 1 and not beats(choice.ndcg, ridge.ndcg, 1):
            latest = self._blend(periods[:1])  # The earlier ones may be of another season.
            if beats(latest.ndcg, choice.ndcg, 1):
                periods, choice = periods[:1], latest
        if ridge.ndcg.mean() < _TASTE * choice.ndcg.mean():
            reason = "like ridge, it learns lasting tastes, and here what is recent says more"
            return Search([ridge], periods, choice, [f"Left out {model.name}: {reason}."])
        graph, notes = tuned_graph(model, ridge, fold, run)
        if not graph:
            return Search([ridge], periods, choice, notes)
        wider = Period(fold, periods[0].members | _parts([graph]))
        if beats((other := self._blend([wider])).ndcg, choice.ndcg, 1):
            choice = other
        return Search([ridge, graph], [wider, *periods[1:]], choice, notes)

    def _blend(self, periods: list[Period]) -> Choice:
        log.info("Blending %s.", ", ".join(member.name for member in periods[0].members))
        return known_users_blend(periods, self.seed)

    def _refit(
        self,
        blend: Blend,
        for_visitors: Blend,
        fresh: Fresh | None,
        raw: bool,
        fold: Fold,
        run: Run,
    ) -> Fitted:
        """Learn the members of the chosen blends again, from every row."""
        fold = fold.raw() if raw else fold
        known = influences(blend + (fresh.blend if fresh else []))
        log.info("Refitting %s on every row.", ", ".join(member.name for member in known))
        period = Period(fold, {m: m.learn(fold, run) for m in known | influences(for_visitors)})
        first, *others = known
        if fresh:
            parts = with_fresh(period, blend, fresh.blend)
            lasting = for_visitors or fresh.for_visitors
            listed = with_fresh(period.raw(), lasting, fresh.for_visitors)
        else:  # A trained member that stands alone needs no weights.
            parts = period.members[first] if first.personal and not others else period.parts(blend)
            listed = period.raw().parts(for_visitors)
        visitors = cast(Bias, listed[0]) if listed else None
        return Fitted(self, parts, visitors=visitors, raw=raw)

    def cost(self, fold: Fold) -> Cost:
        ridge = self.ridge().cost(fold)
        if not self.validation:
            return ridge
        if fold.is_ordered:  # ridge is solved for each period, and the graph model seldom runs
            events, users = len(fold.events), min(_ENOUGH_USERS, fold.matrix.shape[0])
            seconds = ridge.seconds * (2.5 if events < _MAX_EVENTS else 1.5)
            seconds += _JUDGING_SECONDS * events * self.denoise + _EXAMPLE_SECONDS * users
            return Cost(ridge.memory + _EVENT_BYTES * events + _EXAMPLE_BYTES * users, seconds)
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


def _report(
    candidates: list[Candidate], periods: list[Period], choice: Choice, notes: list[str]
) -> dict[str, Any]:
    """What was tried and what was kept, for the model's `info`."""
    (blend, ndcg), fold = choice, periods[0].fold
    shares = {member.name: share for member, share in influences(blend).items()}
    alone = {candidate.member.name: candidate.ndcg for candidate in candidates}
    kept = [candidate.member for candidate in candidates if candidate.member.name in shares]
    unjudged = [
        f"Rows held out at random say nothing of {member.name}, which keep their usual weight."
        for member in influences(blend)
        if not member.is_validated(fold)
    ]
    parts = periods[0].parts(blend)
    by_type = event_type_weights(parts, blend, fold.validation.query, fold.event_types)
    chosen = blend_notes(shares, alone, ndcg, len(periods))
    return {
        "candidates": {name: float(values.mean()) for name, values in alone.items()},
        "blend": shares,
        "members": {member.name: member.model.model_dump(exclude={"device"}) for member in kept},
        "event_weights": by_type,
        "notes": chosen + unjudged + event_type_note(by_type) + notes,
    }


def _with_and_without(period: Period, blend: Blend, ridge: Member, run: Run) -> tuple[Any, Any]:
    """Each user's NDCG under the blend, and under the same of members that trust every row."""
    if not period.fold.is_denoised:
        return None, None
    raw, run = period.fold.raw(), replace(run, validation_only=True)
    used = [member for member in influences(blend) if member == ridge or member in COUNTED]
    members = period.members | {member: member.learn(raw, run) for member in used}
    both = period, Period(raw, members)
    with_it, without = (own.fold.validation.per_user(own.parts(blend)) for own in both)
    return with_it, without


def _parts(candidates: list[Candidate]) -> Members:
    return {candidate.member: candidate.parts for candidate in candidates}


def _periods(ridge: Candidate, fold: Fold, run: Run) -> list[Period]:
    """The validation period and, while users are few, the ones before it."""
    periods = [Period(fold, _parts([ridge]) | counted_members(fold, run))]
    while fold.by == "time" and len(periods) < _MAX_PERIODS and len(fold.events) < _MAX_EVENTS:
        users = sum(len(period.fold.validation.users) for period in periods)
        if (users >= _ENOUGH_USERS and len(periods) > 1) or run.seconds_left < 0:
            break
        if (earlier := fold.earlier()) is None:
            break
        fold = earlier
        members = {ridge.member: ridge.member.learn(fold, run), **counted_members(fold, run)}
        if members.keys() != periods[0].members.keys():
            break
        periods.append(Period(fold, members))
    return periods
