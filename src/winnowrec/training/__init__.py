"""What every model shares: settings, validation, the training loop and checkpoints."""

from winnowrec.training.cost import Cost
from winnowrec.training.fold import Fold
from winnowrec.training.loop.batches import Batch
from winnowrec.training.loop.graph import Graph
from winnowrec.training.loop.network import Network
from winnowrec.training.loop.trained import Trained, edge_scores
from winnowrec.training.model import Fitted, Model, Weighted
from winnowrec.training.run import Run
from winnowrec.training.settings import default, setting

__all__ = [
    "Batch",
    "Cost",
    "Fitted",
    "Fold",
    "Graph",
    "Model",
    "Network",
    "Run",
    "Trained",
    "Weighted",
    "default",
    "edge_scores",
    "setting",
]
