"""Rendle et al., "BPR: Bayesian Personalized Ranking from Implicit Feedback", UAI 2009."""

from torch import Tensor

from winnowrec.training import Batch, Graph, Network, Trained, default


class BPR(Trained):
    """Matrix factorisation with a pairwise loss (Rendle et al., 2009)."""

    name = "bpr"
    splits_columns = True
    tables, passes = 6, 0.5
    usual_epochs = 20
    search_space = {
        "learning_rate": [0.005, 0.01, 0.02],
        "regularization": [1e-3, 3e-3, 0.01, 0.03],
    }

    regularization: float = default(Trained, "regularization", 0.01)
    start_popularity: float = default(Trained, "start_popularity", 0.5)

    def network(self, graph: Graph) -> "BPRNetwork":
        return BPRNetwork(self, graph)


class BPRNetwork(Network[BPR]):
    def __init__(self, settings: BPR, graph: Graph) -> None:
        super().__init__(settings, graph)
        self.table = self.new_table()

    def encode(self) -> Tensor:
        return self.table

    def loss(self, batch: Batch) -> dict[str, Tensor]:
        return {
            "ranking": self.ranking_loss(self.table, batch),
            "penalty": self.penalty(self.table, batch),
        }
