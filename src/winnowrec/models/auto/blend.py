"""The learned weights of a blend, which turn any fold's members into one sum of parts."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from winnowrec.models.auto.members import Member, Members
from winnowrec.models.auto.terms import Term, with_terms
from winnowrec.recommender import Part
from winnowrec.recommender.features.trends import item_scale


class Slot(NamedTuple):
    """One part of one member, and the terms that its score is split into."""

    member: Member
    part: int
    """The position among the member's parts, or -1 for their sum."""
    terms: list[Term]


@dataclass(frozen=True, eq=False)
class Share:
    """How one slot enters the blend. `Part` gives the meaning of the powers and the trend."""

    slot: Slot
    weights: np.ndarray
    """One for each term."""
    activity_power: float
    idle_power: float
    trend: np.ndarray
    influence: float
    """Its share of the spread of a typical user's best scores."""

    def applied(self, part: Part, features: np.ndarray) -> Part:
        part = with_terms(part, self.slot.terms, self.weights).scaled(1, self.activity_power)
        scale = item_scale(features, self.trend)
        return replace(part, idle_power=self.idle_power, trend=self.trend, scale=scale)


Blend = list[Share]


def blended(members: Members, blend: Blend, features: np.ndarray) -> list[Part]:
    """The members' parts with the blend's weights, for items with these features."""
    return [share.applied(members[share.slot.member][share.slot.part], features) for share in blend]


def influences(blend: Blend) -> dict[Member, float]:
    """Each member's share of the spread of a typical user's best scores."""
    total = sum(share.influence for share in blend) or 1.0
    found = dict.fromkeys((share.slot.member for share in blend), 0.0)
    for share in blend:
        found[share.slot.member] += share.influence / total
    return found
