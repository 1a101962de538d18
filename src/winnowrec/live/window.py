"""The defence of a live model: the latest likes, and how much each of them may count."""

import numpy as np

from winnowrec.abuse.caps import capped, newcomers_shares
from winnowrec.recommender.graphs import Graphs

_SHARE, _SIZES = 1 / 32, (500, 2000)  # of a model's likes: the window's size, and its limits
_MOST_LIKES = 50_000
_NEW = 1 / 16  # an account is new if it joined within this share of the model's latest likes
_FEWEST_PACING, _TIMES_THE_USUAL = 20, 10  # of one account's likes in the window


class Window:
    """Its size counts only the likes that pass time, so a flood pushes no others out."""

    def __init__(self, graphs: Graphs) -> None:
        """Start with a model's latest likes or, if it has no times, with any."""
        events, self._trusted = graphs.counted, graphs.trusted
        liked, time = np.flatnonzero(events.liked), np.nan_to_num(events.column("time"))
        liked = np.random.default_rng(0).permutation(liked)
        liked = liked[np.argsort(time[liked], kind="stable")]
        self._new = np.ones(graphs.shape[0] + 1, bool)  # The last is for accounts that it lacks.
        self._new[events.user[time <= time[liked[int((1 - _NEW) * len(liked))]]]] = False
        self._size = int(np.clip(_SHARE * len(liked), *_SIZES))
        at = liked[-self._size :]
        self._likes = np.stack([events.user[at], events.item[at], np.full(len(at), -1)])

    def weigh(
        self, user: np.ndarray, item: np.ndarray, rows: np.ndarray, weights: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Take in the likes in some more rows. No weight rises as the likes around it leave.

        Returns:
            The rows that now weigh less than `weights` says, and their new weights. Then the rows
            that pass no time: ages count events, so one busy account could make all others' old.
        """
        user, item, rows = likes = np.hstack([self._likes, [user, item, rows]])
        order, known = np.lexsort((item, user)), np.maximum(user, -1)
        allowed, place = np.empty(len(rows), np.float32), np.empty(len(rows), np.int64)
        new = self._new[known]
        allowed[order] = capped(user[order], item[order], new[order])
        # A burst on several items makes newcomers look usual, until it has been capped once.
        allowed[new] *= newcomers_shares(np.unique(item, return_inverse=True)[1], new, allowed)
        if self._trusted is not None:
            allowed[(known >= 0) & self._trusted[known]] = 1
        order = np.argsort(user, kind="stable")
        place[order] = np.arange(len(rows)) - user[order].searchsorted(user[order])
        usual = np.median(np.unique(user, return_counts=True)[1])
        idle = place >= max(_FEWEST_PACING, _TIMES_THE_USUAL * usual)
        before = np.where(rows < 0, 1, weights[rows])
        later = np.cumsum((np.minimum(before, allowed) * ~idle)[::-1])
        self._likes = likes[:, -min(int(later.searchsorted(self._size)) + 1, _MOST_LIKES) :]
        lower = (rows >= 0) & (allowed < before)
        return rows[lower], allowed[lower], rows[idle]
