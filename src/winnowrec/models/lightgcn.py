"""He et al., "LightGCN: Simplifying and Powering Graph Convolution Network for Recommendation",
SIGIR 2020. Its encoder is also that of DCDSR, RocSE and most of their rivals."""

from dataclasses import replace
from typing import Literal, TypeVar

import torch
from torch import Tensor

from winnowrec.ops.contrast import info_nce
from winnowrec.ops.propagation import Propagation, adjacency
from winnowrec.ops.sparse import SparseMatrix, inverse_power
from winnowrec.training import Batch, Graph, Network, Trained, default, setting
from winnowrec.training.loop.network import FoldIn
from winnowrec.training.loop.settings import precision_setting

_MAX_HIDDEN = 1 / 8  # of all interactions, so that a huge batch does not empty the graph


class LightGCN(Trained):
    """Embeddings averaged over the interaction graph (He et al., 2020)."""

    name = "lightgcn"
    splits_columns = True
    tables = 9
    usual_epochs = 20
    search_space = {
        "learning_rate": [0.01, 0.02, 0.04],
        "regularization": [1e-4, 3e-4, 1e-3, 3e-3],
        "layers": [2, 3],
        "negatives": [1, 32],
        "hide_batch": [False, True],
    }

    layers: int = setting(2, "Hops of propagation.", ge=1, le=16)
    layer_zero: bool | None = setting(True, "Count a node's own embedding in the mean over layers.")
    negatives: int | None = setting(
        1, "Sampled items that a positive must beat. 1 is BPR; more, a softmax.", ge=1, le=1024
    )
    hide_batch: bool = setting(
        False, "Take a step's own interactions out of the graph that predicts them."
    )
    precision: Literal[16, 32] = precision_setting()
    regularization: float = default(Trained, "regularization", 1e-3)
    start_scale: float | None = default(Trained, "start_scale", 0.3)

    def network(self, graph: Graph) -> Network:
        return LightGCNNetwork(self, graph)


class Contrasting(LightGCN):
    """The settings of every LightGCN with a contrastive loss."""

    temperature: float = setting(0.2, "Tau, which divides the contrasted cosines.", gt=0)
    contrast_group: int = setting(1024, "The most rows that compete with each other.", ge=2)

    def contrasted_rows(self) -> int:
        return self.contrast_group

    def info_nce(self, first: Tensor, second: Tensor) -> Tensor:
        return info_nce(first, second, self.temperature, self.contrast_group, self.precision)


Settings = TypeVar("Settings", bound=LightGCN)


class LightGCNNetwork(Network[Settings]):
    ranking_weights: Tensor | None = None
    """What each interaction counts for in the ranking loss, if not all alike."""

    def __init__(
        self,
        settings: Settings,
        graph: Graph,
        interactions: SparseMatrix | None = None,
        ties: SparseMatrix | None = None,
    ) -> None:
        super().__init__(settings, graph)
        self.table, self.negatives = self.new_table(interactions, ties), settings.negatives or 1
        self.connect(interactions or graph.interactions)

    def propagation(self, normalised: SparseMatrix) -> Propagation:
        settings = self.settings
        first = 0 if settings.layer_zero else 1
        return Propagation(normalised, settings.layers, first, settings.precision)

    def connect(self, interactions: SparseMatrix, ties: SparseMatrix | None = None) -> None:
        """Propagate over these weighted edges from now on."""
        joined = adjacency(interactions, ties)
        degrees = joined.row_sums()
        if self.graph.weights is not None:
            # A new user's edge weighs one, so the item's degree is at least that once it joins.
            degrees = degrees.clamp(min=1)
        self._roots = inverse_power(degrees, 0.5)
        self._friend_weight = 0.0
        if ties is not None and len(ties.values):
            self._friend_weight = float(ties.values.sum()) / len(self.graph.social.values)
        self.encoder = self.propagation(joined.normalised())
        if self.settings.hide_batch:
            edges = self.graph.interactions
            ends = edges.rows, edges.columns + self.graph.users
            self._places = torch.stack([joined.find(*ends), joined.find(*ends[::-1])], dim=1)

    def encoder_for(self, batch: Batch) -> Propagation:
        """The encoder of one training step.

        An edge in the graph gives itself away, which no future interaction does. `hide_batch`
        zeroes the batch's edges, so that the model learns to predict them from the others.
        """
        if not self.settings.hide_batch:
            return self.encoder
        hidden = self._places[batch.edges[: int(len(self._places) * _MAX_HIDDEN)]]
        return replace(self.encoder, graph=self.encoder.graph.zeroed(hidden.flatten()))

    def encode(self) -> Tensor:
        return self.encoder(self.table)

    def predict(self) -> tuple[Tensor, FoldIn | None]:
        vectors, inputs = self.encoder.exact(self.table)
        return vectors, FoldIn(inputs.mul_(self._roots[:, None]), self._friend_weight)

    def supervised(self, final: Tensor, batch: Batch) -> dict[str, Tensor]:
        """The terms that fit the batch's interactions, with the penalty."""
        return {
            "ranking": self.ranking_loss(final, batch, self.ranking_weights),
            "penalty": self.penalty(self.table, batch),
        }

    def loss(self, batch: Batch) -> dict[str, Tensor]:
        return self.supervised(self.encoder_for(batch)(self.table), batch)
