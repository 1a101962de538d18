"""Fitting the blend on validation periods, and scoring it on users whom it did not learn from."""

from collections.abc import Sequence
from copy import deepcopy
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import torch

from winnowrec.core.significance import beats
from winnowrec.models.auto.blend import Blend, Slot, blended
from winnowrec.models.auto.descent import Blender
from winnowrec.models.auto.examples import Examples, examples
from winnowrec.models.auto.members import (
    ATTRIBUTES,
    POPULARITY,
    REPEATS,
    VIEWED,
    Members,
    is_ordered,
)
from winnowrec.models.auto.terms import WHOLE, terms_of
from winnowrec.recommender import AnyPart
from winnowrec.recommender.features.trends import item_features
from winnowrec.recommender.parts import OwnItems
from winnowrec.training import Fold
from winnowrec.training.validation import Validation

_Q_KNOWN, _Q_NEW = 0.4, 0.55  # new users all share one list, so only its very top matters
MIN_USERS = 50
"""With fewer validation users, no comparison of blends means anything."""
_TRACE = 0.02  # of the attributes' starting weight
_NEGLIGIBLE = 0.02  # a member with less influence is left out
_MIN_REPEATS = 20  # held-out repeats, below which their weights are not learned
_LISTS = "lists"


@dataclass(frozen=True, eq=False)
class Period:
    """A fold, and the members that were learned from it."""

    fold: Fold
    members: Members

    @cached_property
    def features(self) -> np.ndarray:
        return item_features(self.fold.events, self.fold.scales)

    def parts(self, blend: Blend) -> list[AnyPart]:
        return blended(self.members, blend, self.features)

    def slots(self) -> list[Slot]:
        return [
            Slot(name, at, terms_of(part, self.fold))
            for name, parts in self.members.items()
            for at, part in enumerate(parts)
        ]


class Choice(NamedTuple):
    blend: Blend
    ndcg: np.ndarray
    """For each of the latest period's users, with weights that were learned without them."""


def known_users_blend(periods: Sequence[Period], seed: int) -> Choice:
    """The blend for users who have a history. The latest period comes first.

    Attributes must prove that they help. If not, they keep only a trace of a weight, which still
    orders the items that have no events.
    """
    validations, slots = [period.fold.validation for period in periods], periods[0].slots()
    choice = _cross_fitted(periods, validations, slots, _Q_KNOWN, seed)
    if not (described := [slot for slot in slots if slot.member == ATTRIBUTES]):
        return choice
    others = [slot for slot in slots if slot.member != ATTRIBUTES]
    without = _cross_fitted(periods, validations, others, _Q_KNOWN, seed)
    if len(without.ndcg) < MIN_USERS or beats(choice.ndcg, without.ndcg, 1):
        return choice
    (share,) = starting_blend(periods[0], validations[0], described, recent=False)
    trace = replace(share, weights=share.weights * _TRACE, influence=0.0)
    return without._replace(blend=[*without.blend, trace])


def new_users_blend(periods: Sequence[Period], seed: int) -> Choice | None:
    """The blend of popularity alone, for the users who first came in each period."""
    periods = [period for period in periods if period.fold.newcomers is not None]
    validations = [v for period in periods if (v := period.fold.newcomers) is not None]
    if not periods:
        return None
    return _cross_fitted(periods, validations, [Slot(POPULARITY, 0, [WHOLE])], _Q_NEW, seed)


def starting_blend(
    period: Period, validation: Validation, slots: Sequence[Slot], recent: bool
) -> Blend:
    """The blend before any evidence. Some users' scores show how large each member's are."""
    found = examples(validation, period.members, slots, period.features, [], 200)
    return Blender(found, slots, recent).blend(found)


def repeats_member(fold: Fold) -> Members:
    return {REPEATS: [replace(OwnItems.of(fold.events, fold.scales), taken=True)]}


def repeats_blend(periods: Sequence[Period], blend: Blend, seed: int) -> Blend:
    """The weights of the user's own items in lists with repeats, beside a blend that is fixed."""
    validations = [replace(period.fold.validation, repeats=True) for period in periods]
    taken = [v.wanted.multiply(replace(v.query, repeats=False).excluded) for v in validations]
    if sum(pairs.nnz for pairs in taken) < _MIN_REPEATS:
        return []
    own = repeats_member(periods[0].fold)[REPEATS][0]
    slots, pieces = (
        [Slot(_LISTS, -1, [WHOLE]), Slot(REPEATS, 0, terms_of(own, periods[0].fold))],
        [],
    )
    for period, validation in zip(periods, validations, strict=True):
        members = {_LISTS: period.parts(blend), **repeats_member(period.fold)}
        likely = [(members[_LISTS], 50), (members[REPEATS], 100)]
        pieces.append(examples(validation, members, slots, period.features, likely))
    found = Examples.joined(pieces)
    blender = Blender(found, slots, True)
    for lap in range(2):
        blender.descend(found, torch.arange(len(found)), seed + lap)
    lists, share = blender.blend(found)
    unit = lists.weights[0] * np.exp(lists.trend[-1])
    return [replace(share, weights=share.weights / unit)] if unit > 0 else []


def _cross_fitted(
    periods: Sequence[Period],
    validations: Sequence[Validation],
    slots: list[Slot],
    q: float,
    seed: int,
) -> Choice:
    """Each half of the latest users is scored with weights from all the other examples."""
    options = (True, False) if is_ordered(periods[0].fold) else (False,)
    starts = {way: starting_blend(periods[0], validations[0], slots, way) for way in options}
    scores = {way: validations[0].per_user(periods[0].parts(starts[way])) for way in options}
    recent = options[0] and not beats(scores[False], scores[True], 1)
    start, unlearned = starts[recent], scores[recent]
    pieces = [
        examples(validation, period.members, slots, period.features, _likely(period, start))
        for period, validation in zip(periods, validations, strict=True)
    ]
    latest, found = len(pieces[0]), Examples.joined(pieces)
    del pieces
    rows, ndcg = torch.arange(len(found)), np.empty(len(validations[0].users))
    blender = Blender(found, slots, recent, q)
    halves = [deepcopy(blender), deepcopy(blender)]
    for half, learner in enumerate(halves):
        learner.descend(found, rows[(rows >= latest) | (rows % 2 != half)], seed)
        users = slice(half, None, 2)
        ndcg[users] = validations[0].per_user(periods[0].parts(learner.blend(found)), users)
    if beats(unlearned, ndcg, 2):
        return Choice(start, unlearned)
    for name, change in blender.change.items():
        change.data = (halves[0].change[name].data + halves[1].change[name].data) / 2
    influence = blender.influence(found)
    for at, slot in enumerate(slots):
        total = sum(influence[n] for n, other in enumerate(slots) if other.member == slot.member)
        blender.active[at] = bool(
            total >= _NEGLIGIBLE or slot.member in (ATTRIBUTES, POPULARITY, VIEWED)
        )
    blender.descend(found, rows, seed + 1)
    return Choice(blender.blend(found), ndcg)


def _likely(period: Period, start: Blend) -> list[tuple[list[AnyPart], int]]:
    """What fills the shortlist: the starting blend's personal members, and popularity."""
    popular = [share for share in start if share.slot.member == POPULARITY]
    personal = [share for share in start if share.slot.member != POPULARITY]
    if not personal:
        return [(period.parts(popular), 120)]
    return [(period.parts(personal), 100), (period.parts(popular), 40)]
