"""Training batches. An epoch's are all drawn first, so a GPU need not wait between steps."""

import math
import warnings
from dataclasses import dataclass

import torch
from torch import Tensor

from winnowrec.core.errors import WinnowWarning
from winnowrec.ops.sampling import AbsentColumns, permutation
from winnowrec.training.loop.graph import Graph

STEPS = 16
"""Steps in an epoch, unless the batch size is set. An epoch's cost is then linear in the data."""
_SMALLEST_BATCH = 32
_CONTRASTED_ROWS, _CONTRASTED_SHARE = 2048, 1 / 16  # of a batch, whichever is more


@dataclass(frozen=True)
class Batch:
    """One step's examples, as row numbers of the node table: item i is row `graph.users + i`."""

    users: Tensor
    positives: Tensor
    negatives: Tensor
    """For each row, an item that the user does not have, drawn uniformly."""
    edges: Tensor
    """Each row's place among the entries of `graph.interactions`."""
    distinct_users: Tensor
    """The rows for contrastive terms, in random order. A large batch gives only a sample."""
    distinct_items: Tensor

    def __len__(self) -> int:
        return len(self.users)

    def distinct(self, table: Tensor) -> tuple[Tensor, ...]:
        """The table's rows for `distinct_users`, and those for `distinct_items`."""
        rows = [self.distinct_users, self.distinct_items]
        return table.index_select(0, torch.cat(rows)).split([len(side) for side in rows])


class Batches:
    """Shuffles all interactions, and draws one negative for each."""

    def __init__(self, graph: Graph, size: int | None, contrasted: int = 0) -> None:
        """`contrasted` is how many of a batch's rows a model must be able to contrast."""
        self._graph, self._absent = graph, AbsentColumns(graph.interactions)
        self._edges = torch.nonzero(self._absent.room[graph.interactions.rows] > 0)[:, 0].int()
        self._size = size or max(_SMALLEST_BATCH, math.ceil(len(self._edges) / STEPS))
        self._sample = max(contrasted, _CONTRASTED_ROWS, int(self._size * _CONTRASTED_SHARE))
        self.count = math.ceil(len(self._edges) / self._size)
        if full := int((self._absent.room == 0).sum()):
            who = "1 user has" if full == 1 else f"{full:,} users have"
            warnings.warn(
                f"{who} every item, and so no negatives: their rows shape the graph but are "
                "left out of the ranking loss, and their lists are empty.",
                WinnowWarning,
                stacklevel=2,
            )

    def draw(self) -> list[Batch]:
        graph, matrix = self._graph, self._graph.interactions
        negatives = self._absent.draw(matrix.rows, graph.random).add_(graph.users).int()
        shuffled = self._edges[permutation(len(self._edges), graph.random)]
        batches = []
        for edges in shuffled.split(self._size) if self.count else ():
            users, positives = matrix.rows[edges].long(), matrix.columns[edges].long() + graph.users
            distinct = (self._distinct(nodes[: self._sample]) for nodes in (users, positives))
            batches.append(Batch(users, positives, negatives[edges].long(), edges, *distinct))
        return batches

    def _distinct(self, nodes: Tensor) -> Tensor:
        distinct = nodes.unique()
        return distinct[permutation(len(distinct), self._graph.random)]
