"""The simple rules that a model has to beat. They rank from the model's own training events."""

from collections.abc import Callable

import numpy as np
from scipy.sparse import csr_array

from winnowrec.core.metrics import Lists
from winnowrec.core.sparse import entry_rows, pair_keys
from winnowrec.data.interactions import Role
from winnowrec.recommender import Recommender, Scorer
from winnowrec.recommender.lists.request import Request
from winnowrec.recommender.lists.selection import best

Ranker = Callable[[Request], Lists]

TITLES = {"popular": "popular", "popular_lately": "popular lately", "own_items": "own items"}
_HALF_LIFE = 0.2  # of an own event's weight, as a share of all training events


def baselines(model: Recommender, repeats: bool) -> dict[str, Ranker]:
    """The baselines by name, without those that would give the same lists as another."""

    def by(scorer: Scorer) -> Ranker:
        return lambda request: model.engine.recommend(request, scorer)[0]

    rankers = {"popular": by(model.scorer.popular)}
    if model.graphs.now is not None:
        rankers["popular_lately"] = by(model.scorer.popular_lately)
    if repeats or (model.graphs.events.column("role") == Role.INTEREST).any():
        rankers["own_items"] = _own_items_first(model, by(model.scorer.popular_lately))
    return rankers


def _own_items_first(model: Recommender, then: Ranker) -> Ranker:
    """A user's own items, by how often and how lately they had them, and then the other lists."""
    times = model.graphs.events.column("time")
    times = np.sort(times[~np.isnan(times)])

    def rank(request: Request) -> Lists:
        query = model.scorer.query(request.audience.known, request.repeats)
        listable = ~np.isin(query.events.item, model.scorer.hidden)
        likes = query.events.select(query.events.liked & listable)
        time = np.nan_to_num(likes.column("time"), nan=-np.inf)
        age = 1 - np.searchsorted(times, time) / max(1, len(times))
        own = csr_array((0.5 ** (age / _HALF_LIFE), (likes.user, likes.item)), likes.shape)
        own, rest = csr_array(own - own * query.excluded), then(request)
        rows = entry_rows(own)
        other = ~np.isin(pair_keys(rest.row, rest.item), pair_keys(rows, own.indices))
        row, item = np.append(rows, rest.row[other]), np.append(own.indices, rest.item[other])
        score = np.append(own.data, -rest.rank[other]).astype(np.float32)
        return best(row, item, score, request.k, model.graphs.popularity)

    return rank
