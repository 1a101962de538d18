"""Wang et al., "Denoising Implicit Feedback for Recommendation", WSDM 2021: its truncated
cross-entropy, on the autoencoder CDAE, as in RocSE's comparison.

Departures: the dropped share grows by epoch, not by step, and a user's input has length one.
"""

import math

import torch
from torch import Tensor, nn
from torch.nn.functional import dropout, pad, softplus

from winnowrec.ops.ranking import pair_scores
from winnowrec.training import Batch, Graph, Network, Trained, default, setting


class TCE(Trained):
    """An autoencoder that skips the interactions it finds least likely (Wang et al., 2021)."""

    name = "tce"
    tables, passes = 15, 5
    usual_epochs = 15
    loss_settings = {"drop_rate": ["ramp_epochs"]}
    search_space = {
        "drop_rate": [0.01, 0.02, 0.05, 0.1],
        "learning_rate": [0.005, 0.015, 0.03],
        "regularization": [1e-4, 1e-3, 0.01],
    }

    drop_rate: float = setting(
        0.02,
        "Share of a batch's pairs left out; all are positives, half of the pairs.",
        ge=0,
        lt=0.5,
    )
    ramp_epochs: int = setting(10, "Epochs over which that share grows from nothing.", ge=1)
    dropout: float = setting(0.5, "Share of a user's items hidden from the input.", ge=0, lt=1)
    learning_rate: float = default(Trained, "learning_rate", 0.015)
    regularization: float = default(Trained, "regularization", 1e-3)
    start_scale: float = default(Trained, "start_scale", 0.5)
    start_popularity: float = default(Trained, "start_popularity", 0.5)
    decay: float = default(Trained, "decay", 0.85)

    def network(self, graph: Graph) -> Network:
        return TCENetwork(self, graph)


class TCENetwork(Network[TCE]):
    def __init__(self, settings: TCE, graph: Graph) -> None:
        super().__init__(settings, graph)
        self.inputs = graph.interactions.normalised(0.5, 0)
        self.table = self.new_table()
        """Each user's own input to the hidden layer, then each item's."""
        self.outputs = nn.Parameter(pad(self.table.detach()[graph.users :], (0, 1)))
        """Each item's weights from the hidden layer, then its bias."""
        self.hidden_bias = nn.Parameter(torch.zeros(settings.dim))

    def begin_epoch(self, epoch: int) -> dict[str, float]:
        self.dropped = self.settings.drop_rate * min(1, epoch / self.settings.ramp_epochs)
        return {"interactions_kept": 1 - 2 * self.dropped}

    def encode(self) -> Tensor:
        own, items = self.table.split([self.graph.users, self.graph.items])
        shown = dropout(self.inputs.values, self.settings.dropout, self.training)
        hidden = torch.sigmoid(self.inputs.with_values(shown) @ items + own + self.hidden_bias)
        # Centre the hidden units. Otherwise each output weight also acts as a bias.
        return torch.cat([pad(hidden - 0.5, (0, 1), value=1.0), self.outputs])

    def loss(self, batch: Batch) -> dict[str, Tensor]:
        final = self.encode()
        liked, other = pair_scores(final, batch.users, batch.positives, batch.negatives)
        kept = math.floor((1 - self.dropped) * 2 * len(batch))
        easiest = softplus(-liked).topk(kept - len(batch), largest=False, sorted=False).values
        return {
            "truncated": (easiest.sum() + softplus(other).sum()) / kept,
            "penalty": self.penalty(self.table, batch) + self.penalty(final, batch),
        }
