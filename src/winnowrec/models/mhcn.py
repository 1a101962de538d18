"""Yu et al., "Self-Supervised Multi-Channel Hypergraph Convolutional Network for Social
Recommendation", WWW 2021, without its self-supervised task, which s2mhcn.py adds.

By default a user keeps only their strongest `neighbours` in the purchase channel, which is
otherwise nearly dense, and the penalty is on the batch's rows. The config `mhcn-paper` has neither
departure.
"""

from typing import TypeVar

import torch
from torch import Tensor, nn

from winnowrec.ops.contrast import unit
from winnowrec.ops.overlaps import masked_product, strongest_overlaps
from winnowrec.ops.sparse import SparseMatrix
from winnowrec.training import Batch, Graph, Network, default, setting
from winnowrec.training.layered import Layered, LayeredNetwork


class MHCN(Layered):
    """Convolution over triangles of friends and of shared items (Yu et al., 2021)."""

    name = "mhcn"
    needs_social = True
    without_social = "lightgcn"
    tables, passes = 25, 19
    usual_epochs = 8
    search_space = {
        "learning_rate": [0.002, 0.003, 0.006],
        "regularization": [1e-3, 3e-3, 0.01, 0.03],
        "start": ["spectral", "random"],
        "layers": [1, 2, 3],
    }

    shared_items: int = setting(3, "Strangers are linked if they share more items than this.", ge=0)
    neighbours: int = setting(50, "The most such links that a user keeps.", ge=1)
    learning_rate: float = default(Layered, "learning_rate", 0.003)
    regularization: float = default(Layered, "regularization", 0.01)
    start_scale: float = default(Layered, "start_scale", 0.03)
    start_popularity: float = default(Layered, "start_popularity", 0.8)
    patience: int | None = default(Layered, "patience", 3)
    weight_rate: float = default(Layered, "weight_rate", 1.0)

    def network(self, graph: Graph) -> Network:
        return MHCNNetwork(self, graph)


Settings = TypeVar("Settings", bound=MHCN)


class MHCNNetwork(LayeredNetwork[Settings]):
    def __init__(self, settings: Settings, graph: Graph) -> None:
        super().__init__(settings, graph)
        self.table = self.new_table()
        matrix, ties = graph.interactions.to_scipy(), graph.social.to_scipy()
        # Motifs 1-7 are the seven ways to direct a triangle of ties, and 8-9 the two ways to
        # direct one tie, so each channel's sum of motifs is that of the undirected graph.
        motifs = (
            masked_product(ties, ties, ties),
            masked_product(matrix, matrix.T, ties),
            strongest_overlaps(matrix, ties, settings.shared_items, settings.neighbours),
        )
        self.channels = [SparseMatrix.from_scipy(m, graph.device).normalised(1, 0) for m in motifs]
        """The social, joint and purchase channels."""
        self.to_users = graph.interactions.normalised()
        self.to_items = self.to_users.T
        self.gates = nn.ModuleList(Gate(settings.dim) for _ in range(4))
        self.key = nn.Linear(settings.dim, settings.dim, bias=False)
        self.query = nn.Parameter(torch.randn(settings.dim) * settings.dim**-0.5)

    def _mixed(self, streams: list[Tensor]) -> Tensor:
        """Attention over the three channels, plus half of the stream from the user's items."""
        channels = torch.stack(streams[:3])
        shares = torch.softmax(channels @ (self.query @ self.key.weight), dim=0)
        return (shares[..., None] * channels).sum(dim=0).add(streams[3], alpha=0.5)

    def encode(self) -> Tensor:
        users, items = self.table.split([self.graph.users, self.graph.items])
        totals = streams = [*(gate(users) for gate in self.gates), items]
        for _ in range(self.settings.layers):
            streams = [
                *(channel @ rows for channel, rows in zip(self.channels, streams[:3], strict=True)),
                self.to_users @ streams[4],
                self.to_items @ self._mixed(streams),
            ]
            totals = [total + unit(rows) for total, rows in zip(totals, streams, strict=True)]
        return torch.cat([self._mixed(totals), totals[4]])

    def loss(self, batch: Batch) -> dict[str, Tensor]:
        return self.terms(self.encode(), batch)

    def terms(self, final: Tensor, batch: Batch) -> dict[str, Tensor]:
        whole = self.settings.penalize == "table"  # then the dense layers count too
        penalties = [self.penalty(p, batch) for p in (self.parameters() if whole else [self.table])]
        return {"ranking": self.ranking_loss(final, batch), "penalty": torch.stack(penalties).sum()}


class Gate(nn.Linear):
    def __init__(self, dim: int) -> None:
        super().__init__(dim, dim)

    def forward(self, rows: Tensor) -> Tensor:
        return rows * torch.sigmoid(super().forward(rows))
