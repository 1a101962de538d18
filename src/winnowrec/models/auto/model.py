"""The default model: it tunes its members, blends them, and learns them again from every row."""

import logging
import time
from dataclasses import dataclass, replace

from winnowrec.core.memory import available_memory
from winnowrec.core.significance import beats
from winnowrec.core.sparse import half_precision
from winnowrec.models.auto.blend import Blend, influences
from winnowrec.models.auto.choice import (
    MIN_USERS,
    Choice,
    Period,
    known_users_blend,
    new_users_blend,
    repeats_blend,
    repeats_member,
    starting_blend,
)
from winnowrec.models.auto.contest import Contest
from winnowrec.models.auto.members import (
    ATTRIBUTES,
    RIDGE,
    TRANSITIONS,
    VIEWED,
    Members,
    counted_members,
    has_ties,
    is_ordered,
)
from winnowrec.models.auto.notes import blend_notes, event_type_note, event_type_weights
from winnowrec.models.dcdsr import DCDSR
from winnowrec.models.denoising import QUICK
from winnowrec.models.linear.ridge import Ridge
from winnowrec.models.rocse import RocSE
from winnowrec.recommender import AnyPart, Bias, Factors
from winnowrec.training import Cost, Fitted, Fold, Model, Run, setting
from winnowrec.training.validation import Validation

log = logging.getLogger(__name__)

_SEARCH_SHARE = 0.3  # of the budget, for the ridge model's settings
_MAX_PERIODS = 3
_ENOUGH_USERS = 4000  # in all validation periods together
_MAX_EVENTS = 2_000_000  # with more, one period is plenty
_EXAMPLE_BYTES = 150_000  # for each validation user
_TASTE = 0.9  # of the blend's score: what ridge alone must reach for a graph model to be tried


