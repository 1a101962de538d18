"""Wu et al., "DiffNet++: A Neural Influence and Interest Diffusion Network for Social
Recommendation", IEEE TKDE 2020.

The attention is that of the authors' code, with a free number for each edge and layer.
Departures from that code: BPR in place of squared error, and no side features.
"""

import torch
from torch import Tensor, nn

from winnowrec.ops.sparse import SparseMatrix
from winnowrec.training import Batch, Graph, Network, default
from winnowrec.training.layered import Layered, LayeredNetwork


class DiffNetPP(Layered):
    """Attention over a user's friends and items, and over an item's users (Wu et al., 2020)."""

    name = "diffnetpp"
    needs_social = True
    without_social = "lightgcn"
    tables, passes = 32, 27
    usual_epochs = 7
    search_space = {
        "learning_rate": [0.003, 0.005, 0.01],
        "regularization": [1e-3, 3e-3, 0.01, 0.03],
        "layers": [1, 2, 3],
    }

    learning_rate: float = default(Layered, "learning_rate", 0.005)
    regularization: float = default(Layered, "regularization", 0.01)
    start_scale: float = default(Layered, "start_scale", 0.03)
    start_popularity: float = default(Layered, "start_popularity", 0.8)
    weight_rate: float = default(Layered, "weight_rate", 1.0)

    def network(self, graph: Graph) -> Network:
        return DiffNetPPNetwork(self, graph)


class DiffNetPPNetwork(LayeredNetwork[DiffNetPP]):
    def __init__(self, settings: DiffNetPP, graph: Graph) -> None:
        super().__init__(settings, graph)
        self.table = self.new_table()
        edges = graph.interactions, graph.follows, graph.interactions.T
        self.layers = nn.ModuleList(Diffusion(settings.dim, *edges) for _ in range(settings.layers))

    def encode(self) -> Tensor:
        states = [self.table.split([self.graph.users, self.graph.items])]
        for layer in self.layers:
            states.append(layer(*states[-1]))
        return torch.cat([torch.cat(side, dim=1) for side in zip(*states, strict=True)])

    def loss(self, batch: Batch) -> dict[str, Tensor]:
        return {
            "ranking": self.ranking_loss(self.encode(), batch),
            "penalty": self.penalty(self.table, batch),
        }


class Diffusion(nn.Module):
    """One layer: each side's new state is a learned mix of its old one and its neighbours'."""

    def __init__(
        self, dim: int, history: SparseMatrix, friends: SparseMatrix, audience: SparseMatrix
    ) -> None:
        super().__init__()
        self.history, self.friends, self.audience = map(Attention, (history, friends, audience))
        self.of_interest, self.of_influence = _importance(2 * dim), _importance(2 * dim)
        self.of_item, self.of_audience = _importance(dim), _importance(dim)

    def forward(self, users: Tensor, items: Tensor) -> tuple[Tensor, Tensor]:
        interest, influence = self.history(items), self.friends(users)
        audience = self.audience(users)
        by_interest = self.of_interest(torch.cat([users, interest], dim=1)).exp() + 0.7
        by_influence = self.of_influence(torch.cat([users, influence], dim=1)).exp() + 0.3
        by_item, by_audience = self.of_item(items).exp() + 1, self.of_audience(audience).exp() + 1
        neighbours = torch.lerp(influence, interest, by_interest / (by_interest + by_influence))
        return (users + neighbours) / 2, audience.lerp(items, by_item / (by_item + by_audience))


class Attention(nn.Module):
    """A softmax-weighted mean over each row's edges."""

    def __init__(self, edges: SparseMatrix) -> None:
        super().__init__()
        self.edges, self.scale = edges, nn.Linear(1, 1)
        self.edge_table = nn.Parameter(0.01 * torch.randn(len(edges.columns), 1))

    def forward(self, rows: Tensor) -> Tensor:
        logits = torch.sigmoid(self.scale(self.edge_table)[:, 0]).exp()
        return self.edges.with_values(logits.exp()).normalised(1, 0) @ rows


def _importance(width: int) -> nn.Module:
    return nn.Sequential(nn.Linear(width, 1), nn.Tanh(), nn.Linear(1, 1), nn.LeakyReLU(0.2))
