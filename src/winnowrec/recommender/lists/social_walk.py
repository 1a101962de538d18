"""What the people around a user have. It needs no training, so it serves every model."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.sparse import csr_array

from winnowrec.core.metrics import hit_table, ndcg
from winnowrec.core.significance import beats
from winnowrec.core.sparse import (
    entry_rows,
    largest_in_rows,
    row_sizes,
    scale_columns,
    scale_rows,
    take_rows,
)
from winnowrec.recommender.parts import Friends
from winnowrec.recommender.query import Query
from winnowrec.recommender.scorer import Scorer, best, contenders

_SECOND_STEP = 6.0  # the second step's weight, divided by the root of the user's friend count
_MAX_VOTERS, _FAN_OUT = 100, 300
_PRIORS = (0.05, 0.3, 1.0, 3.0, 10.0, 30.0)
_TIMED_PRIORS = (100.0, 1000.0)  # friends' old items can say far less than what is popular now
_MIN_TRIED, _MAX_TRIED, _CANDIDATES, _TOP = 50, 1000, 2000, 20


@dataclass(frozen=True, eq=False, kw_only=True)
class SocialWalk(Friends):
    """The share of a user's friends, and friends of friends, who have the item.

    Each counts by the chance that a walk of one or two steps from the user ends there,
    over the root of their own number of friends: a tie to a hub says little about taste.
    """

    social: csr_array | None
    second_steps: csr_array | None
    """From each user to their friends who have items: the chance of that step."""

    @classmethod
    def of(cls, scorer: Scorer) -> Self:
        """The walk on a model's ties. From a hub it reaches only the least connected friends."""
        steps = social = scorer.social
        if social is not None:
            sizes = row_sizes(social)
            preference = (row_sizes(scorer.counted.matrix) > 0) / (1 + sizes)
            steps = largest_in_rows(scale_columns(social, preference), _FAN_OUT)
            counts = 1 if scorer.discounted is None else ~scorer.discounted
            steps = scale_rows(scale_columns(steps, 1 + sizes), counts / np.maximum(sizes, 1))
        values = np.ones(scorer.seen.shape[1], np.float32)
        return cls(values=values, social=social, second_steps=steps)

    def votes(self, query: Query, seen: csr_array) -> csr_array:
        walk = _shares(query.friends)
        if self.social is not None and self.second_steps is not None:
            second = scale_rows(walk, _SECOND_STEP / np.sqrt(np.maximum(row_sizes(walk), 1)))
            reached = np.unique(walk.indices)
            walk = walk + second[:, reached] @ take_rows(self.second_steps, reached)
            walk.data /= np.sqrt(1 + _sizes(self.social, walk.indices), dtype=np.float32)
        has_items = _sizes(seen, walk.indices) > 0
        walk.data *= has_items & (walk.indices != query.known[entry_rows(walk)])
        return scale_rows(_shares(largest_in_rows(walk, _MAX_VOTERS)), self.strength(query))


def popularity_weight(walk: SocialWalk, scorer: Scorer) -> float:
    """What everyone's share of an item should count for, beside the walk's 1.

    In some networks friends say much about taste, and in others less than popularity does. So
    each weight is tried on known users, whose items their friends have to guess. With times, they
    have to guess the latest period's items from what came before, beside what was popular then.
    """
    if scorer.social is None:
        return _PRIORS[0]
    if scorer.scales is None or not scorer.scales.timed:
        found = _tried(walk, scorer, scorer.seen, timed=False)
        return max(found, key=lambda prior: found[prior].sum(), default=_PRIORS[0])
    events = scorer.counted
    latest = scorer.scales.age(events) < 1
    past = Scorer([], events.select(~latest), scorer.social)
    if not (found := _tried(walk, past, events.ones(latest & events.liked), timed=True)):
        return _PRIORS[0]
    # A single period is weak evidence, so the friends must clearly help.
    chosen, highest = max(found, key=lambda prior: found[prior].sum()), max(found)
    return chosen if beats(found[chosen], found[highest], 2) else highest


def _tried(
    walk: SocialWalk, scorer: Scorer, wanted: csr_array, timed: bool
) -> dict[float, np.ndarray]:
    """For each weight of popularity, each sampled user's NDCG. Empty if users are too few."""
    assert scorer.social is not None
    users = np.flatnonzero(row_sizes(wanted) * row_sizes(scorer.social))
    if len(newcomers := users[row_sizes(scorer.seen)[users] == 0]) >= _MIN_TRIED:
        users = newcomers
    if len(users) < _MIN_TRIED or not scorer.seen.nnz:
        return {}
    users = np.random.default_rng(0).permutation(users)[:_MAX_TRIED]
    voters, wanted = walk.votes(scorer.query(users), scorer.seen), wanted[users]
    now = scorer.popular_lately.item_vectors[:, 0].astype(np.float64)
    shares = (now * scorer.popularity.sum() / now.sum() / scorer.seen.shape[0]).astype(np.float32)
    items = np.lexsort((-scorer.popularity, -now))[:_CANDIDATES]
    if timed:  # the stale items that friends would put first must be in the running
        items = np.union1d(items, largest_in_rows(voters @ scorer.seen, _TOP // 2).indices)
    votes = (voters @ take_rows(scorer.holders, items).T).toarray()
    shares, wanted, relevant = shares[items], wanted[:, items], np.diff(wanted.indptr)

    def per_user(prior: float) -> np.ndarray:
        scores = votes + np.float32(prior) * shares
        row, item = contenders(scores, _TOP, np.zeros(len(users), np.float32))
        lists = best(row, item, scores[row, item], _TOP, shares)
        return ndcg(hit_table(lists, wanted, _TOP), relevant, _TOP)

    return {prior: per_user(prior) for prior in (*_PRIORS, *(_TIMED_PRIORS if timed else ()))}


def _sizes(matrix: csr_array, rows: np.ndarray) -> np.ndarray:
    return matrix.indptr[rows + 1] - matrix.indptr[rows]


def _shares(matrix: csr_array) -> csr_array:
    totals = matrix.sum(axis=1)
    return scale_rows(matrix, 1 / np.where(totals > 0, totals, 1))
