"""A fold's graphs as tensors, with nodes in the order that propagates fastest."""

from functools import cached_property

import numpy as np
import torch
from scipy.sparse import csr_array
from torch import Tensor

from winnowrec.ops.shards import Shard
from winnowrec.ops.sparse import SparseMatrix
from winnowrec.training.fold import Fold
from winnowrec.training.loop.node_order import node_order


class Graph:
    """What a network trains on. Its nodes are the users, then the items."""

    def __init__(self, fold: Fold, device: torch.device, shard: Shard) -> None:
        self._fold, self.device, self.shard = fold, device, shard
        self.users, self.items = fold.matrix.shape
        self.nodes = self.users + self.items
        self.random = torch.Generator(device)
        """Seeded anew for each epoch, so that a resumed fit draws the same numbers."""
        agreed = shard.agree(torch.from_numpy(node_order(fold.matrix)).to(device))
        self._user_order, self._item_order = np.split(agreed.cpu().numpy(), [self.users])
        order = np.concatenate([self._user_order, self.users + self._item_order])
        self.node_of = torch.from_numpy(np.argsort(order)).to(device)
        """The node of each of the fold's users, then of each of its items."""
        self.interactions = self._arranged(fold.matrix, self._item_order)
        """Users by items, with sorted columns."""

    def _arranged(
        self, matrix: csr_array | None, columns: np.ndarray, values: np.ndarray | None = None
    ) -> SparseMatrix:
        if matrix is None:
            matrix = csr_array((self.users, self.users), dtype=np.float32)
        renamed = np.argsort(columns).astype(np.int32)[matrix.indices]
        entries = (matrix.data if values is None else values, renamed, matrix.indptr)
        arranged = csr_array(entries, matrix.shape)[self._user_order]
        arranged.sort_indices()
        return SparseMatrix.from_scipy(arranged, self.device)

    def by_fold(self, of_interactions: Tensor) -> np.ndarray:
        """A number for each entry of `interactions`, in the order of the fold's matrix."""
        users = self._user_order[self.interactions.rows.cpu().numpy()]
        items = self._item_order[self.interactions.columns.cpu().numpy()]
        return of_interactions.cpu().numpy()[np.lexsort((items, users))]

    @cached_property
    def social(self) -> SparseMatrix:
        """Users by users, every tie in both directions. Empty without a social table."""
        return self._arranged(self._fold.mutual, self._user_order)

    @cached_property
    def follows(self) -> SparseMatrix:
        """The ties as given: one-way if they are directed."""
        return self._arranged(self._fold.social, self._user_order)

    @cached_property
    def weights(self) -> Tensor | None:
        """The fold's weight for each entry of `interactions`, scaled to a mean of one.

        The scaling keeps the balance between the ranking loss and a model's other terms.
        """
        fold = self._fold
        if not fold.has_weights:
            return None
        scaled = fold.weighted.data / (fold.weighted.data.mean(dtype=np.float64) or 1)
        return self.shard.agree(self._arranged(fold.matrix, self._item_order, scaled).values)

    def weigh(self, values: Tensor) -> Tensor:
        """A number for each entry of `interactions`, times the fold's weight for that entry."""
        return values if self.weights is None else values * self.weights

    @cached_property
    def interaction_trust(self) -> Tensor:
        """For each entry of `interactions`, the out-of-fold probability that it is no noise."""
        fold = self._fold
        trusted = self._arranged(fold.matrix, self._item_order, fold.interaction_trust)
        return self.shard.agree(trusted.values)

    @cached_property
    def tie_trust(self) -> Tensor:
        """The same for each entry of `social`."""
        fold = self._fold
        trusted = self._arranged(fold.mutual, self._user_order, fold.tie_trust)
        return self.shard.agree(trusted.values)
