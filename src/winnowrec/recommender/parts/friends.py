"""The votes of a user's friends for the items that they have."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.sparse import csr_array

from winnowrec.core.sparse import row_sizes, scale_rows, sizes_of, with_data
from winnowrec.recommender.graphs import Graphs
from winnowrec.recommender.parts.base import SparsePart
from winnowrec.recommender.parts.context import Shares
from winnowrec.recommender.parts.values import ItemValues
from winnowrec.recommender.query import Query


@dataclass(frozen=True, eq=False, kw_only=True)
class Friends(ItemValues, SparsePart):
    """Of the user's f friends, one with m items gives each of those `m ** -friend_power`.

    The sum is multiplied by `f ** -power` and by the item's entry in `values`.
    """

    power: float = 0.5
    friend_power: float = 0.5

    @cached_property
    def item_factors(self) -> np.ndarray:
        return self.values if self.scale is None else self.values * self.scale

    def votes(self, query: Query) -> csr_array:
        friends = query.friends
        sizes = sizes_of(query.graphs.counted.matrix, friends.indices)
        weights = friends.data * np.maximum(sizes, 1).astype(np.float32) ** -self.friend_power
        damping = np.maximum(row_sizes(friends), 1) ** -self.power
        return scale_rows(with_data(friends, weights), self.strength(query) * damping)

    def rows(self, graphs: Graphs) -> csr_array:
        return graphs.counted.matrix

    def explain(self, shares: Shares) -> None:
        cast = self.votes(shares.query).toarray()[0]
        votes = np.zeros(len(cast))
        votes[shares.holders] = cast[shares.holders] * self.item_factors[shares.item]
        shares.of_friends += votes[shares.friends]
        votes[shares.friends] = 0
        shares.rest["friends of friends"] += float(votes.sum())
