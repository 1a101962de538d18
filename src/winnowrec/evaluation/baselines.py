"""The simple rules that a model has to beat. They rank from the model's own training events."""

from collections.abc import Callable
from functools import cached_property

import numpy as np
from scipy.sparse import csr_array

from winnowrec.core.metrics import Lists
from winnowrec.core.sparse import pair_keys
from winnowrec.data.interactions import Role
from winnowrec.recommender import Query, Recommender, Scorer

Ranker = Callable[[Query, int], Lists]

TITLES = {"popular": "popular", "popular_lately": "popular lately", "own_items": "own items"}
_HALF_LIFE = 0.2  # of an own event's weight, as a share of all training events


def baselines(model: Recommender, repeats: bool) -> dict[str, Ranker]:
    """The baselines by name, without those that would give the same lists as another."""
    scorer = model.scorer
    rankers: dict[str, Ranker] = {"popular": model.by_popularity.rank}
    if scorer.now is not None:
        rankers["popular_lately"] = scorer.popular_lately.rank
    if repeats or (scorer.events.column("role") == Role.INTEREST).any():
        rankers["own_items"] = _OwnItems(scorer).rank
    return rankers


class _OwnItems:
    """A user's own items, by how often and how lately they had them, then popular lately."""

    def __init__(self, scorer: Scorer) -> None:
        self.scorer = scorer

    @cached_property
    def _times(self) -> np.ndarray:
        times = self.scorer.events.column("time")
        return np.sort(times[~np.isnan(times)])

    def _counts(self, query: Query) -> csr_array:
        """Users by items: the decayed number of likes of each item that may be listed."""
        likes = query.events.select(query.events.liked & ~self._hidden[query.events.item])
        time = np.nan_to_num(likes.column("time"), nan=-np.inf)
        age = 1 - np.searchsorted(self._times, time) / max(1, len(self._times))
        counts = csr_array((0.5 ** (age / _HALF_LIFE), (likes.user, likes.item)), likes.shape)
        return csr_array(counts - counts * query.excluded)

    @cached_property
    def _hidden(self) -> np.ndarray:
        return np.isin(np.arange(self.scorer.events.n_items), self.scorer.hidden)

    def rank(self, query: Query, k: int) -> Lists:
        own, rest = self._counts(query).tocoo(), self.scorer.popular_lately.rank(query, k)
        other = ~np.isin(pair_keys(rest.row, rest.item), pair_keys(own.row, own.col))
        row, item = np.append(own.row, rest.row[other]), np.append(own.col, rest.item[other])
        score = np.append(own.data, -rest.rank[other])
        order = np.lexsort((-self.scorer.popularity[item], -score, row))
        rank = np.arange(len(row)) - np.searchsorted(row[order], row[order])
        kept = order[rank < k]
        return Lists(row[kept], item[kept], rank[rank < k], score[kept])
