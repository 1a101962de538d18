"""Yu et al., "Socially-Aware Self-Supervised Tri-Training for Recommendation", KDD 2021.

Departures: ties count in both directions, Adam keeps its state after the first phase, and the task
is a mean over users. The config `sept-paper` has the authors' schedule, weights and penalty.
"""

import scipy.sparse as sp
import torch
from torch import Tensor

from winnowrec.ops.augmentation import drop_edges, drop_ties
from winnowrec.ops.contrast import unit
from winnowrec.ops.overlaps import masked_product
from winnowrec.ops.propagation import adjacency
from winnowrec.ops.sparse import SparseMatrix
from winnowrec.training import Batch, Graph, Network, Trained, default, setting


class SEPT(Trained):
    """Three views of a user, each taught by the other two who is alike (Yu et al., 2021)."""

    name = "sept"
    needs_social = True
    without_social = "sgl"
    tables, passes = 14, 15
    usual_epochs = 12
    loss_settings = {
        "self_supervision": ["positives", "edge_dropout", "temperature", "contrast_rows"]
    }
    search_space = {
        "self_supervision": [3e-4, 0.001, 0.003, 0.01],
        "learning_rate": [0.002, 0.004, 0.008],
        "regularization": [1e-3, 3e-3, 0.01],
        "start": ["spectral", "random"],
        "layers": [1, 2],
    }

    layers: int = setting(2, "Hops of propagation.", ge=1, le=16)
    self_supervision: float = setting(0.001, "Beta, the weight of tri-training.", ge=0)
    positives: int = setting(10, "K, the users labelled as alike for each user.", ge=1)
    edge_dropout: float = setting(0.3, "Rho, the share of edges the target lacks.", ge=0, lt=1)
    temperature: float = setting(0.1, "Tau, which divides the contrasted cosines.", gt=0)
    contrast_rows: int = setting(512, "The most users contrasted in a step.", ge=2, le=8192)
    warmup_epochs: int = setting(1, "Epochs of ranking alone, before tri-training.", ge=0)
    learning_rate: float = default(Trained, "learning_rate", 0.004)
    regularization: float = default(Trained, "regularization", 3e-3)
    start_scale: float = default(Trained, "start_scale", 0.06)
    start_popularity: float = default(Trained, "start_popularity", 0.7)
    patience: int | None = default(Trained, "patience", 3)

    def contrasted_rows(self) -> int:
        return self.contrast_rows

    def network(self, graph: Graph) -> Network:
        return SEPTNetwork(self, graph)


class SEPTNetwork(Network[SEPT]):
    target: SparseMatrix | None = None
    """The epoch's thinned graph of both kinds of edge, after the warm-up."""

    def __init__(self, settings: SEPT, graph: Graph) -> None:
        super().__init__(settings, graph)
        self.table, self.warmup = self.new_table(), settings.warmup_epochs
        self.adjacency = adjacency(graph.interactions).normalised()
        ties, loops = graph.social.to_scipy(), sp.eye_array(graph.users)
        self.friend_view, self.sharing_view = (
            SparseMatrix.from_scipy(masked_product(m, m.T, ties) + loops, graph.device).normalised()
            for m in (ties, graph.interactions.to_scipy())
        )

    def begin_epoch(self, epoch: int) -> dict[str, float]:
        if epoch > self.warmup:
            graph, share = self.graph, self.settings.edge_dropout
            interactions = drop_edges(graph.interactions, share, self.random)
            ties = drop_ties(graph.social, share, self.random)
            self.target = adjacency(interactions, ties).normalised()
        return {}

    def _encoded(self, graph: SparseMatrix, rows: Tensor | None = None) -> Tensor:
        """The table plus each layer at length one, for these rows or for all."""
        layers = [self.table[: graph.shape[0]]]
        for _ in range(self.settings.layers):
            layers.append(graph @ layers[-1])
        own, *rest = layers if rows is None else (layer.index_select(0, rows) for layer in layers)
        return sum(map(unit, rest), own)

    def encode(self) -> Tensor:
        return self._encoded(self.adjacency)

    def loss(self, batch: Batch) -> dict[str, Tensor]:
        final = self.encode()
        return {
            "ranking": self.ranking_loss(final, batch),
            "penalty": self.penalty(self.table, batch),
            "tri_training": self.settings.self_supervision * self._tri_training(final, batch),
        }

    def _tri_training(self, final: Tensor, batch: Batch) -> Tensor:
        if self.target is None:
            return final.new_zeros(())
        settings, users = self.settings, batch.distinct_users[: self.settings.contrast_rows]
        social = (self._encoded(view, users) for view in (self.friend_view, self.sharing_view))
        views = unit(torch.stack([final.index_select(0, users), *social]))
        cosines = views @ unit(self._encoded(self.target, users)).T
        beliefs = torch.softmax(cosines.detach(), dim=2)
        others = beliefs.roll(1, 0) + beliefs.roll(2, 0)
        alike = others.topk(min(settings.positives, len(users)), sorted=False).indices
        shares = torch.log_softmax(cosines / settings.temperature, dim=2)
        return -shares.gather(2, alike).logsumexp(dim=2).sum() / len(users)
