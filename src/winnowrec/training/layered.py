"""The base of the models that pass their tables through dense layers."""

from typing import Any, TypeVar

from winnowrec.training.loop.network import Network
from winnowrec.training.loop.trained import Trained
from winnowrec.training.settings import setting


class Layered(Trained):
    """A model with dense layers, which get a learning rate of their own.

    Every example of a batch updates a dense layer, but few update any one row of an embedding
    table, so the layers usually need a lower rate than the tables.
    """

    layers: int = setting(2, "Hops of propagation.", ge=1, le=16)
    weight_rate: float = setting(0.1, "The dense layers' rate, as a share of the tables'.", gt=0)


Settings = TypeVar("Settings", bound=Layered)


class LayeredNetwork(Network[Settings]):
    """A parameter whose name ends in "table" learns at the full rate, any other more slowly."""

    def parameter_groups(self) -> list[dict[str, Any]]:
        named = list(self.named_parameters())
        return [
            {"params": [value for name, value in named if name.endswith("table")]},
            {
                "params": [value for name, value in named if not name.endswith("table")],
                "lr": self.settings.learning_rate * self.settings.weight_rate,
            },
        ]
