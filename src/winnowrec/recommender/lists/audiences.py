"""The users who are likeliest to take an item."""

from collections.abc import Iterable
from dataclasses import dataclass, field

import numpy as np

from winnowrec.core.metrics import Lists
from winnowrec.core.sparse import has_entries, row_counts
from winnowrec.recommender.features.history import halved
from winnowrec.recommender.graphs import Graphs
from winnowrec.recommender.lists.ranking import top_of
from winnowrec.recommender.lists.request import Filters
from winnowrec.recommender.scorer import Block, Scorer

_SAMPLED_USERS, _SCORES, _KEPT_EVENTS = 20_000, 1 << 22, 1_000_000
_HALF_LIVES = (1 / 4, 1, 3, 10)  # periods
_SOON, _CUTS = 0.5, 6  # periods ahead, and how many such spans are learned from
_OLDEST = 20  # periods
_START, _PRIOR = np.array([0, 0, 0, 1, 0, 0, 0]), 10  # recent likes, and the pull towards them


@dataclass(frozen=True, eq=False)
class Audiences:
    """Users by their score for an item, times the root of how many items they will soon take.

    A score says how well an item suits a user, and hardly whether they will take anything.
    """

    scorer: Scorer
    _rates: dict[bool, np.ndarray] = field(default_factory=dict)
    _blocks: dict[bool, list[Block]] = field(default_factory=dict)

    def of(self, items: np.ndarray, k: int, filters: Filters, repeats: bool) -> Lists:
        """A list of users for each item. Several items share one pass over the users."""
        if (rates := self._rates.get(repeats)) is None:
            rates = self._rates[repeats] = coming_likes(self.scorer.graphs, repeats)
        if (discounted := self.scorer.graphs.discounted) is not None:
            filters = filters.banning(np.flatnonzero(discounted))
        pieces = []
        for some in self.scorer.blocks(len(items), max(1, _SCORES // len(rates))):
            scores = self._scores(items[some], np.sqrt(rates, dtype=np.float32), repeats)
            filters.select(some).apply(scores)
            lists = top_of(scores, min(k, len(rates)), rates)
            pieces.append(lists._replace(row=lists.row + some.start))
        return Lists.joined(pieces)

    def _scores(self, items: np.ndarray, factors: np.ndarray, repeats: bool) -> np.ndarray:
        scores = np.empty((len(items), len(factors)), np.float32)
        for block in self._everyone(repeats):
            query = block.query
            row, item = np.arange(len(query)).repeat(len(items)), np.tile(items, len(query))
            barred = has_entries(query.excluded, row, item) | (row_counts(query.history) == 0)[row]
            found = block.of_pairs(row, item) * factors[query.known][row]
            scores[:, query.known] = np.where(barred, -np.inf, found).reshape(len(query), -1).T
        return scores

    def _everyone(self, repeats: bool) -> Iterable[Block]:
        """Describing the users takes most of the time, so those of a small log are kept."""
        scorer, users = self.scorer, np.arange(self.scorer.graphs.shape[0])
        blocks = (
            Block(scorer, scorer.query(users[at], repeats)) for at in scorer.blocks(len(users))
        )
        if repeats not in self._blocks and len(scorer.graphs.events) <= _KEPT_EVENTS:
            self._blocks[repeats] = list(blocks)
        return self._blocks.get(repeats, blocks)


def coming_likes(graphs: Graphs, repeats: bool) -> np.ndarray:
    """How many items each user is expected to like soon. Without times, how many they have liked.

    A Poisson regression learns it at a few past moments. Whether someone who was just here comes
    again soon, or not for a while, differs between logs.
    """
    likes, users = graphs.counted.only("time").select(graphs.counted.liked), graphs.shape[0]
    counts = likes.first_of_pair | repeats
    if graphs.scales is None or not graphs.scales.timed:
        return np.bincount(likes.user, counts, users)
    age = np.minimum(graphs.scales.age(likes), _OLDEST)
    drawn = np.random.default_rng(0).random(users)[likes.user] * users < _SAMPLED_USERS
    user, own_age, own_counts, tables, labels = likes.user[drawn], age[drawn], counts[drawn], [], []
    for cut in _SOON * np.arange(1, _CUTS + 1):
        before = own_age > cut
        known, place = np.unique(user[before], return_inverse=True)
        tables.append(_features(place, own_age[before] - cut, own_counts[before], len(known)))
        labels.append(np.bincount(user, own_counts & ~before & (own_age > cut - _SOON))[known])
    weights = _poisson(np.concatenate(tables), np.concatenate(labels))
    return np.exp(_features(likes.user, age, counts, users) @ weights)


def _features(user: np.ndarray, age: np.ndarray, counts: np.ndarray, users: int) -> np.ndarray:
    """Users by a constant, their fading counts, and the ages of their first and latest like."""
    first, last = np.zeros(users, age.dtype), np.full(users, _OLDEST, age.dtype)
    np.maximum.at(first, user, age)
    np.minimum.at(last, user, age)
    fading = (np.bincount(user, counts * halved(age, life), users) + 0.5 for life in _HALF_LIVES)
    return np.column_stack([np.ones(users), *map(np.log, (*fading, first + 1 / 4, last + 1 / 16))])


def _poisson(table: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """Reweighted least squares, from means that lie near the counts."""
    logs = np.log((counts + (counts.sum() + 1) / (len(counts) + 1)) / 2)
    for _ in range(8):
        means = np.exp(logs)
        curvature = (table.T * means) @ table + _PRIOR * np.eye(len(_START))
        sums = table.T @ (means * logs + counts - means) + _PRIOR * _START
        weights = np.linalg.solve(curvature, sums)
        logs = table @ weights
    return weights
