"""Tao et al., "Revisiting Graph based Social Recommendation: A Distillation Enhanced Social Graph
Network", WWW 2022.

Reconstructed from copies and re-implementations of the authors' code, not from the paper.
Departures: fewer negatives by default, and an L2 penalty on the batch's rows of each table.
"""

import torch
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits as cross_entropy

from winnowrec.ops.ranking import pair_scores
from winnowrec.ops.sampling import AbsentColumns
from winnowrec.ops.sparse import SparseMatrix
from winnowrec.training import Batch, Graph, Network, Trained, default, setting


class DESIGN(Trained):
    """A social, a rating and a twin model that teach each other (Tao et al., 2022)."""

    name = "design"
    needs_social = True
    without_social = "lightgcn"
    tables, passes = 29, 22
    usual_epochs = 10
    search_space = {
        "distillation": [0.3, 1.0, 3.0],
        "learning_rate": [0.01, 0.02, 0.04],
        "regularization": [1e-4, 3e-4, 1e-3],
    }

    layers: int = setting(2, "Steps over friends, and over users who share items.", ge=1, le=16)
    distillation: float = setting(1.0, "Gamma, the weight of what each learns from another.", ge=0)
    negatives: int = setting(2, "Items sampled for each interaction.", ge=1, le=64)
    learning_rate: float = default(Trained, "learning_rate", 0.04)
    regularization: float = default(Trained, "regularization", 3e-4)
    start_scale: float = default(Trained, "start_scale", 0.5)
    decay: float = default(Trained, "decay", 0.8)

    def network(self, graph: Graph) -> Network:
        return DESIGNNetwork(self, graph)


class DESIGNNetwork(Network[DESIGN]):
    def __init__(self, settings: DESIGN, graph: Graph) -> None:
        super().__init__(settings, graph)
        self.twin = self.new_table()
        self.social, self.rating = (nn.Parameter(self.twin.detach().clone()) for _ in range(2))
        self.friends = graph.follows.normalised(1, 0)
        self.absent = AbsentColumns(graph.interactions)

    def _encoded(self, table: Tensor, *kinds: "Step") -> Tensor:
        """Users are the sum of their steps, averaged over the kinds of step. Items are as given."""
        users, items = table.split([self.graph.users, self.graph.items])
        total = torch.zeros_like(users)
        for step in kinds:
            layer = users
            for _ in range(self.settings.layers):
                layer = step @ layer
                total = total + layer
        return torch.cat([total / len(kinds), items])

    def encode(self) -> Tensor:
        return self._encoded(self.twin, self.friends, ThroughItems(self.graph.interactions))

    def loss(self, batch: Batch) -> dict[str, Tensor]:
        settings, edges = self.settings, self.graph.interactions
        # Without the batch's own edges, or a user's vector would hold the answer.
        peers = ThroughItems(edges.with_values(edges.values.index_fill(0, batch.edges.long(), 0)))
        more = (self.absent.draw(batch.users, self.random) for _ in range(settings.negatives - 1))
        items = [batch.positives, batch.negatives, *(item + self.graph.users for item in more)]
        models = (
            self._encoded(self.social, self.friends),
            self._encoded(self.rating, peers),
            self._encoded(self.twin, self.friends, peers),
        )
        scores = torch.stack([pair_scores(model, batch.users, *items) for model in models])
        labels, beliefs = torch.zeros_like(scores), torch.sigmoid(scores.detach())
        labels[:, 0] = 1
        taught = cross_entropy(scores, beliefs.roll(1, 0)) + cross_entropy(
            scores, beliefs.roll(2, 0)
        )
        penalties = [self.penalty(table, batch) for table in (self.social, self.rating, self.twin)]
        return {
            "labels": len(models) * cross_entropy(scores, labels),
            "distillation": settings.distillation * len(models) * taught,
            "penalty": torch.stack(penalties).sum(),
        }


class ThroughItems:
    """The mean over a user's items of the mean of their users. One with no items stays as is."""

    def __init__(self, edges: SparseMatrix) -> None:
        self._to_items, self._to_users = edges.normalised(0, 1).T, edges.normalised(1, 0)
        self._alone = (edges.row_sums() == 0)[:, None]

    def __matmul__(self, users: Tensor) -> Tensor:
        return torch.where(self._alone, users, self._to_users @ (self._to_items @ users))


Step = SparseMatrix | ThroughItems
