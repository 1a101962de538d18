"""Wu et al., "Disentangled Contrastive Learning for Social Recommendation", CIKM 2022.

Departures from the authors' code: views are drawn each epoch, and both interaction views drop
edges; ties count in both directions; the social layers' weights are trained; the projectors act on
each row alone; and the contrasts cover a sample of the batch.
"""

from itertools import product
from typing import Literal

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from winnowrec.ops.augmentation import add_ties, drop_edges, drop_ties
from winnowrec.ops.contrast import unit
from winnowrec.ops.propagation import Propagation, adjacency
from winnowrec.ops.sparse import SparseMatrix
from winnowrec.training import Batch, Graph, Network, default, setting
from winnowrec.training.layered import Layered, LayeredNetwork
from winnowrec.training.loop.settings import precision_setting


class DcRec(Layered):
    """Separate social and item tastes, contrasted within and across (Wu et al., 2022)."""

    name = "dcrec"
    needs_social = True
    without_social = "sgl"
    tables, passes = 16, 20
    usual_epochs = 4
    search_space = {
        "item_contrast": [0.01, 0.03, 0.1],
        "cross_contrast": [0.001, 0.003, 0.01],
        "temperature": [0.2, 0.5],
        "layers": [2, 3],
    }

    item_contrast: float = setting(0.01, "Weight of the contrast of interaction views.", ge=0)
    social_contrast: float = setting(0.01, "Weight of the contrast of social views.", ge=0)
    cross_contrast: float = setting(0.01, "Weight of the contrast of the two kinds.", ge=0)
    social_layers: int = setting(2, "Hops over the ties.", ge=1, le=16)
    edge_dropout: float = setting(0.3, "Share of interactions that a view lacks.", ge=0, lt=1)
    tie_change: float = setting(0.6, "Share of ties one view adds and one drops.", ge=0, lt=1)
    temperature: float = setting(0.2, "Tau, which divides the contrasted cosines.", gt=0)
    contrast_rows: int = setting(256, "The most users or items contrasted.", ge=2, le=4096)
    precision: Literal[16, 32] = precision_setting()
    regularization: float = default(Layered, "regularization", 1e-3)
    start_scale: float = default(Layered, "start_scale", 0.3)

    def contrasted_rows(self) -> int:
        return self.contrast_rows

    def network(self, graph: Graph) -> Network:
        return DcRecNetwork(self, graph)


class DcRecNetwork(LayeredNetwork[DcRec]):
    def __init__(self, settings: DcRec, graph: Graph) -> None:
        super().__init__(settings, graph)
        dim, self.table = settings.dim, self.new_table()
        self.social_table = nn.Parameter(self.table.detach()[: graph.users].clone())
        self.weights = nn.Parameter(torch.randn(settings.social_layers, dim, dim) * dim**-0.5)
        self.within, self.from_items, self.from_ties = (
            nn.Sequential(nn.Linear(dim, dim), nn.ELU(), nn.Linear(dim, dim)) for _ in range(3)
        )
        self.encoder = self._propagation(graph.interactions)

    def _propagation(self, interactions: SparseMatrix) -> Propagation:
        joined, settings = adjacency(interactions).normalised(), self.settings
        return Propagation(joined, settings.layers, precision=settings.precision)

    def begin_epoch(self, epoch: int) -> dict[str, float]:
        graph, settings = self.graph, self.settings
        self.item_views = [
            self._propagation(drop_edges(graph.interactions, settings.edge_dropout, self.random))
            for _ in range(2)
        ]
        self.social_views = [
            change(graph.social, settings.tie_change, self.random).normalised()
            for change in (add_ties, drop_ties)
        ]
        return {}

    def encode(self) -> Tensor:
        return self.encoder(self.table)

    def _social(self, ties: SparseMatrix) -> Tensor:
        layers: list[Tensor] = [self.social_table]
        for weight in self.weights:
            layers.append((ties @ layers[-1]) @ weight)
        return torch.stack(layers).mean(dim=0)

    def loss(self, batch: Batch) -> dict[str, Tensor]:
        settings = self.settings
        nodes = [n[: settings.contrast_rows] for n in (batch.distinct_users, batch.distinct_items)]
        rows, sizes = torch.cat(nodes), [len(side) for side in nodes]
        views = (view(self.table).index_select(0, rows).split(sizes) for view in self.item_views)
        users, items = zip(*views, strict=True)
        social = [self._social(ties).index_select(0, nodes[0]) for ties in self.social_views]
        pairs = product(map(self.from_items, users), map(self.from_ties, social))
        across = torch.stack([self._contrast(*pair) for pair in pairs]).sum() / 2
        squares = self.squares(self.social_table, batch.users)
        return {
            "ranking": self.ranking_loss(self.encode(), batch),
            "penalty": self.penalty(self.table, batch) + settings.regularization * squares,
            "items": settings.item_contrast * (self._contrast(*users) + self._contrast(*items)) / 2,
            "social": settings.social_contrast * self._contrast(*map(self.within, social)),
            "across": settings.cross_contrast * across,
        }

    def _contrast(self, first: Tensor, second: Tensor) -> Tensor:
        """In both directions, a row picks its twin from all other rows of both views."""
        rows = unit(torch.cat([first, second]))
        logits = (rows / self.settings.temperature) @ rows.T
        twins = torch.arange(len(rows), device=rows.device).roll(len(first))
        return 2 * cross_entropy(logits.fill_diagonal_(-torch.inf), twins)
