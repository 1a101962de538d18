"""What an item has in common with the user's items, by the catalogue."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import ClassVar, Self

import numpy as np
from scipy.sparse import csr_array

from winnowrec.core.sparse import entry_rows, grown, row_sizes, scale_columns, scale_rows, take_rows
from winnowrec.recommender.parts.base import has_shape
from winnowrec.recommender.parts.context import Growth, Removal, Shares
from winnowrec.recommender.parts.neighbours import Neighbours
from winnowrec.recommender.query import Query


@dataclass(frozen=True, eq=False, kw_only=True)
class Attributes(Neighbours):
    """The dot product of an item's attributes with the sum of those of the user's items.

    The rows of `links` are the attributes.
    """

    scores_new_items: ClassVar[bool] = True

    names: Sequence[str]

    @cached_property
    def of_items(self) -> csr_array:
        """Items by attributes."""
        return self.links.T.tocsr()

    @cached_property
    def inputs(self) -> csr_array:
        """What each item adds to its user's attributes. A rare attribute says more of a taste."""
        shares = np.maximum(row_sizes(self.links), 1) / self.links.shape[1]
        return scale_columns(self.of_items, shares**-0.25)

    @cached_property
    def lengths(self) -> np.ndarray:
        """Each item's factor, which offsets a cosine's bias towards items with few attributes."""
        return (1 + row_sizes(self.of_items)) ** np.float32(0.2)

    @cached_property
    def item_factors(self) -> np.ndarray:
        return self.lengths if self.scale is None else self.lengths * self.scale

    def votes(self, query: Query) -> csr_array:
        return scale_rows(self.history(query) @ self.inputs, self.strength(query))

    def explain(self, shares: Shares) -> None:
        own = take_rows(self.of_items, np.array([shares.item]))
        votes = self.votes(shares.query)[:, own.indices].toarray()[0]
        values = votes * (own.data * self.item_factors[shares.item])
        for at, value in zip(own.indices, values, strict=True):
            shares.of_attributes[self.names[at]] += float(value)

    def scores_by_history(
        self, query: Query, histories: list[csr_array], items: np.ndarray
    ) -> np.ndarray:
        """Sum each user's attributes for every history, and look the places' attributes up."""
        values = np.stack([history.data for history in histories], axis=1)
        scores = np.zeros((*items.shape, len(histories)), np.float32)
        pairs, width = histories[0], items.shape[1]
        # A key for each user and attribute keeps the users apart in one sparse product.
        places, own = take_rows(self.of_items, items.ravel()), take_rows(self.inputs, pairs.indices)
        keys = [
            user[entry_rows(matrix)] * len(self.names) + matrix.indices
            for matrix, user in ((places, np.arange(items.size) // width), (own, entry_rows(pairs)))
        ]
        shared, column = np.unique(keys[1], return_inverse=True)
        if len(shared):
            sums = csr_array((own.data, column, own.indptr), (pairs.nnz, len(shared))).T @ values
            at = np.searchsorted(shared, keys[0]).clip(max=len(shared) - 1)
            entries = places.data * (shared[at] == keys[0]), at, places.indptr
            scores[:] = (csr_array(entries, (items.size, len(shared))) @ sums).reshape(scores.shape)
        return scores * self.lengths[items, None]

    def updated(self, growth: Growth) -> Self:
        if growth.attributes is None:
            return replace(self, links=grown(self.links, (len(self.names), growth.new.shape[1])))
        matrix, names = growth.attributes
        return replace(self, links=matrix.T.tocsr(), names=list(names))

    def without(self, removal: Removal) -> Self:
        return replace(self, links=self.links[:, removal.items])

    def fits(self, users: int, items: int) -> bool:
        return has_shape(self.links, len(self.names), items)
