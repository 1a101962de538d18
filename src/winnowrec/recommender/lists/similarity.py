"""Items like an item, and users like a user."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from scipy.sparse import csr_array, vstack

from winnowrec.core.metrics import Lists
from winnowrec.core.sparse import (
    entry_rows,
    largest_in_rows,
    row_sizes,
    scale_columns,
    scale_rows,
    take_rows,
)
from winnowrec.recommender.parts import Factors, Transitions
from winnowrec.recommender.scorer import Scorer, ban, best, contenders

_BLOCK_SCORES = 1 << 22
_MIN_SCORE = 1e-6  # a smaller one is rounding
_HALF_EVIDENCE = 10  # with so many interactions, a row's own evidence counts half
_ORDER_SHARE = 0.3  # of the similarity by behaviour
_ATTRIBUTE_SHARE = 0.2  # of the score of an item with ample evidence
_TIE_BREAK = 0.05  # of the similarity by attributes, which goes to the better known item
_LONGEST_WALK = 500  # of a user's items; `closest_items` leaves out their rarest beyond this


def overlap(rows: csr_array, transposed: csr_array, some: np.ndarray) -> csr_array:
    """The cosine of `some` rows of a matrix of ones with each of its rows."""
    scale = np.maximum(row_sizes(rows), 1) ** -0.5
    return scale_columns(scale_rows(take_rows(rows, some), scale[some]) @ transposed, scale)


def closest_items(scorer: Scorer, some: np.ndarray, count: int) -> csr_array:
    """`some` items by all items: the `count` largest cosines of each with the others' users.

    The cost is linear in the interactions, however many of them one user has.
    """
    sizes = np.maximum(scorer.popularity, 1)
    walked = largest_in_rows(scale_columns(scorer.counted.matrix, sizes), _LONGEST_WALK)
    walked = scale_columns(walked, sizes**-1.5)
    holders = scale_rows(take_rows(scorer.holders, some), sizes[some] ** -0.5)
    steps = np.minimum((holders != 0) @ row_sizes(walked), len(sizes))
    cuts = np.flatnonzero(np.diff(np.cumsum(steps, dtype=float) // _BLOCK_SCORES)) + 1
    pieces = []
    for rows in map(slice, [0, *cuts], [*cuts, len(some)]):
        cosines = holders[rows] @ walked
        cosines.data *= cosines.indices != some[rows][entry_rows(cosines)]
        pieces.append(largest_in_rows(cosines, count))
    return csr_array(vstack(pieces, format="csr"))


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

    @classmethod
    def of(cls, scorer: Scorer, what: str, features: csr_array | None = None) -> Self:
        """The space of the scorer's items, or with `what="user"` of its users."""
        parts = [part for part in scorer.parts if isinstance(part, Factors) and part.weight]
        if what == "item":
            order = next((p.links for p in scorer.parts if isinstance(p, Transitions)), None)
            vectors, graphs = (
                [part.items for part in parts],
                (scorer.holders, scorer.counted.matrix),
            )
            return cls(*graphs, vectors, scorer.hidden, order, features)
        everyone = scorer.query(np.arange(scorer.seen.shape[0]))
        vectors = [part.user_vectors(everyone) for part in parts]
        hidden = None if scorer.discounted is None else np.flatnonzero(scorer.discounted)
        return cls(scorer.seen, scorer.holders, vectors, hidden)

    @cached_property
    def evidence(self) -> np.ndarray:
        """From 0 for a row without interactions, towards 1."""
        sizes = row_sizes(self.rows)
        return sizes / (sizes + _HALF_EVIDENCE)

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
            return overlap(self.rows, self.transposed, some).toarray()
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
        scores *= own * self.evidence
        if self.features is not None:
            shared = (take_rows(self.features, some) @ self._by_attribute).toarray()
            scores *= 1 - _ATTRIBUTE_SHARE
            scores += (1 - (1 - _ATTRIBUTE_SHARE) * own) * shared
        return scores

    def listable_scores(self, some: np.ndarray, banned: np.ndarray | None = None) -> np.ndarray:
        """`scores`, with minus infinity for each row that `nearest` would not list."""
        scores = self.scores(some)
        scores[scores < _MIN_SCORE] = scores[np.arange(len(some)), some] = -np.inf
        ban(scores, banned)
        ban(scores, self.hidden)
        return scores

    def nearest(self, targets: np.ndarray, k: int, banned: np.ndarray | None = None) -> Lists:
        """Each target's `k` most similar others, among those with a positive score."""
        sizes, pieces = np.diff(self.rows.indptr), []
        step = max(1, _BLOCK_SCORES // len(sizes))
        for start in range(0, max(1, len(targets)), step):
            some = targets[start : start + step]
            scores = self.listable_scores(some, banned)
            row, other = contenders(scores, k, np.zeros(len(some), np.float32))
            lists = best(row, other, scores[row, other], k, sizes)
            pieces.append(lists._replace(row=lists.row + start))
        return Lists.joined(pieces)
