"""Fitting the blend on validation periods, and scoring it on users whom it did not learn from."""

from collections.abc import Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import torch

from winnowrec.core.significance import beats
from winnowrec.models.auto.blend import Blend, Share, Slot, blended
from winnowrec.models.auto.descent import HELD_ROWS, NEW_USERS, NEXT_PERIOD, Aim, Blender
from winnowrec.models.auto.examples import Examples, examples
from winnowrec.models.auto.members import POPULARITY, REPEATS, Member, Members
from winnowrec.models.auto.terms import WHOLE, terms_of
from winnowrec.recommender import Part
from winnowrec.recommender.features.trends import item_features
from winnowrec.training import Fold, Run
from winnowrec.training.validation import Validation

MIN_USERS = 50
"""With fewer validation users, no comparison of blends means anything."""
_MIN_REPEATS = 20  # held-out repeats, below which their weights are not learned
_DUE_LEADS, _SOME = (3, 100), slice(1000)
_FINISHED = Member("the finished blend")


@dataclass(frozen=True, eq=False)
class Period:
    """A fold, and the members that were learned from it."""

    fold: Fold
    members: Members

    @cached_property
    def features(self) -> np.ndarray:
        return item_features(self.fold.events, self.fold.scales)

    def parts(self, blend: Blend) -> list[Part]:
        return blended(self.members, blend, self.features)

    def raw(self) -> "Period":
        """The same members, with trends that trust every event."""
        return Period(self.fold.raw(), self.members) if self.fold.is_denoised else self

    def slots(self) -> list[Slot]:
        return [
            Slot(member, at, terms_of(part, self.fold))
            for member, parts in self.members.items()
            for at, part in enumerate(parts)
        ]

    @property
    def is_plain(self) -> bool:
        """Whether the members know of nothing but pairs and ties."""
        return not any(member.beyond_pairs for member in self.members)


class Choice(NamedTuple):
    blend: Blend
    ndcg: np.ndarray
    """For each of the latest period's users, with weights that were learned without them."""


def known_users_blend(periods: Sequence[Period], seed: int) -> Choice:
    """The blend for users who have a history. The latest period comes first."""
    latest, validations = periods[0], [period.fold.validation for period in periods]
    slots = [slot for slot in latest.slots() if slot.member.is_validated(latest.fold)]
    aim = NEXT_PERIOD if latest.fold.by == "time" else HELD_ROWS
    choice = _cross_fitted(periods, validations, slots, aim, seed)
    if len(others := [slot for slot in slots if not slot.member.on_trial]) < len(slots):
        without = _cross_fitted(periods, validations, others, aim, seed)
        if len(without.ndcg) >= MIN_USERS and not beats(choice.ndcg, without.ndcg, 1):
            choice = without
    return choice._replace(blend=_with_fallbacks(latest, choice.blend))


def blend_or_member(
    period: Period, choice: Choice | None, scores: Mapping[Member, np.ndarray]
) -> Choice:
    """The blend, unless a member validates above it alone. `scores` has the trained members'."""
    validation = period.fold.validation
    if len(validation.users) >= MIN_USERS:
        popular = validation.per_user(period.parts(_alone(period, POPULARITY)))
        scores = {**scores, POPULARITY: popular}
    best = max(scores, key=lambda member: scores[member].mean())
    if choice:  # its score is that of the halves' weights, so the final weights must pass too
        final = validation.per_user(period.parts(choice.blend))
        if not any(beats(scores[best], ndcg, 0) for ndcg in (choice.ndcg, final)):
            return choice
    blend = _with_fallbacks(period, _alone(period, best))
    alone = all(share.slot.member == best for share in blend)
    return Choice(blend, scores[best] if alone else validation.per_user(period.parts(blend)))


def _alone(period: Period, member: Member) -> Blend:
    """The blend that ranks as this member does. Popularity is recent if there are times."""
    slots = [Slot(member, at, [WHOLE]) for at in range(len(period.members[member]))]
    blend = starting_blend(period, period.fold.validation, slots, recent=not member.personal)
    return [replace(share, influence=1.0) for share in blend]


def _with_fallbacks(period: Period, blend: Blend) -> Blend:
    """The blend with the members that get some weight even where it lacks them."""
    fold, used, blend = period.fold, {share.slot.member for share in blend}, list(blend)
    for slot in period.slots():
        if slot.member not in used and (kept := slot.member.fallback(fold)):
            sample = fold.validation if slot.member.is_validated(fold) else _anyone(fold)
            (share,) = starting_blend(period, sample, [slot], recent=False)
            blend.append(replace(share, weights=share.weights * kept, influence=0.0))
    return blend


def usual_blend(period: Period) -> Blend:
    """The blend of every member, where nothing is held out."""
    return starting_blend(period, _anyone(period.fold), period.slots(), period.fold.is_ordered)


def _anyone(fold: Fold) -> Validation:
    """A sample of users with their likes as targets, which shows only how large scores are."""
    return Validation(fold.graphs, fold.matrix, fold.seed, repeats=True)


