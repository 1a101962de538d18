"""Items like an item, and users like a user."""

from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array

from winnowrec.core.metrics import Lists
from winnowrec.core.sparse import row_sizes, scale_columns, scale_rows, take_rows
from winnowrec.recommender.parts import Factors
from winnowrec.recommender.scorer import Scorer, ban, best, contenders

_BLOCK_SCORES = 1 << 22
_MIN_COSINE = 1e-6  # a smaller cosine is rounding


def overlap(rows: csr_array, transposed: csr_array, some: np.ndarray) -> csr_array:
    """The cosine of `some` rows of a matrix of ones with each of its rows."""
    scale = np.maximum(row_sizes(rows), 1) ** -0.5
    return scale_columns(scale_rows(take_rows(rows, some), scale[some]) @ transposed, scale)


@dataclass(frozen=True, eq=False)
class Space:
    """Users or items, compared by the mean cosine of their vectors in each `Factors` part.

    A model with no vectors compares their interactions.
    """

    rows: csr_array
    transposed: csr_array
    vectors: list[np.ndarray]
    inverse_lengths: list[np.ndarray]

    @classmethod
    def of(cls, scorer: Scorer, what: str) -> "Space":
        parts = [part for part in scorer.parts if isinstance(part, Factors) and part.weight]
        if what == "item":
            graphs, vectors = (scorer.holders, scorer.seen), [part.items for part in parts]
        else:
            everyone = scorer.query(np.arange(scorer.seen.shape[0]))
            graphs = scorer.seen, scorer.holders
            vectors = [part.user_vectors(everyone) for part in parts]
        lengths = (np.sqrt(np.einsum("ij,ij->i", table, table)) for table in vectors)
        return cls(*graphs, vectors, [1 / np.where(size > 0, size, 1) for size in lengths])

    def cosines(self, some: np.ndarray) -> np.ndarray:
        if not self.vectors:
            return overlap(self.rows, self.transposed, some).toarray()
        total = np.zeros((len(some), self.rows.shape[0]), np.float32)
        for table, scale in zip(self.vectors, self.inverse_lengths, strict=True):
            total += (table[some] * scale[some, None]) @ table.T * scale
        return np.minimum(total / len(self.vectors), 1)

    def nearest(self, targets: np.ndarray, k: int, banned: np.ndarray | None = None) -> Lists:
        """Each target's `k` closest others, among those with a positive cosine."""
        sizes, pieces = np.diff(self.rows.indptr), []
        step = max(1, _BLOCK_SCORES // len(sizes))
        for start in range(0, max(1, len(targets)), step):
            some = targets[start : start + step]
            scores = self.cosines(some)
            scores[scores < _MIN_COSINE] = scores[np.arange(len(some)), some] = -np.inf
            ban(scores, banned)
            row, other = contenders(scores, k, np.zeros(len(some), np.float32))
            lists = best(row, other, scores[row, other], k, sizes)
            pieces.append(lists._replace(row=lists.row + start))
        return Lists.joined(pieces)
