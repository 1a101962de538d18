"""Wang et al., "Neural Graph Collaborative Filtering", SIGIR 2019.

Departure: messages are dropped out, but nodes are not.
"""

import torch
from torch import Tensor, nn
from torch.nn.functional import leaky_relu

from winnowrec.ops.contrast import unit
from winnowrec.ops.propagation import adjacency
from winnowrec.ops.sampling import uniform
from winnowrec.training import Batch, Graph, Network, default, setting
from winnowrec.training.layered import Layered, LayeredNetwork


class NGCF(Layered):
    """Graph convolution with dense layers and products of neighbours (Wang et al., 2019)."""

    name = "ngcf"
    tables, passes = 32, 19
    usual_epochs = 6
    search_space = {
        "learning_rate": [0.005, 0.01, 0.02],
        "regularization": [1e-3, 0.01, 0.03],
        "layers": [1, 2, 3],
    }

    dropout: float = setting(0.1, "Share of each layer's output that is dropped.", ge=0, lt=1)
    learning_rate: float = default(Layered, "learning_rate", 0.01)
    regularization: float = default(Layered, "regularization", 0.01)
    start_popularity: float = default(Layered, "start_popularity", 1.0)
    weight_rate: float = default(Layered, "weight_rate", 0.01)

    def network(self, graph: Graph) -> Network:
        return NGCFNetwork(self, graph)


class NGCFNetwork(LayeredNetwork[NGCF]):
    def __init__(self, settings: NGCF, graph: Graph) -> None:
        super().__init__(settings, graph)
        self.table = self.new_table()
        self.adjacency = adjacency(graph.interactions).normalised()
        weights = torch.randn(settings.layers, 2, settings.dim, settings.dim)
        self.weights = nn.Parameter(weights * settings.dim**-0.5)

    def encode(self) -> Tensor:
        layer: Tensor = self.table
        outputs, kept = [layer], 1 - self.settings.dropout
        for of_sum, of_product in self.weights:
            messages = self.adjacency @ layer
            layer = torch.addmm((messages + layer) @ of_sum, messages * layer, of_product)
            layer = leaky_relu(layer, 0.2)
            if self.training:  # several times faster on a CPU than torch's dropout
                layer = layer * uniform(*layer.shape, generator=self.random).lt_(kept).div_(kept)
            outputs.append(unit(layer))
        return torch.cat(outputs, dim=1)

    def loss(self, batch: Batch) -> dict[str, Tensor]:
        final = self.encode()
        return {"ranking": self.ranking_loss(final, batch), "penalty": self.penalty(final, batch)}
