"""Items like an item, and users like a user."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from scipy.sparse import csr_array

from winnowrec.core.metrics import Lists
from winnowrec.core.sparse import row_counts, scale_columns, scale_rows, take_rows
from winnowrec.recommender.lists.ranking import top_of
from winnowrec.recommender.lists.request import NO_FILTERS, Filters
from winnowrec.recommender.query import Query
from winnowrec.recommender.scorer import Scorer

_BLOCK_SCORES = 1 << 22
_MIN_SCORE = 1e-6  # a smaller one is rounding
_HALF_EVIDENCE = 10  # with so many interactions, a row's own evidence counts half
_FEWEST_USERS = 2  # an item with one user only looks like that user's other items
_ORDER_SHARE = 0.3  # of the similarity by behaviour
_ATTRIBUTE_SHARE = 0.2  # of the score of an item with ample evidence
_TIE_BREAK = 0.05  # of the similarity by attributes, which goes to the better known item


@dataclass(frozen=True, eq=False)
class Space:
    """Users or items, compared by behaviour as far as there is evidence, and by attributes.

    The similarity by behaviour is the mean cosine of two rows' vectors in each `Factors` part, or
    of their interactions if the model has no vectors, mixed with how often one item followed the
    other. It is multiplied by the `evidence` of both. The less the target has, the more of the
    score comes from the cosine of their attributes.
    """

    rows: csr_array
    transposed: csr_array
    vectors: list[np.ndarray]
    hidden: np.ndarray | None
    """The positions that no list holds."""
    order: csr_array | None = None
    """Links between the items that were taken one after the other."""
    features: csr_array | None = None
    """Items by attributes, in rows of unit length."""
    fewest: int = 1
    """A row with fewer interactions is not like any other by behaviour."""

    @classmethod
    def of(cls, scorer: Scorer, what: str, features: csr_array | None = None) -> Self:
        """The space of the scorer's items, or with `what="user"` of its users."""
        graphs = scorer.graphs
        users = None if what == "item" else Query.everyone(graphs)
        vectors = [found for p in scorer.parts if (found := p.embedding(users)) is not None]
        if what == "item":
            order = next((p.sequels for p in scorer.parts if p.sequels is not None), None)
            return cls(
                graphs.weighted_holders,
                graphs.weighted,
                vectors,
                scorer.hidden,
                order,
                features,
                _FEWEST_USERS,
            )
        hidden = None if graphs.discounted is None else np.flatnonzero(graphs.discounted)
        return cls(graphs.seen, graphs.holders, vectors, hidden)

    @cached_property
    def _sizes(self) -> np.ndarray:
        return self.rows.sum(axis=1)

    @cached_property
    def evidence(self) -> np.ndarray:
        """From 0 for a row without interactions, towards 1."""
        return self._sizes / (self._sizes + _HALF_EVIDENCE)

    @cached_property
    def _inverse_lengths(self) -> list[np.ndarray]:
        lengths = (np.sqrt(np.einsum("ij,ij->i", table, table)) for table in self.vectors)
        return [1 / np.where(length > 0, length, 1) for length in lengths]

    @cached_property
    def _by_attribute(self) -> csr_array:
        assert self.features is not None
        return scale_rows(self.features, 1 - _TIE_BREAK * (1 - self.evidence)).T.tocsr()

    def _cosines(self, some: np.ndarray) -> np.ndarray:
        if not self.vectors:
            scale = np.maximum(self._sizes, 1) ** -0.5
            shared = scale_rows(take_rows(self.rows, some), scale[some]) @ self.transposed
            return scale_columns(shared, scale).toarray()
        total = np.zeros((len(some), self.rows.shape[0]), np.float32)
        for table, scale in zip(self.vectors, self._inverse_lengths, strict=True):
            total += (table[some] * scale[some, None]) @ table.T * scale
        return np.clip(total / len(self.vectors), 0, 1)

    def scores(self, some: np.ndarray) -> np.ndarray:
        """These rows by all rows, from 0 to 1."""
        scores, own = self._cosines(some), self.evidence[some, None]
        if self.order is not None:
            links = take_rows(self.order, some).toarray()
            links /= np.maximum(links.max(axis=1, keepdims=True), _MIN_SCORE)
            scores += _ORDER_SHARE * (links - scores)
        scores *= own * self.evidence * (row_counts(self.rows) >= self.fewest)
        if self.features is not None:
            shared = (take_rows(self.features, some) @ self._by_attribute).toarray()
            scores *= 1 - _ATTRIBUTE_SHARE
            scores += (1 - (1 - _ATTRIBUTE_SHARE) * own) * shared
        return scores

    def nearest(self, targets: np.ndarray, k: int, filters: Filters = NO_FILTERS) -> Lists:
        """Each target's `k` most similar others, among those with a positive score."""
        sizes, filters = row_counts(self.rows), filters.banning(self.hidden)
        step, pieces = max(1, _BLOCK_SCORES // len(sizes)), []
        for start in range(0, max(1, len(targets)), step):
            scores = self.scores(some := targets[start : start + step])
            scores[scores < _MIN_SCORE] = scores[np.arange(len(some)), some] = -np.inf
            filters.apply(scores)
            lists = top_of(scores, min(k, len(sizes)), sizes, filters.caps)
            pieces.append(lists._replace(row=lists.row + start))
        return Lists.joined(pieces)
