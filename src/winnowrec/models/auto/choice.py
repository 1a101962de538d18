"""One member or a blend, whichever validation supports."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from winnowrec.core.significance import beats
from winnowrec.core.sparse import entry_rows, row_sizes
from winnowrec.models.auto.blend import Blend, Members, Share, blended, fit_blend
from winnowrec.recommender import AnyPart, Bias, Friends
from winnowrec.training.shortlist import Shortlist
from winnowrec.training.validation import Validation

_MIN_USERS = 50  # with fewer, no blend is fitted
_LEADER_PLACES, _OTHER_PLACES = 80, 20


class Choice(NamedTuple):
    blend: Blend
    ndcg: np.ndarray
    """For each validation user."""
    blend_score: float | None
    """What blending scored, chosen or not, if it was tried."""


def choose(
    members: Members, alone: Mapping[str, np.ndarray], validation: Validation, seed: int
) -> Choice:
    """`alone` has each member's NDCG by user. A later member must clearly beat an earlier one.

    The blend is scored on each half of the users with weights from the other half.
    """
    leader, *others = members
    for name in others:
        if beats(alone[name], alone[leader], 2):
            leader = name
    count = len(members[leader])
    single = Choice({leader: Share([1.0] * count, [0.0] * count, 1.0)}, alone[leader], None)
    if len(validation.users) < _MIN_USERS:
        return single
    members = {leader: members[leader], **members}
    shortlist, scores = _shortlisted(members, validation)
    starts = {name: _start(parts) for name, parts in members.items()} | {leader: 1.0}
    activity = torch.from_numpy(row_sizes(validation.query.history))
    everyone, crossed = torch.arange(len(activity)), np.empty(len(activity))

    def fit(users: Tensor) -> Blend:
        return fit_blend(shortlist, scores, starts, activity, users, seed)

    for half in (0, 1):
        parts, rows = blended(members, fit(everyone[1 - half :: 2])), slice(half, None, 2)
        crossed[rows] = validation.per_user(parts, rows)
    if not beats(crossed, single.ndcg, 0):
        return single._replace(blend_score=float(crossed.mean()))
    return Choice(fit(everyone), crossed, float(crossed.mean()))


def _start(parts: Sequence[AnyPart]) -> float:
    """A member's weight before any evidence, beside the leader's 1."""
    return {Bias: 0.0, Friends: 0.03}.get(type(parts[0]), 0.3)


def _shortlisted(members: Members, validation: Validation) -> tuple[Shortlist, dict[str, Tensor]]:
    """The best few items of each member in turn, and every part's scores for them all."""
    scorers = {n: [validation.scorer([part]) for part in parts] for n, parts in members.items()}
    found: dict[str, list[Tensor]] = {name: [] for name in members}
    items, opens = [], []
    for rows in validation.scorer([]).blocks(len(validation.users)):
        query = validation.query.select(rows)
        scores = {n: [torch.from_numpy(s.scores(query)) for s in scorers[n]] for n in members}
        taken = torch.zeros(query.history.shape)
        taken[entry_rows(query.history), query.history.indices] = -torch.inf
        taken[:, validation.absent] = -torch.inf
        tops: list[Any] = []
        for blocks in scores.values():
            count = min(_OTHER_PLACES if tops else _LEADER_PLACES, taken.shape[1])
            tops.append(sum(blocks, taken).topk(count, sorted=False))
            taken.scatter_(1, tops[-1].indices, -torch.inf)
        items.append(torch.cat([top.indices for top in tops], dim=1))
        opens.append(torch.cat([top.values.isfinite() for top in tops], dim=1))
        for name, blocks in scores.items():
            found[name].append(torch.stack([block.gather(1, items[-1]) for block in blocks], dim=2))
    shortlist = Shortlist.of(torch.cat(items), torch.cat(opens), validation.wanted)
    return shortlist, {name: torch.cat(blocks) for name, blocks in found.items()}
