"""Wu et al., "Self-supervised Graph Learning for Recommendation", SIGIR 2021, with edge dropout.

Departures: layer 0 is left out of the mean by default and, as in SELFRec, a batch's users and items
compete with each other in one InfoNCE, not with all users or all items.
"""

import torch
from torch import Tensor

from winnowrec.models.lightgcn import Contrasting, LightGCNNetwork
from winnowrec.ops.augmentation import drop_edges
from winnowrec.ops.propagation import adjacency
from winnowrec.ops.sampling import permutation
from winnowrec.training import Batch, Graph, Network, default, setting


class SGL(Contrasting):
    """LightGCN that contrasts two graphs with edges dropped (Wu et al., 2021)."""

    name = "sgl"
    splits_columns = False
    tables, passes = 11, 12
    usual_epochs = 6
    loss_settings = {"contrast": ["edge_dropout", "temperature", "contrast_group"]}
    search_space = {
        "contrast": [0.01, 0.02, 0.05, 0.1, 0.2],
        "edge_dropout": [0.1, 0.3, 0.5],
        "temperature": [0.2, 0.3],
        "layers": [2, 3],
    }

    contrast: float = setting(0.02, "Lambda, the weight of the contrastive loss.", ge=0)
    edge_dropout: float = setting(0.1, "Rho, the share of edges that a view lacks.", ge=0, lt=1)
    layer_zero: bool = default(Contrasting, "layer_zero", False)

    def network(self, graph: Graph) -> Network:
        return SGLNetwork(self, graph)


class SGLNetwork(LightGCNNetwork[SGL]):
    def begin_epoch(self, epoch: int) -> dict[str, float]:
        edges, share = self.graph.interactions, self.settings.edge_dropout
        self.views = [
            self.propagation(adjacency(drop_edges(edges, share, self.random)).normalised())
            for _ in range(2)
        ]
        return {}

    def loss(self, batch: Batch) -> dict[str, Tensor]:
        settings, rows = self.settings, torch.cat([batch.distinct_users, batch.distinct_items])
        rows = rows[permutation(len(rows), self.random)]  # so that each group has both kinds
        first, second = (view(self.table).index_select(0, rows) for view in self.views)
        contrast = settings.info_nce(first, second)
        return super().loss(batch) | {"contrast": settings.contrast * contrast}
