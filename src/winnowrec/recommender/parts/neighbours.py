"""Sparse links from a user's items, or from their friends, to other items."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.sparse import csr_array, vstack

from winnowrec.core.kernels import arrays_of, positions
from winnowrec.core.sparse import (
    entry_rows,
    grown,
    half_precision,
    largest_in_rows,
    row_sizes,
    scale_columns,
    scale_rows,
    take_rows,
)
from winnowrec.data.interactions import Interactions
from winnowrec.recommender.features.scales import Scales
from winnowrec.recommender.graphs import Graphs
from winnowrec.recommender.parts.base import SparsePart, has_shape
from winnowrec.recommender.parts.context import Growth, Removal, Shares, padded
from winnowrec.recommender.query import Query

_EXAMPLES = 256  # items whose links show how strong a new item's should be
_LONGEST_WALK = 500  # of a user's items; `closest_items` leaves out their rarest beyond this
_BLOCK_SCORES = 1 << 22


@dataclass(frozen=True, eq=False, kw_only=True)
class Neighbours(SparsePart):
    """The sum of `links[h, item]` over the items h in the user's history."""

    links: csr_array
    of_friends: bool = False
    """The rows of `links` are users, and the sum is over the user's friends."""

    def _links_to(self, item: int, sources: np.ndarray) -> np.ndarray:
        """What each of these rows gives an item for one vote."""
        links = take_rows(self.links, sources)[:, [item]].toarray()[:, 0]
        return links if self.item_factors is None else links * self.item_factors[item]

    def votes(self, query: Query) -> csr_array:
        sources = query.friends if self.of_friends else self.history(query)
        return scale_rows(sources, self.strength(query))

    def rows(self, graphs: Graphs) -> csr_array:
        return self.links

    def explain(self, shares: Shares) -> None:
        sources = shares.friends if self.of_friends else shares.items
        terms = shares.of_friends if self.of_friends else shares.of_items
        votes = self.votes(shares.query)[:, sources].toarray()[0]
        terms += votes * self._links_to(shares.item, sources)

    @property
    def reads_history(self) -> bool:
        return not self.of_friends and not self.for_repeats

    @property
    def weighs_events(self) -> bool:
        return not self.of_friends

    def scores_by_history(
        self, query: Query, histories: list[csr_array], items: np.ndarray
    ) -> np.ndarray:
        from winnowrec.core.loops import add_products_at  # Numba is slow to import.

        values = np.stack([history.data for history in histories], axis=1, dtype=np.float32)
        scores, factors = np.zeros((*items.shape, len(histories)), np.float32), self.item_factors
        left = *arrays_of(histories[0])[:2], values
        add_products_at(scores, positions(items), left, arrays_of(self.links), self.links.shape[1])
        return scores if factors is None else scores * factors[items, None]

    def updated(self, growth: Growth) -> Self:
        """Link each item that was liked only after the fit with those that it shares users with."""
        new, items = growth.new, growth.new.shape[1]
        if self.of_friends:
            return replace(self, links=grown(self.links, new.shape))
        links, learned = grown(self.links, (items, items)), growth.fitted.popularity > 0
        later = ~learned & (padded(growth.old.popularity, items) + new.popularity > 0)
        if not later.any():
            return replace(self, links=links)
        links = _pruned(scale_rows(scale_columns(links, ~later), ~later))
        known = np.flatnonzero(learned)
        count = max(1, round(links.nnz / max(1, len(known))))

        def closest(some: np.ndarray) -> csr_array:
            """Items by items, with rows for `some`."""
            top = closest_items(new, some, count).tocoo()
            return csr_array((top.data, (some[top.row].astype(np.int32), top.col)), links.shape)

        # The links are as strong as those of the old items that are nearest in popularity.
        distance = np.abs(new.support[known] - np.median(new.support[later]))
        examples = closest(known[np.argsort(distance, kind="stable")[:_EXAMPLES]])
        examples.data *= learned[examples.indices]
        size = float(examples.data @ examples.data) or 1.0
        out, back = (max(0, float(links.multiply(e).sum())) / size for e in (examples, examples.T))
        fresh = closest(np.flatnonzero(later))
        added = (fresh * np.float32(out)).maximum(fresh.T * np.float32(back))
        half_precision(added.data)
        return replace(self, links=links + added)

    def without(self, removal: Removal) -> Self:
        items, orphaned = removal.items, removal.orphaned
        rows = removal.users if self.of_friends else np.where(orphaned, -1, items)
        links = scale_columns(take_rows(self.links, rows)[:, items], ~orphaned)
        return replace(self, links=_pruned(links))

    def fits(self, users: int, items: int) -> bool:
        return has_shape(self.links, users if self.of_friends else items, items)


@dataclass(frozen=True, eq=False, kw_only=True)
class Counted(Neighbours):
    """Links that are counted from the events, and so counted again when those change."""

    @classmethod
    def of(cls, events: Interactions, scales: Scales) -> Self:
        raise NotImplementedError

    def updated(self, growth: Growth) -> Self:
        return self

    def recounted(self, graphs: Graphs) -> Self:
        assert graphs.scales is not None
        return replace(self, links=self.of(graphs.counted, graphs.scales).links)


def _pruned(links: csr_array) -> csr_array:
    links = links.copy()
    links.eliminate_zeros()
    return links


def closest_items(graphs: Graphs, some: np.ndarray, count: int) -> csr_array:
    """`some` items by all items: the `count` largest cosines of each with the others' users.

    The cost is linear in the interactions, however many of them one user has.
    """
    sizes = np.maximum(graphs.support, 1)
    walked = largest_in_rows(scale_columns(graphs.weighted, sizes), _LONGEST_WALK)
    walked = scale_columns(walked, sizes**-1.5)
    holders = scale_rows(take_rows(graphs.weighted_holders, some), sizes[some] ** -0.5)
    steps = np.minimum((holders != 0) @ row_sizes(walked), len(sizes))
    cuts = np.flatnonzero(np.diff(np.cumsum(steps, dtype=float) // _BLOCK_SCORES)) + 1
    pieces = []
    for rows in map(slice, [0, *cuts], [*cuts, len(some)]):
        cosines = holders[rows] @ walked
        cosines.data *= cosines.indices != some[rows][entry_rows(cosines)]
        pieces.append(largest_in_rows(cosines, count))
    return csr_array(vstack(pieces, format="csr"))
