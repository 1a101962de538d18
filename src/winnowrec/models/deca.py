"""Wang et al., "Learning Robust Recommenders through Cross-Model Agreement", WWW 2022, on LightGCN.

Departure: the penalty is on the batch's rows of the table, not on all of it.
"""

import torch
from torch import Tensor, nn
from torch.nn.functional import logsigmoid

from winnowrec.models.lightgcn import LightGCN, LightGCNNetwork
from winnowrec.ops.ranking import pair_scores
from winnowrec.training import Batch, Fold, Graph, Network, default, setting


class DeCA(LightGCN):
    """LightGCN that models the noise and agrees with a second model (Wang et al., 2022)."""

    name = "deca"
    splits_columns = False
    tables, passes = 18, 5
    usual_epochs = 4
    search_space = {
        "c1": [10.0, 100.0, 1000.0],
        "c2": [10.0, 100.0, 1000.0],
        "alpha": [0.0, 0.5, 1.0],
        "regularization": [0.01, 0.03, 0.1, 0.3],
    }

    c1: float = setting(100.0, "Cost of liking a sampled item, when positives are cleaned.", ge=0)
    c2: float = setting(100.0, "Cost of disliking a seen item, when negatives are cleaned.", ge=0)
    alpha: float = setting(0.5, "Share of KL(second, target) in the agreement.", ge=0, le=1)
    helper_dim: int = setting(32, "Length of the three helper models' vectors.", ge=1, le=4096)
    regularization: float = default(LightGCN, "regularization", 0.1)

    def unused(self, fold: Fold) -> dict[str, str]:
        return super().unused(fold) | {"negatives": "this model, whose loss takes one negative"}

    def network(self, graph: Graph) -> Network:
        return DeCANetwork(self, graph)


class DeCANetwork(LightGCNNetwork[DeCA]):
    def __init__(self, settings: DeCA, graph: Graph) -> None:
        super().__init__(settings, graph)
        self.second_opinion, self.seen_if_disliked, self.seen_if_liked = (
            nn.Parameter(0.01 * torch.randn(graph.nodes, settings.helper_dim)) for _ in range(3)
        )

    def begin_epoch(self, epoch: int) -> dict[str, float]:
        self.cleans_positives = epoch % 2 == 0  # so that one-step epochs alternate too
        return {}

    def loss(self, batch: Batch) -> dict[str, Tensor]:
        """Steps take turns: one trusts the negatives and cleans the positives, one the reverse."""
        settings, pairs = self.settings, (batch.users, batch.positives, batch.negatives)
        self.cleans_positives = not self.cleans_positives
        target, second = (
            pair_scores(self.encoder_for(batch)(self.table), *pairs),
            pair_scores(self.second_opinion, *pairs),
        )
        liked, disliked = torch.sigmoid(target), torch.sigmoid(-target)
        if self.cleans_positives:
            helper, belief, trusted = self.seen_if_disliked, disliked, settings.c1 * liked[1]
        else:
            helper, belief, trusted = self.seen_if_liked, liked, settings.c2 * disliked[0]
        seen, unseen = pair_scores(helper, *pairs)
        likelihood = belief[0] * logsigmoid(seen) + belief[1] * logsigmoid(-unseen)
        agreement = torch.lerp(_kl(target, second), _kl(second, target), settings.alpha)
        return {
            "likelihood": (trusted - likelihood).mean(),
            "agreement": agreement.sum() / len(batch),
            "penalty": self.penalty(self.table, batch),
        }


def _kl(first: Tensor, second: Tensor) -> Tensor:
    """The divergence of two coins, from their logits."""
    return torch.sigmoid(first) * (first - second) + logsigmoid(-first) - logsigmoid(-second)
