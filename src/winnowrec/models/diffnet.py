"""Wu et al., "A Neural Influence Diffusion Model for Social Recommendation", SIGIR 2019.

Departures from the authors' code, as in QRec: dense layers, BPR, and no side features.
"""

import torch
from torch import Tensor, nn

from winnowrec.training import Batch, Graph, Network, default
from winnowrec.training.layered import Layered, LayeredNetwork


class DiffNet(Layered):
    """Users' vectors diffused over their friendships (Wu et al., 2019)."""

    name = "diffnet"
    needs_social = True
    without_social = "lightgcn"
    tables, passes = 12, 7
    usual_epochs = 7
    search_space = {
        "learning_rate": [0.005, 0.01, 0.02],
        "regularization": [1e-3, 3e-3, 0.01, 0.03],
        "layers": [1, 2],
    }

    learning_rate: float = default(Layered, "learning_rate", 0.01)
    regularization: float = default(Layered, "regularization", 3e-3)
    start_scale: float = default(Layered, "start_scale", 0.3)
    start_popularity: float = default(Layered, "start_popularity", 0.25)

    def network(self, graph: Graph) -> Network:
        return DiffNetNetwork(self, graph)


class DiffNetNetwork(LayeredNetwork[DiffNet]):
    def __init__(self, settings: DiffNet, graph: Graph) -> None:
        super().__init__(settings, graph)
        self.table = self.new_table()
        self.friends = graph.follows.normalised(1, 0)
        self.history = graph.interactions.normalised(1, 0)
        weights = torch.randn(settings.layers, 2 * settings.dim, settings.dim)
        self.weights = nn.Parameter(weights * (1.5 * settings.dim) ** -0.5)

    def encode(self) -> Tensor:
        users, items = self.table.split([self.graph.users, self.graph.items])
        for weight in self.weights:
            users = torch.relu(torch.cat([self.friends @ users, users], dim=1) @ weight)
        return torch.cat([users + self.history @ items, items])

    def loss(self, batch: Batch) -> dict[str, Tensor]:
        final = self.encode()
        return {"ranking": self.ranking_loss(final, batch), "penalty": self.penalty(final, batch)}
