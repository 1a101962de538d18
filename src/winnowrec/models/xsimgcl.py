"""Yu et al., "XSimGCL: Towards Extremely Simple Graph Contrastive Learning for Recommendation",
IEEE TKDE 2023. Departure: the penalty is on the table, not on the final vectors."""

from typing import Self

import pydantic
import torch
from torch import Tensor

from winnowrec.models.lightgcn import LightGCN, LightGCNNetwork
from winnowrec.ops.contrast import info_nce, unit
from winnowrec.ops.sampling import uniform
from winnowrec.training import Batch, Fold, Graph, Network, default, setting


class XSimGCL(LightGCN):
    """One noisy pass, whose result is contrasted with one of its layers (Yu et al., 2023)."""

    name = "xsimgcl"
    splits_columns = False
    tables, passes = 13, 13
    usual_epochs = 3
    loss_settings = {"contrast": ["contrast_layer", "temperature", "contrast_group"]}
    search_space = {
        "contrast": [0.01, 0.02, 0.05, 0.1, 0.2],
        "temperature": [0.15, 0.2, 0.3],
        "epsilon": [0.05, 0.1, 0.2],
        "layers": [2, 3],
    }

    contrast: float = setting(0.05, "Lambda, the weight of the contrastive loss.", ge=0)
    contrast_layer: int = setting(1, "The layer contrasted with the final vectors.", ge=0)
    epsilon: float = setting(0.2, "Length of the perturbation.", ge=0)
    temperature: float = setting(0.2, "Tau, which divides the contrasted cosines.", gt=0)
    contrast_group: int = setting(1024, "The most rows that compete with each other.", ge=2)
    dim: int = default(LightGCN, "dim", 64)
    layers: int = default(LightGCN, "layers", 2)
    layer_zero: bool = default(LightGCN, "layer_zero", False)
    learning_rate: float = default(LightGCN, "learning_rate", 0.02)
    regularization: float = default(LightGCN, "regularization", 1e-4)
    start_scale: float = default(LightGCN, "start_scale", 0.3)

    @pydantic.model_validator(mode="after")
    def _has_that_layer(self) -> Self:
        if self.contrast_layer > self.layers:
            raise ValueError(f"contrast_layer can be at most layers, which is {self.layers}")
        return self

    def contrasted_rows(self) -> int:
        return self.contrast_group

    def unused(self, fold: Fold) -> dict[str, str]:
        return super().unused(fold) | {"precision": "this model, whose layers always have 32 bits"}

    def network(self, graph: Graph) -> Network:
        return XSimGCLNetwork(self, graph)


class XSimGCLNetwork(LightGCNNetwork[XSimGCL]):
    def loss(self, batch: Batch) -> dict[str, Tensor]:
        settings, encoder = self.settings, self.encoder_for(batch)
        layers: list[Tensor] = [self.table]
        for _ in range(settings.layers):
            clean = encoder.graph @ layers[-1]
            noise = unit(uniform(*clean.shape, generator=self.random)) * clean.detach().sign()
            layers.append(clean.add(noise, alpha=settings.epsilon))
        first, *rest = layers[encoder.first :]
        final, nodes = (
            sum(rest, first) / encoder.terms,
            [batch.distinct_users, batch.distinct_items],
        )
        views = (
            view.index_select(0, torch.cat(nodes)).split([len(side) for side in nodes])
            for view in (final, layers[settings.contrast_layer])
        )
        users, items = (
            info_nce(one, other, settings.temperature, settings.contrast_group)
            for one, other in zip(*views, strict=True)
        )
        return {
            "ranking": self.ranking_loss(final, batch),
            "penalty": self.penalty(self.table, batch),
            "contrast": settings.contrast * (users + items),
        }
