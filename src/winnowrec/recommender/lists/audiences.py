"""The users who are likeliest to take an item."""

import numpy as np

from winnowrec.core.metrics import Lists
from winnowrec.recommender.features.history import halved
from winnowrec.recommender.lists.ranking import score_pairs, top_of
from winnowrec.recommender.lists.request import Filters
from winnowrec.recommender.scorer import Scorer

_HALF_LIFE = 3  # periods
_BLOCK_USERS = 20_000


def audience_of(scorer: Scorer, item: int, k: int, filters: Filters, repeats: bool) -> Lists:
    """One list of users, by their score for the item times the root of their recent likes.

    A score says how well an item suits a user, and hardly whether they will take anything.
    """
    graphs, (users, _) = scorer.graphs, scorer.graphs.shape
    scores, activity = np.empty((2, users), np.float32)
    for rows in scorer.blocks(users, _BLOCK_USERS):
        query = scorer.query(np.arange(users)[rows], repeats)
        events, row = query.events, np.arange(len(query))
        timed = (scales := graphs.scales) is not None and scales.timed
        recency = halved(scales.age(events), _HALF_LIFE) if scales and timed else 1
        activity[rows] = np.bincount(events.user, recency * events.liked, len(query))
        found = score_pairs(scorer, query, row, np.full(len(query), item)) * np.sqrt(activity[rows])
        barred = (query.excluded[:, [item]].toarray()[:, 0] > 0) | (events.matrix.sum(axis=1) == 0)
        scores[rows] = np.where(barred, -np.inf, found)
    if graphs.discounted is not None:
        scores[graphs.discounted] = -np.inf
    filters.apply(scores[None])
    return top_of(scores[None], min(k, users), activity)
