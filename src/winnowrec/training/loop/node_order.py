"""Renumbers users and items so that propagation makes good use of the CPU's cache."""

import numpy as np
import torch
from scipy.sparse import csr_array

from winnowrec.ops.clusters import kmeans
from winnowrec.ops.contrast import unit
from winnowrec.ops.sparse import SparseMatrix

CLUSTERED_FROM = 100_000
"""With this many nodes a table is far larger than a CPU's cache."""
_PILES = 64
_CLUSTERS, _WIDTH, _ROUNDS = 96, 32, 4


def node_order(matrix: csr_array) -> np.ndarray:
    """The users' positions in their new order, then the items'."""
    users, items = matrix.shape
    if users + items >= CLUSTERED_FROM:
        return np.concatenate([np.argsort(side, kind="stable") for side in _communities(matrix)])
    degrees = np.diff(matrix.indptr), np.bincount(matrix.indices, minlength=items)
    return np.concatenate([_dealt(side) for side in degrees])


def _dealt(degrees: np.ndarray) -> np.ndarray:
    """Sort nodes by degree and deal them round-robin, so that each thread gets equal work."""
    ranked = np.argsort(-degrees, kind="stable")
    return ranked[np.argsort(np.arange(len(ranked)) % _PILES, kind="stable")]


def _communities(matrix: csr_array) -> list[np.ndarray]:
    """A label for each user and for each item, from random vectors averaged over the graph.

    Nodes with one label read much the same rows, which are then still in the cache.
    """
    random, forward = torch.Generator().manual_seed(0), SparseMatrix.from_scipy(matrix)
    backward, users = forward.T, torch.randn(matrix.shape[0], _WIDTH, generator=random)
    for _ in range(_ROUNDS):
        items = unit(backward.multiply(users - users.mean(dim=0)))
        users = unit(forward.multiply(items - items.mean(dim=0)))
    return [kmeans(side, _CLUSTERS, random)[1].numpy() for side in (users, items)]
