"""The second blend, for users whose latest events are known: it predicts their very next one."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch

from winnowrec.core.significance import beats
from winnowrec.models.auto.blend import Blend, Slot
from winnowrec.models.auto.choice import Period, likely, repeats_blend, starting_blend
from winnowrec.models.auto.descent import NEXT_EVENT, Blender
from winnowrec.models.auto.examples import Examples, examples
from winnowrec.models.auto.members import POPULARITY, Member
from winnowrec.models.auto.terms import WHOLE
from winnowrec.recommender import Part
from winnowrec.recommender.features.trends import FEATURES
from winnowrec.recommender.parts import Transitions
from winnowrec.training import Fold, Run
from winnowrec.training.next_events import cuts

_MIN_MOMENTS = 200
_CHECKED = slice(0, None, 4)  # of each cut's moments, which the first descent does not learn from
_TOTALS = FEATURES.index("users, half-life 4")


class Fresh(NamedTuple):
    blend: Blend
    for_visitors: Blend
    ndcg: np.ndarray
    """For moments that it had not learned from."""
    lasting: np.ndarray
    """That of the blend for a whole period, on the same moments."""


def next_event_blend(
    period: Period, lasting: Blend, left_out: Member | None, run: Run
) -> Fresh | None:
    """The blend of the period's members but one. None unless it beats the `lasting` blend."""
    found = [(_moved_on(period, fold), v) for fold, v in cuts(period.fold)]
    usable = [(cut, validation) for cut, validation in found if len(validation.users)]
    if sum(len(validation.users) for _, validation in usable) < _MIN_MOMENTS:
        return None
    slots, seed = [slot for slot in period.slots() if slot.member != left_out], period.fold.seed
    start = starting_blend(*usable[0], slots, recent=True)
    pieces = [
        examples(v, cut.members, slots, cut.features, likely(cut, start)) for cut, v in usable
    ]
    checked = torch.cat([torch.arange(len(piece)) % _CHECKED.step == 0 for piece in pieces])
    joined, rows = Examples.joined(pieces), torch.arange(len(checked))
    del pieces
    blender = Blender(joined, slots, True, NEXT_EVENT)
    blender.descend(joined, rows[~checked], seed)
    ndcg, old = (
        np.concatenate([v.per_user(cut.parts(blend), _CHECKED) for cut, v in usable])
        for blend in (blender.blend(joined), lasting)
    )
    if not beats(ndcg, old, 0):
        return None
    blender.polish(joined, rows[checked], seed + 1)
    blend = blender.blend(joined)
    periods, validations = zip(*usable, strict=True)
    repeats = repeats_blend(periods, validations, blend, run, seed)
    return Fresh(blend + repeats, _trend_alone(joined.select(rows[::2]), seed), ndcg, old)


def _moved_on(period: Period, cut: Fold) -> Period:
    """The members as a live server would have them by then, with what followed what since."""
    if cut is period.fold:
        return period
    moved, times = Period(cut, dict(period.members)), cut.events.column("time")
    recent = cut.events.select(times > np.nanmax(period.fold.events.column("time")))
    totals = [np.expm1(some.features[:, _TOTALS]) for some in (period, moved)]
    for member, parts in period.members.items() if len(recent) else ():
        moved.members[member] = [
            part.with_recent(recent, cut.scales, *totals) if isinstance(part, Transitions) else part
            for part in parts
        ]
    return moved


def _trend_alone(found: Examples, seed: int) -> Blend:
    """What comes next for somebody of whom nothing is known."""
    found = replace(found, scores=(found.log_counts > -torch.inf)[:, None].float())
    found = replace(found, users=torch.zeros_like(found.users))
    blender = Blender(found, [Slot(POPULARITY, 0, [WHOLE])], True, NEXT_EVENT)
    blender.descend(found, torch.arange(len(found)), seed)
    return blender.blend(found)


def with_fresh(period: Period, lasting: Blend, fresh: Blend) -> list[Part]:
    """The parts of either blend, each with both of its weightings."""

    def by_place(blend: Blend) -> dict[tuple[Member, int], Part]:
        places = [(share.slot.member, share.slot.part) for share in blend]
        return dict(zip(places, period.parts(blend), strict=True))

    def absent(part: Part, own: dict[tuple[Member, int], Part]) -> Part:
        """A blend that has learned nothing about repeats borrows the other's weights for them."""
        borrowed = part.for_repeats and not any(other.for_repeats for other in own.values())
        return part if borrowed else part.scaled(0)

    old, new = by_place(lasting), by_place(fresh)
    return [
        replace(
            old.get(at) or absent(part, old), fresh=(new.get(at) or absent(part, new)).weighting
        )
        for at, part in (old | new).items()
    ]