def new_users_blend(periods: Sequence[Period], seed: int) -> Choice | None:
    """The blend of popularity alone, for the users who first came in each period.

    Strays follow what is popular, so here they do no harm, and every event counts.
    """
    periods = [period.raw() for period in periods if period.fold.newcomers is not None]
    validations = [v for period in periods if (v := period.fold.newcomers) is not None]
    if not periods:
        return None
    return _cross_fitted(periods, validations, [Slot(POPULARITY, 0, [WHOLE])], NEW_USERS, seed)


def starting_blend(
    period: Period, validation: Validation, slots: Sequence[Slot], recent: bool
) -> Blend:
    """The blend before any evidence. Some users' scores show how large each member's are."""
    found = examples(validation, period.members, slots, period.features, [], 200)
    return Blender(found, slots, recent).blend(found)


def repeats_blend(
    periods: Sequence[Period], validations: Sequence[Validation], blend: Blend, run: Run, seed: int
) -> Blend:
    """The weights of what a user already took, for lists with repeats, beside a fixed blend."""
    validations = [replace(validation, repeats=True) for validation in validations]
    taken = [v.wanted.multiply(replace(v.query, repeats=False).excluded) for v in validations]
    if sum(pairs.nnz for pairs in taken) < _MIN_REPEATS:
        return []
    learned = REPEATS.learn(min((p.fold for p in periods), key=lambda f: len(f.events)), run)
    repeats = [[part.recounted(period.fold.graphs) for part in learned] for period in periods]
    terms, pieces = terms_of(repeats[0][0], periods[0].fold), []
    slots = [Slot(_FINISHED, -1, [WHOLE]), Slot(REPEATS, 0, terms)]
    for period, validation, again in zip(periods, validations, repeats, strict=True):
        members = {_FINISHED: period.parts(blend), REPEATS: again[:1]}
        listed = [(members[_FINISHED], 50), (again[:1], 100)]
        pieces.append(examples(validation, members, slots, period.features, listed))
    found = Examples.joined(pieces)
    blender = Blender(found, slots, True)
    for lap in range(2):
        blender.descend(found, torch.arange(len(found)), seed + lap)
    lists, share = blender.blend(found)
    unit = lists.weights[0] * np.exp(lists.trend[-1])
    options = [replace(share, weights=share.weights / unit)] if unit > 0 else []
    if len(learned) > 1:
        options += _due_first(periods[0].parts(blend), repeats[0][1], validations[0], share)

    def score(option: Share) -> float:
        return sum(
            v.per_user(
                [*p.parts(blend), option.applied(own[option.slot.part], p.features)], _SOME
            ).sum()
            for p, v, own in zip(periods, validations, repeats, strict=True)
        )

    return [max(options, key=score)] if len(options) > 1 else options


def _due_first(finished: list[Part], due: Part, validation: Validation, like: Share) -> list[Share]:
    """The chances that items are due, as they are, near or far above the finished blend.

    Descent would bend them to fit all items, which costs the top of a grocer's lists.
    """
    query = validation.query.select(_SOME)
    usual, own = (np.abs(validation.lists(p, query, 1).score).mean() for p in (finished, [due]))
    slot, unit = Slot(REPEATS, 1, [WHOLE]), np.array([usual / own if usual * own else 1.0])
    return [Share(slot, lead * unit, 0, 0, 0 * like.trend, like.influence) for lead in _DUE_LEADS]


def _cross_fitted(
    periods: Sequence[Period],
    validations: Sequence[Validation],
    slots: list[Slot],
    aim: Aim,
    seed: int,
) -> Choice:
    """Each half of the latest users is scored with weights from all the other examples."""
    options = (True, False) if periods[0].fold.is_ordered else (False,)
    starts = {way: starting_blend(periods[0], validations[0], slots, way) for way in options}
    scores = {way: validations[0].per_user(periods[0].parts(starts[way])) for way in options}
    recent = options[0] and not beats(scores[False], scores[True], 2)
    start, unlearned = starts[recent], scores[recent]
    pieces = [
        examples(validation, period.members, slots, period.features, likely(period, start))
        for period, validation in zip(periods, validations, strict=True)
    ]
    latest, found = len(pieces[0]), Examples.joined([p.tempered(aim.tempering) for p in pieces])
    del pieces
    rows, ndcg = torch.arange(len(found)), np.empty(len(validations[0].users))
    blender = Blender(found, slots, recent, aim)
    halves = [deepcopy(blender), deepcopy(blender)]
    for half, learner in enumerate(halves):
        learner.descend(found, rows[(rows >= latest) | (rows % 2 != half)], seed)
        users = slice(half, None, 2)
        ndcg[users] = validations[0].per_user(periods[0].parts(learner.blend(found)), users)
    if beats(unlearned, ndcg, 2):
        return Choice(start, unlearned)
    for name, change in blender.change.items():
        change.data = (halves[0].change[name].data + halves[1].change[name].data) / 2
    blender.polish(found, rows, seed + 1)
    return Choice(blender.blend(found), ndcg)


def likely(period: Period, start: Blend) -> list[tuple[list[Part], int]]:
    """What fills the shortlist: the starting blend's personal members, and popularity."""
    popular = [share for share in start if not share.slot.member.personal]
    personal = [share for share in start if share.slot.member.personal]
    if not personal:
        return [(period.parts(popular), 120)]
    return [(period.parts(personal), 100), (period.parts(popular), 40)]