class Auto(Model):
    """Blends ridge, a graph model, trends, order and attributes. The default."""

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
        return (DCDSR if has_ties(fold) else RocSE)(patience=2, **QUICK, **settings).sized(fold)

    def learn(self, fold: Fold, run: Run) -> Fitted:
        members = {RIDGE: list(self.ridge().learn(fold, run).parts), **counted_members(fold)}
        if _is_plain(members):
            note = (
                "With no validation there is nothing to choose by: this is ridge, as usually set."
            )
            return Fitted(self, members[RIDGE], report={"notes": [note]})
        period = Period(fold, members)
        anyone = Validation(fold.base, fold.matrix, self.seed, repeats=True)
        parts = period.parts(starting_blend(period, anyone, period.slots(), is_ordered(fold)))
        note = "With no validation there is nothing to choose by: the blend has its usual weights."
        return Fitted(self, parts, report={"notes": [note]})

    def tune(self, fold: Fold, run: Run) -> Fitted:
        contest = Contest(fold, replace(run, deadline=time.monotonic() + self.budget))
        contest.enter_ridge(self.ridge(), _SEARCH_SHARE * self.budget)
        if fold.by not in ("time", "order"):
            contest.enter_graph(self.graph_model(fold))
        periods = self._periods(contest)
        blend, ndcg = self._choose_blend(contest, periods) or ([], contest.entries[RIDGE].ndcg)
        used = influences(blend) or {RIDGE: 1.0}
        models = {name: entry.model for name, entry in contest.entries.items() if name in used}
        alone = {name: entry.ndcg for name, entry in contest.entries.items()}
        visitors = new_users_blend(periods, self.seed) if fold.newcomers else None
        periods = [period for period in periods if used.keys() <= period.members.keys()]
        parts, by_type = periods[0].members[RIDGE], {}
        if blend:
            parts = periods[0].parts(blend)
            by_type = event_type_weights(parts, blend, fold.validation.query, fold.event_types)
            blend = blend + repeats_blend(periods, blend, self.seed)
        notes = blend_notes(used, alone, ndcg, len(periods)) + event_type_note(by_type)
        report = {
            "candidates": {name: float(scores.mean()) for name, scores in alone.items()},
            "blend": used,
            "members": {name: m.model_dump(exclude={"device"}) for name, m in models.items()},
            "event_weights": by_type,
            "notes": notes + contest.notes,
        }
        plan = Plan(self, models, blend, visitors.blend if visitors else [], contest.variant)
        tuned = Fitted(self, parts, float(ndcg.mean()), contest.history, report, plan.learn)
        return replace(tuned, visitor_score=float(visitors.ndcg.mean())) if visitors else tuned

    def _periods(self, contest: Contest) -> list[Period]:
        """The validation period and, while users are few, the ones before it with ridge alone."""
        fold, ridge = contest.fold, contest.entries[RIDGE].model
        trained = {name: entry.parts for name, entry in contest.entries.items()}
        periods = [Period(fold, trained | counted_members(fold))]
        while fold.by == "time" and len(periods) < _MAX_PERIODS and len(fold.events) < _MAX_EVENTS:
            users = sum(len(period.fold.validation.users) for period in periods)
            if (users >= _ENOUGH_USERS and len(periods) > 1) or contest.left() < 0:
                break
            if (earlier := fold.earlier()) is None:
                break
            fold, parts = earlier, list(ridge.learn(ridge.weighed(earlier), contest.run).parts)
            members = {RIDGE: parts} | counted_members(fold)
            if members.keys() != periods[0].members.keys():
                break
            periods.append(Period(fold, members))
        return periods

    def _choose_blend(self, contest: Contest, periods: list[Period]) -> Choice | None:
        """The blend, unless ridge does as well alone. A graph model may join the first period."""
        fold, latest, ridge = contest.fold, periods[0], contest.entries[RIDGE]
        plain = _is_plain(latest.members)
        if plain and len(fold.validation.users) < MIN_USERS:
            return None
        log.info("Blending %s.", ", ".join(latest.members))
        choice = known_users_blend(periods, self.seed)
        if fold.by in ("time", "order"):
            graph = self.graph_model(fold)
            if ridge.ndcg.mean() < _TASTE * choice.ndcg.mean():
                contest.notes.append(
                    f"Left out {graph.name}: like ridge, it learns lasting tastes, and here what "
                    "is recent says more."
                )
                return choice
            contest.enter_graph(graph)
            if graph.name in contest.entries:
                wider = Period(
                    fold, latest.members | {graph.name: contest.entries[graph.name].parts}
                )
                if beats((other := known_users_blend([wider], self.seed)).ndcg, choice.ndcg, 1):
                    periods[0], choice = wider, other
            contest.entries[RIDGE] = ridge  # the one that the blend's weights were learned for
        return None if plain and not beats(choice.ndcg, ridge.ndcg, 0) else choice

    def cost(self, fold: Fold) -> Cost:
        ridge = self.ridge().cost(fold)
        if not self.validation:
            return ridge
        if is_ordered(fold):  # ridge is solved for each period, and the graph model seldom runs
            examples = _EXAMPLE_BYTES * min(_ENOUGH_USERS, fold.matrix.shape[0])
            return Cost(1.5 * ridge.memory + examples, 2.5 * ridge.seconds)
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
    """Empty if ridge stands alone."""
    visitors: Blend
    variant: str = ""

    def learn(self, fold: Fold, run: Run) -> Fitted:
        members = counted_members(fold) | repeats_member(fold)
        run = replace(run, variant=self.variant)
        for name, model in sorted(self.models.items()):
            log.info("Refitting %s on every row.", name)
            members[name] = [
                _narrowed(part) for part in model.learn(model.weighed(fold), run).parts
            ]
        if not self.blend:
            return Fitted(self.auto, members[RIDGE])
        period = Period(fold, members)
        visitors = next((p for p in period.parts(self.visitors) if isinstance(p, Bias)), None)
        return Fitted(self.auto, period.parts(self.blend), visitors=visitors)


def _is_plain(members: Members) -> bool:
    """Whether the members know of nothing but pairs and ties."""
    return not members.keys() & {TRANSITIONS, VIEWED, ATTRIBUTES}


def _narrowed(part: AnyPart) -> AnyPart:
    """The part with its vectors rounded to 16 bits, as ridge's are, which halves them on disk."""
    if isinstance(part, Factors):
        for table in (part.items, part.own, part.inputs, part.friend_inputs):
            if table is not None:
                half_precision(table)
    return part
