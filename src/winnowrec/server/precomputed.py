"""A table of ready lists for a model's most active users."""

import numpy as np

from winnowrec.recommender import Recommender

DEPTH = 50  # of a list in the table
_BLOCK_SCORES = 1 << 22


class Precomputed:
    """One thread fills the table a block at a time, while others read the finished part."""

    def __init__(self, model: Recommender, users: int) -> None:
        self._model = model
        activity = np.diff(model.scorer.seen.indptr)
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
        model, start = self._model, self.ready
        users = self._queue[start : start + max(16, _BLOCK_SCORES // max(4096, len(model.items)))]
        if len(users):
            query, source = model.router.resolve(users)
            lists = model.router.rank(query, source, DEPTH)
            at, block = (start + lists.row, lists.rank), slice(start, start + len(users))
            self._items[at], self._scores[at] = lists.item, lists.score
            self._lengths[block] = np.bincount(lists.row, minlength=len(users))
            self._sources[block] = source
            self.ready += len(users)
        return len(users) > 0

    def top(
        self, user: int, k: int, denied: np.ndarray | None = None
    ) -> tuple[int, np.ndarray, np.ndarray] | None:
        """The route, items and scores of the user's best `k` outside the sorted `denied`.

        None if the table lacks the user, or too few of their items are left.
        """
        if user < 0 or (slot := self._slot[user]) >= self.ready:
            return None
        length = self._lengths[slot]
        items, scores = self._items[slot, :length], self._scores[slot, :length]
        if denied is not None and len(denied):
            kept = denied.take(denied.searchsorted(items), mode="clip") != items
            items, scores = items[kept], scores[kept]
        if len(items) < k and length == DEPTH:
            return None
        return self._sources[slot], items[:k], scores[:k]
