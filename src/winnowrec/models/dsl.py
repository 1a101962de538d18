"""Wang, Xia and Huang, "Denoised Self-Augmented Learning for Social Recommendation", IJCAI 2023.

Departures: ties count in both directions; the alignment is a mean over pairs, not a sum; and the
penalty is on the batch's rows of the table, not on all parameters.
"""

from typing import Literal

import torch
from torch import Tensor, nn
from torch.nn.functional import dropout, leaky_relu, softplus

from winnowrec.ops.propagation import Propagation, add_self_loops, adjacency
from winnowrec.ops.ranking import margins, pair_scores
from winnowrec.ops.sampling import AbsentColumns, integers
from winnowrec.training import Batch, Graph, Network, default, setting
from winnowrec.training.layered import Layered, LayeredNetwork
from winnowrec.training.loop.settings import precision_setting


class DSL(Layered):
    """Social vectors aligned only as far as users' tastes agree (Wang et al., 2023)."""

    name = "dsl"
    needs_social = True
    without_social = "lightgcn"
    tables, passes = 11, 8
    usual_epochs = 4
    loss_settings = {"alignment": ["pairs", "dropout"]}
    search_space = {
        "social_weight": [0.01, 0.1, 0.3, 1.0],
        "alignment": [0.005, 0.02, 0.1],
        "regularization": [3e-3, 0.01, 0.03, 0.1],
        "layers": [2, 3],
    }

    social_layers: int = setting(2, "Hops over the ties.", ge=1, le=16)
    social_weight: float = setting(0.1, "Weight of ranking friends above strangers.", ge=0)
    alignment: float = setting(0.02, "Weight of the alignment of random pairs of users.", ge=0)
    pairs: int = setting(2048, "Pairs aligned in a step.", ge=1, le=1 << 20)
    dropout: float = setting(0.5, "Dropout in the network that judges a pair.", ge=0, lt=1)
    precision: Literal[16, 32] = precision_setting()
    learning_rate: float = default(Layered, "learning_rate", 0.01)
    decay: float = default(Layered, "decay", 0.96)
    regularization: float = default(Layered, "regularization", 0.03)

    def network(self, graph: Graph) -> Network:
        return DSLNetwork(self, graph)


class DSLNetwork(LayeredNetwork[DSL]):
    def __init__(self, settings: DSL, graph: Graph) -> None:
        super().__init__(settings, graph)
        self.table = self.new_table()
        interactions, ties = map(add_self_loops, (adjacency(graph.interactions), graph.social))
        self.encoder, self.social_encoder = (
            Propagation(edges.normalised(), layers, precision=settings.precision)
            for edges, layers in ((interactions, settings.layers), (ties, settings.social_layers))
        )
        self.strangers = AbsentColumns(graph.social)
        self.hidden, self.verdict = (
            nn.Linear(2 * settings.dim, settings.dim),
            nn.Linear(settings.dim, 1),
        )

    def encode(self) -> Tensor:
        return self.encoder(self.table) * self.encoder.terms

    def loss(self, batch: Batch) -> dict[str, Tensor]:
        settings, final = self.settings, self.encode()
        social = self.social_encoder(self.table[: self.graph.users]) * self.social_encoder.terms
        return {
            "ranking": self.ranking_loss(final, batch),
            "penalty": self.penalty(self.table, batch),
            "social": settings.social_weight * self._friend_ranking(social, len(batch)),
            "alignment": settings.alignment * self._alignment(final, social),
        }

    def _friend_ranking(self, social: Tensor, count: int) -> Tensor:
        """BPR on `count` ties, each against someone who is no friend."""
        ties = self.graph.social
        if not len(ties.columns):
            return social.new_zeros(())
        drawn = integers(len(ties.columns), count, self.random)
        users, friends = ties.rows[drawn].long(), ties.columns[drawn].long()
        strangers = self.strangers.draw(users, self.random)
        return softplus(-margins(social, users, friends, strangers)).mean()

    def _alignment(self, final: Tensor, social: Tensor) -> Tensor:
        """A hinge on each pair's social score, times how alike their tastes are judged to be."""
        rate, ends = (
            self.settings.dropout,
            integers(len(social), 2 * self.settings.pairs, self.random),
        )
        one, other = final.index_select(0, ends).chunk(2)
        hidden = leaky_relu(dropout(self.hidden(torch.cat([one, other], dim=1)), rate), 0.5)
        alike = torch.sigmoid(dropout(self.verdict(hidden + one + other), rate))[:, 0]
        return torch.relu(1 - alike * pair_scores(social, *ends.chunk(2))[0]).mean()
