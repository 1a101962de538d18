"""The degree-normalised matrix that a linear model is solved on."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import scipy.sparse as sp
import torch
from torch import Tensor

from winnowrec.core.sparse import row_sizes, scale_columns, scale_rows
from winnowrec.ops.sparse import SparseMatrix
from winnowrec.ops.spectral import truncated_svd

DAMPING = 10
"""Added to every degree, so that a rare item or a quiet user does not outweigh the rest."""
_FRIEND_POWER = 0.5
_CHEAP_ENTRIES = 500_000


@dataclass(frozen=True, eq=False)
class Design:
    """`X`: users by sources. The sources are the items and then, perhaps, the users as friends."""

    matrix: sp.csr_array
    scale: np.ndarray
    """What each source's column was multiplied by."""
    items: int

    @classmethod
    def of(
        cls,
        interactions: sp.csr_array,
        user_power: float,
        item_power: float,
        social: sp.csr_array | None = None,
        friend_weight: float = 0.0,
        damping: float = DAMPING,
    ) -> Self:
        """Normalise the interactions, and append a column for each user who is someone's friend.

        That column also holds the user themselves, so it predicts their own items as well.
        """
        users, items = interactions.shape
        activity, popularity = interactions.sum(axis=1), interactions.sum(axis=0)
        scale, matrix = _degree_scale(popularity, damping, item_power), interactions
        if social is not None and social.nnz and friend_weight:
            followers = _degree_scale(social.sum(axis=0), damping, _FRIEND_POWER)
            balance = np.median(scale[interactions.indices]) / np.median(followers[social.indices])
            scale = np.concatenate([scale, followers * np.float32(friend_weight * balance)])
            with_self = social + sp.eye_array(users, dtype=np.float32)
            matrix = sp.csr_array(sp.hstack([interactions, with_self], format="csr"))
            activity = activity + friend_weight * row_sizes(social)
        matrix = scale_rows(
            scale_columns(matrix, scale), _degree_scale(activity, damping, user_power)
        )
        return cls(matrix, scale, items)

    @property
    def sources(self) -> int:
        return self.matrix.shape[1]

    @property
    def sizes(self) -> tuple[int, int, int, int]:
        """Its users, sources, items and entries."""
        return self.matrix.shape[0], self.sources, self.items, self.matrix.nnz

    @cached_property
    def transpose(self) -> sp.csr_array:
        return self.matrix.T.tocsr()

    @cached_property
    def of_items(self) -> sp.csr_array:
        """The items' columns of X."""
        return self.matrix if self.sources == self.items else self.matrix[:, : self.items]

    @cached_property
    def to_items(self) -> SparseMatrix:
        """The items' rows of `X^T`."""
        return shared(row_range(self.transpose, 0, self.items))

    def gram_diagonal(self) -> Tensor:
        """The items' part of the diagonal of `X^T X`."""
        return torch.from_numpy(self.of_items.power(2).sum(axis=0))

    def spectrum(self, rank: int, iterations: int | None = None) -> tuple[Tensor, Tensor]:
        """The leading eigenvalues of `X^T X`, and their vectors as sources by rank.

        The last few converge slowly. So that chance does not move the lists, the solver always has
        the same start, and takes more steps where they are cheap.
        """
        iterations = iterations or (6 if self.matrix.nnz < _CHEAP_ENTRIES else 3)
        matrix = _WithTranspose(**vars(shared(self.matrix)), transpose=shared(self.transpose))
        _, values, vectors = truncated_svd(matrix, rank, iterations=iterations)
        return values.square(), vectors


@dataclass(frozen=True, eq=False)
class _WithTranspose(SparseMatrix):
    """A matrix whose transpose is at hand, and need not be sorted out again."""

    transpose: SparseMatrix

    @property
    def T(self) -> SparseMatrix:
        return self.transpose


def shared(matrix: sp.csr_array) -> SparseMatrix:
    """The matrix for torch, in the same memory."""
    indices = (array.astype(np.int32, copy=False) for array in (matrix.indptr, matrix.indices))
    indptr, columns, values = map(torch.from_numpy, (*indices, matrix.data))
    return SparseMatrix(indptr, columns, values.float(), matrix.shape)


def row_range(matrix: sp.csr_array, start: int, stop: int) -> sp.csr_array:
    """`matrix[start:stop]`, in the same memory."""
    indptr = matrix.indptr[start : stop + 1]
    span = slice(indptr[0], indptr[-1])
    entries = matrix.data[span], matrix.indices[span], indptr - indptr[0]
    return sp.csr_array(entries, (stop - start, matrix.shape[1]))


def _degree_scale(degrees: np.ndarray, damping: float, power: float) -> np.ndarray:
    return np.maximum(degrees + damping, 1).astype(np.float32) ** np.float32(-power)
