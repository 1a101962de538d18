"""What a shop's lists need from the whole log: its baskets, and its new items."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from winnowrec.core.sparse import firsts, row_counts
from winnowrec.data.interactions import Interactions, Role
from winnowrec.recommender.graphs import Graphs
from winnowrec.recommender.lists.item_table import ItemTable
from winnowrec.recommender.lists.similarity import Space

_IN_BASKETS = 0.1  # of the events; with fewer in baskets of several items, histories stand in
_CHANCE = 100  # impressions, after which an item that nobody took is no longer new
_NEW_SHARE = 0.05  # of the places, if new items had at least this share of the latest likes
_BACKLOG = 4  # periods: more new items than arrive in so many are taken for dead stock


@dataclass(frozen=True, eq=False)
class Shelves:
    """Each is counted on first use. A live model keeps them while its engine is renewed."""

    graphs: Graphs
    table: ItemTable | None = None

    @cached_property
    def together(self) -> Space:
        """Items, compared by the baskets that hold them.

        A basket is what a user took in one session or, without one, at one moment.
        """
        taken = self.graphs.counted.select(self.graphs.counted.role == Role.TAKEN)
        session = taken.column("session")
        keys = np.where(session < 0, taken.column("time"), 0), session, taken.user
        order, basket = np.lexsort(keys), np.empty(len(taken), np.int32)
        basket[order] = np.cumsum(np.any([firsts(key[order]) for key in keys], axis=0)) - 1
        if (np.bincount(basket)[basket] > 1).sum() < _IN_BASKETS * len(taken):
            basket = taken.user
        shape = int(basket.max(initial=0)) + 1, taken.n_items
        events = Interactions.of(basket, taken.item, shape, weight=taken.weight)
        baskets = events.heaviest(events.liked)
        baskets = baskets[np.flatnonzero(row_counts(baskets) > 1)]
        return Space(baskets.T.tocsr(), baskets, [], None, fewest=2)

    @cached_property
    def new(self) -> np.ndarray:
        """Marks the available items of the items table that have not had their chance."""
        events, items = self.graphs.counted, self.graphs.shape[1]
        if self.table is None:
            return np.zeros(items, bool)
        used = np.where(events.column("role") == Role.SHOWN, 1, _CHANCE)
        new = (self.table.rows >= 0) & (np.bincount(events.item, used, items) < _CHANCE)
        if self.graphs.unlisted is not None:
            new[self.graphs.unlisted] = False
        return new

    @cached_property
    def new_share(self) -> float:
        """The share of the places that the new items get by default.

        They get none unless the items that were first liked in the latest period mattered in it.
        Nor do they if they far outnumber those, since most are then stock that nobody wants.
        """
        if not self.new.any() or (scales := self.graphs.scales) is None or not scales.timed:
            return 0.0
        likes = self.graphs.counted.only("time", "weight").select(self.graphs.counted.liked)
        latest = scales.age(likes) < 1
        arrived = latest & (np.bincount(likes.item, ~latest) == 0)[likes.item]
        mattered = likes.weight[arrived].sum() >= _NEW_SHARE * likes.weight[latest].sum()
        few = self.new.sum() <= _BACKLOG * len(np.unique(likes.item[arrived]))
        return _NEW_SHARE if mattered and few else 0.0
