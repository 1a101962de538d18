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

    @cached_property
    def forward(self) -> SparseMatrix:
        return SparseMatrix.from_scipy(self.matrix)

    @cached_property
    def transpose(self) -> sp.csr_array:
        return self.matrix.T.tocsr()

    @cached_property
    def to_items(self) -> SparseMatrix:
        """The items' rows of `X^T`."""
        return SparseMatrix.from_scipy(self.transpose[: self.items])

    def gram_diagonal(self) -> Tensor:
        """The items' part of the diagonal of `X^T X`."""
        return self.to_items.with_values(self.to_items.values.square()).row_sums()

    def spectrum(self, rank: int, seed: int, iterations: int = 3) -> tuple[Tensor, Tensor]:
        """The leading eigenvalues of `X^T X`, and their vectors as sources by rank."""
        _, values, vectors = truncated_svd(self.forward, rank, seed=seed, iterations=iterations)
        return values.square(), vectors


def _degree_scale(degrees: np.ndarray, damping: float, power: float) -> np.ndarray:
    return np.maximum(degrees + damping, 1).astype(np.float32) ** np.float32(-power)


def dense_columns(rows: sp.csr_array) -> Tensor:
    """Sparse rows as the columns of a dense matrix."""
    return torch.from_numpy(rows.T.toarray(order="C"))
