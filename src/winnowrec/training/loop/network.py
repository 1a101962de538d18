"""The base class of a trained model's network, with the hooks that the training loop calls."""

import math
from typing import Any, Generic, NamedTuple, TypeVar

import torch
from torch import Tensor, nn
from torch.nn.functional import softplus

from winnowrec.ops.contrast import unit
from winnowrec.ops.ranking import margins, shared_margins, squared_norms
from winnowrec.ops.sampling import uniform
from winnowrec.ops.sparse import SparseMatrix, side_by_side
from winnowrec.ops.spectral import truncated_svd
from winnowrec.training.loop.batches import Batch
from winnowrec.training.loop.graph import Graph
from winnowrec.training.loop.settings import LoopSettings

Settings = TypeVar("Settings", bound=LoopSettings)

_JITTER = 0.01  # noise added to a spectral start, so that no column is zero and no two rows equal


class FoldIn(NamedTuple):
    """A user's vector is the sum of their neighbours' `inputs` over the root of their degree."""

    inputs: Tensor
    """A row for each node."""
    friend_weight: float = 0.0
    """What a friend counts for in that sum and degree, where an item counts for one."""


class Network(nn.Module, Generic[Settings]):
    """Subclasses make their parameters in `__init__`, and implement `encode`.

    Gather rows with `index_select`: the gradient of `table[rows]` differs from run to run.
    """

    warmup: int = 0
    """Epochs of a first phase. Early stopping neither chooses one of them nor stops in one."""
    negatives: int = 1
    """The sampled items that `ranking_loss` compares each positive with."""

    def __init__(self, settings: Settings, graph: Graph) -> None:
        super().__init__()
        self.settings, self.graph, self.random = settings, graph, graph.random

    def encode(self) -> Tensor:
        """The final vector of each node. A user's score for an item is their dot product."""
        raise NotImplementedError

    def loss(self, batch: Batch) -> dict[str, Tensor]:
        """The named terms, already weighted, whose sum a step lowers."""
        raise NotImplementedError

    def begin_epoch(self, epoch: int) -> dict[str, float]:
        """Redraw or denoise graphs, without gradient. What it returns goes in the history."""
        return {}

    def restore(self) -> None:
        """Rebuild what follows from the parameters and buffers, after a checkpoint is loaded."""

    def interaction_scores(self) -> Tensor | None:
        """The model's own score for each entry of `graph.interactions`. Low means noise."""
        return None

    def parameter_groups(self) -> list[dict[str, Any]]:
        """As `torch.optim` takes them, for parameters that need a rate of their own."""
        return [{"params": list(self.parameters())}]

    def predict(self) -> tuple[Tensor, FoldIn | None]:
        """The vectors to recommend with and, if the form has one, the rule for new users."""
        return self.encode(), None

    def new_table(
        self, interactions: SparseMatrix | None = None, ties: SparseMatrix | None = None
    ) -> nn.Parameter:
        """A row for each node, started as the settings say from these weighted edges."""
        graph, dim = self.graph, self.settings.dim
        table = uniform(graph.nodes, dim, generator=self.random).mul_(2).sub_(1)
        if self.settings.start == "random":  # Xavier's, for users and for items
            for rows in table.split([graph.users, graph.items]):
                rows *= math.sqrt(6 / (len(rows) + dim))
        else:
            spectral = _spectral(interactions or graph.interactions, ties, self.settings)
            table *= _JITTER
            table[:, : spectral.shape[1]].add_(spectral, alpha=math.sqrt(dim))
            if (popularity := self.settings.start_popularity) and dim > 1:
                table[:, -1] = _popularity(graph) * (popularity * math.sqrt(dim))
            assert self.settings.start_scale is not None
            table = graph.shard.agree(table.mul_(self.settings.start_scale))
        return nn.Parameter(graph.shard.cut(table))

    def ranking_loss(self, final: Tensor, batch: Batch, weights: Tensor | None = None) -> Tensor:
        """BPR as a batch mean or, with several `negatives`, the sampled softmax that extends it.

        `weights` has a number for each of the graph's interactions.
        """
        rows, total = (batch.users, batch.positives, batch.negatives), self.graph.shard.total
        if self.negatives == 1:
            losses = softplus(-total(margins(final, *rows)))
        else:
            losses = softplus((-total(shared_margins(final, *rows, self.negatives))).logsumexp(1))
        return (losses if weights is None else losses * weights[batch.edges]).mean()

    def penalty(self, table: Tensor, batch: Batch) -> Tensor:
        """The weighted L2 penalty on the batch's rows of `table`, or on all of them."""
        settings = self.settings
        if not settings.regularization:
            return table.new_zeros(())
        return settings.regularization * self.graph.shard.total(
            self.squares(table, batch.users, batch.positives, batch.negatives)
        )

    def squares(self, table: Tensor, *rows: Tensor) -> Tensor:
        """What `penalize` names: half these rows' squares for each example, or the whole sum."""
        if self.settings.penalize == "table":
            return table.flatten() @ table.flatten()
        return squared_norms(table, *rows) / (2 * len(rows[0]))


def _popularity(graph: Graph) -> Tensor:
    """A column that adds the item's standardised log popularity to every user's score.

    The spectral rows all have length one, so they hardly say which items are popular.
    """
    counts = graph.interactions.column_sums().log1p()
    standard = (counts - counts.mean()) / counts.std(correction=0).clamp(min=0.1)
    return torch.cat([standard.new_ones(graph.users), standard])


def _spectral(
    interactions: SparseMatrix, ties: SparseMatrix | None, settings: LoopSettings
) -> Tensor:
    """Unit rows from the leading singular vectors of the degree-normalised matrix.

    With ties, a user's row also has a column for each friend.
    """
    matrix = interactions if ties is None else side_by_side(ties, interactions)
    users, values, columns = truncated_svd(
        matrix.normalised(0.25, 0.25),
        settings.dim,
        seed=settings.seed,
        iterations=settings.start_iterations,
    )
    return unit(torch.cat([users, columns[-interactions.shape[1] :]]).mul_(values**0.75))
