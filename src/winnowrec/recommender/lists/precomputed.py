"""A table of the engine's lists for a model's most active users."""

from collections.abc import Callable

import numpy as np

from winnowrec.core.sparse import row_counts
from winnowrec.recommender.lists.engine import Engine, OneList
from winnowrec.recommender.lists.request import Audience, Request
from winnowrec.recommender.lists.routing import Route

DEPTH = 50  # of a list in the table
_BLOCK_SCORES = 1 << 22


class Precomputed:
    """One thread fills the table a block at a time, while others read the finished part."""

    def __init__(
        self, engine: Engine, audience_of: Callable[[np.ndarray], Audience], users: int
    ) -> None:
        self._engine, self._audience_of = engine, audience_of
        activity = row_counts(engine.scorer.graphs.seen)
        self._queue = np.argsort(-activity, kind="stable")[:users]
        self._slot = np.full(len(activity), len(self._queue), np.int32)
        self._slot[self._queue] = np.arange(len(self._queue))
        self._items = np.zeros((len(self._queue), DEPTH), np.int32)
        self._scores = np.zeros((len(self._queue), DEPTH), np.float32)
        self._lengths, self._sources = np.zeros((2, len(self._queue)), np.int8)
        self.ready = 0
        """How many users' lists are in the table. It rises only after they are written."""

    def fill(self) -> bool:
        """Rank one more block of users. False if the table was full."""
        start, items = self.ready, self._engine.scorer.graphs.shape[1]
        users = self._queue[start : start + max(16, _BLOCK_SCORES // max(4096, items))]
        if len(users):
            lists, source = self._engine.recommend(Request(self._audience_of(users), DEPTH))
            at, block = (start + lists.row, lists.rank), slice(start, start + len(users))
            self._items[at], self._scores[at] = lists.item, lists.score
            self._lengths[block] = np.bincount(lists.row, minlength=len(users))
            self._sources[block] = source
            self.ready += len(users)
        return len(users) > 0

    def answer(self, request: Request) -> OneList | None:
        """The list of a request for one user with no filter by user, if the table can give it."""
        audience, filters = request.audience, request.filters
        if audience.history or audience.friends is not None or request.repeats or filters.caps:
            return None
        moved = filters.banned is not None and self._engine.usual_reserve is not None
        if request.again or request.reserve or moved:
            return None
        found = self.top(audience.known[0], request.k, filters.banned)
        by_attributes = found and found.source >= Route.POPULAR and audience.segments is not None
        return None if by_attributes else found

    def top(self, user: int, k: int, banned: np.ndarray | None = None) -> OneList | None:
        """The user's best `k` outside the sorted `banned`.

        None if the table lacks the user, or too few of their items are left.
        """
        if user < 0 or (slot := self._slot[user]) >= self.ready:
            return None
        length = self._lengths[slot]
        items, scores = self._items[slot, :length], self._scores[slot, :length]
        if banned is not None and len(banned):
            kept = banned.take(banned.searchsorted(items), mode="clip") != items
            items, scores = items[kept], scores[kept]
        if len(items) < k and length == DEPTH:
            return None
        return OneList(self._sources[slot], items[:k], scores[:k])
