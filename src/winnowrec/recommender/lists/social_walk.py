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
    sizes_of,
    take_rows,
)
from winnowrec.recommender.features.trends import users_lately
from winnowrec.recommender.graphs import Graphs
from winnowrec.recommender.lists.ranking import top_of
from winnowrec.recommender.parts import Friends
from winnowrec.recommender.query import Query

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
    def of(cls, graphs: Graphs) -> Self:
        """The walk on a model's ties. From a hub it reaches only the least connected friends."""
        steps = social = graphs.social
        if social is not None:
            sizes = row_sizes(social)
            preference = (row_sizes(graphs.counted.matrix) > 0) / (1 + sizes)
            steps = largest_in_rows(scale_columns(social, preference), _FAN_OUT)
            counts = 1 if graphs.discounted is None else ~graphs.discounted
            steps = scale_rows(scale_columns(steps, 1 + sizes), counts / np.maximum(sizes, 1))
        values = np.ones(graphs.seen.shape[1], np.float32)
        return cls(values=values, social=social, second_steps=steps)

    def votes(self, query: Query) -> csr_array:
        walk = _shares(query.friends)
        if self.social is not None and self.second_steps is not None:
            second = scale_rows(walk, _SECOND_STEP / np.sqrt(np.maximum(row_sizes(walk), 1)))
            reached = np.unique(walk.indices)
            walk = walk + second[:, reached] @ take_rows(self.second_steps, reached)
            walk.data /= np.sqrt(1 + sizes_of(self.social, walk.indices), dtype=np.float32)
        has_items = sizes_of(query.graphs.counted.matrix, walk.indices) > 0
        walk.data *= has_items & (walk.indices != query.known[entry_rows(walk)])
        return scale_rows(_shares(largest_in_rows(walk, _MAX_VOTERS)), self.strength(query))


def popularity_weight(walk: SocialWalk, graphs: Graphs) -> float:
    """What everyone's share of an item should count for, beside the walk's 1.

    In some networks friends say much about taste, and in others less than popularity does. So
    each weight is tried on known users, whose items their friends have to guess. With times, they
    have to guess the latest period's items from what came before, beside what was popular then.
    """
    if graphs.social is None:
        return _PRIORS[0]
    if graphs.scales is None or not graphs.scales.timed:
        found = _tried(walk, graphs, graphs.seen, timed=False)
        return max(found, key=lambda prior: found[prior].sum(), default=_PRIORS[0])
    events = graphs.counted
    latest = graphs.scales.age(events) < 1
    past = Graphs(events.select(~latest), graphs.social)
    if not (found := _tried(walk, past, events.ones(latest & events.liked), timed=True)):
        return _PRIORS[0]
    # A single period is weak evidence, so the friends must clearly help.
    chosen, highest = max(found, key=lambda prior: found[prior].sum()), max(found)
    return chosen if beats(found[chosen], found[highest], 2) else highest


def _tried(
    walk: SocialWalk, graphs: Graphs, wanted: csr_array, timed: bool
) -> dict[float, np.ndarray]:
    """For each weight of popularity, each sampled user's NDCG. Empty if users are too few."""
    assert graphs.social is not None
    users = np.flatnonzero(row_sizes(wanted) * row_sizes(graphs.social))
    if len(newcomers := users[row_sizes(graphs.seen)[users] == 0]) >= _MIN_TRIED:
        users = newcomers
    if len(users) < _MIN_TRIED or not graphs.seen.nnz:
        return {}
    users = np.random.default_rng(0).permutation(users)[:_MAX_TRIED]
    voters, wanted = walk.votes(Query.of(graphs, users)), wanted[users]
    now = users_lately(graphs.counted).astype(np.float64)
    shares = (now * graphs.popularity.sum() / now.sum() / graphs.seen.shape[0]).astype(np.float32)
    items = np.lexsort((-graphs.popularity, -now))[:_CANDIDATES]
    if timed:  # the stale items that friends would put first must be in the running
        items = np.union1d(items, largest_in_rows(voters @ graphs.seen, _TOP // 2).indices)
    votes = (voters @ take_rows(graphs.holders, items).T).toarray()
    shares, wanted, relevant = shares[items], wanted[:, items], np.diff(wanted.indptr)

    def per_user(prior: float) -> np.ndarray:
        lists = top_of(votes + np.float32(prior) * shares, _TOP, shares)
        return ndcg(hit_table(lists, wanted, _TOP), relevant, _TOP)

    return {prior: per_user(prior) for prior in (*_PRIORS, *(_TIMED_PRIORS if timed else ()))}


def _shares(matrix: csr_array) -> csr_array:
    totals = matrix.sum(axis=1)
    return scale_rows(matrix, 1 / np.where(totals > 0, totals, 1))
