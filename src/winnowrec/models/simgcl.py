"""Yu et al., "Are Graph Augmentations Necessary? Simple Graph Contrastive Learning for
Recommendation", SIGIR 2022. Departure: the penalty is on the table, not on the final vectors."""

from typing import Any, ClassVar, Self, TypeVar

import torch
from torch import Tensor

from winnowrec.models.lightgcn import Contrasting, LightGCNNetwork
from winnowrec.ops.contrast import unit
from winnowrec.ops.propagation import Propagation
from winnowrec.ops.sampling import uniform
from winnowrec.training import Batch, Graph, Network, default, setting

CONTRAST = 0.1
CONTRAST_SETTINGS = ("temperature", "epsilon", "contrast_group")


class Contrastive(Contrasting):
    """The settings that the contrastive models share."""

    tables, passes = 13, 7
    usual_epochs = 6
    contrast_weights: ClassVar[tuple[str, ...]] = ("contrast",)
    """The settings that weigh the contrastive terms."""

    epsilon: float = setting(0.1, "Length of the perturbation.", ge=0)
    dim: int = default(Contrasting, "dim", 128)
    layer_zero: bool | None = default(Contrasting, "layer_zero", False)
    learning_rate: float = default(Contrasting, "learning_rate", 0.03)
    decay: float = default(Contrasting, "decay", 0.8)
    regularization: float = default(Contrasting, "regularization", 3e-4)
    start_scale: float | None = setting(
        None, "Size of a spectral start's entries. Unset: 0.35, less on small data.", gt=0
    )

    def contrast_on_large_data(self) -> float:
        return CONTRAST

    def by_size(self) -> dict[str, float]:
        weights = dict.fromkeys(self.contrast_weights, self.contrast_on_large_data())
        return super().by_size() | weights

    def softer(self) -> Self:
        """A sized model with a third of its contrastive weights."""
        return self.replace(**{name: getattr(self, name) / 3 for name in self.contrast_weights})


def contrast_weight(meaning: str) -> Any:
    return setting(None, f"{meaning} Unset, it follows the data's size.", ge=0)


class SimGCL(Contrastive):
    """LightGCN that contrasts two views with random noise in each layer (Yu et al., 2022)."""

    name = "simgcl"
    loss_settings = {"contrast": CONTRAST_SETTINGS}
    search_space = {
        "contrast": [0.01, 0.02, 0.05, 0.1, 0.2],
        "temperature": [0.15, 0.2, 0.3],
        "layers": [2, 3],
        "negatives": [1, 32],
        "hide_batch": [False, True],
    }

    contrast: float | None = contrast_weight("Lambda, the weight of the contrastive loss.")

    def network(self, graph: Graph) -> Network:
        return SimGCLNetwork(self, graph)


Settings = TypeVar("Settings", bound=SimGCL)


class SimGCLNetwork(LightGCNNetwork[Settings]):
    def noise(self, layer: Tensor) -> Tensor:
        """A direction of length one for each node, without a gradient."""
        random = unit(uniform(len(layer), self.settings.dim, generator=self.random))
        return self.graph.shard.cut(random).to(layer.dtype).mul_(layer.sign())

    def _view(self, encoder: Propagation, first: Tensor, rows: Tensor) -> Tensor:
        """The final vectors of `rows` with noise in each layer, without a gradient.

        Propagation is linear and the noise has no gradient, so a view's gradient is that of the
        clean vectors, and all three encodings share one backward pass.
        """
        total, layer = self.table.new_zeros(()), first
        for depth in range(self.settings.layers):
            layer = encoder.step(layer) if depth else layer
            layer = self.noise(layer).mul_(self.settings.epsilon).add_(layer)
            total = total + layer.index_select(0, rows).to(self.table.dtype)
        if self.settings.layer_zero:
            total = total + self.table.detach().index_select(0, rows)
        return total / encoder.terms

    def loss(self, batch: Batch) -> dict[str, Tensor]:
        encoder = self.encoder_for(batch)
        final, first = encoder.with_first_layer(self.table)
        terms = self.supervised(final, batch)
        if self.settings.contrast:
            contrast = self._contrast(encoder, final, first, batch)
            terms["contrast"] = self.settings.contrast * contrast
        return terms

    def _contrast(self, encoder: Propagation, final: Tensor, first: Tensor, batch: Batch) -> Tensor:
        rows, settings = torch.cat([batch.distinct_users, batch.distinct_items]), self.settings
        sizes = [len(batch.distinct_users), len(batch.distinct_items)]
        clean = final.index_select(0, rows)
        gradient = clean - clean.detach()
        views = [gradient + self._view(encoder, first, rows) for _ in range(2)]
        users, items = (
            self.graph.shard.by_groups(settings.info_nce, settings.contrast_group, one, other)
            for one, other in zip(*(view.split(sizes) for view in views), strict=True)
        )
        return users + items
