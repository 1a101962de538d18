"""Yu et al., "XSimGCL: Towards Extremely Simple Graph Contrastive Learning for Recommendation",
IEEE TKDE 2023. Departure: the penalty is on the table, not on the final vectors."""

from typing import Self

import pydantic
from torch import Tensor

from winnowrec.models.lightgcn import Contrasting, LightGCNNetwork
from winnowrec.ops.contrast import unit
from winnowrec.ops.sampling import uniform
from winnowrec.training import Batch, Fold, Graph, Network, default, setting


class XSimGCL(Contrasting):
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
    layer_zero: bool = default(Contrasting, "layer_zero", False)
    regularization: float = default(Contrasting, "regularization", 1e-4)

    @pydantic.model_validator(mode="after")
    def _has_that_layer(self) -> Self:
        if self.contrast_layer > self.layers:
            raise ValueError(f"contrast_layer can be at most layers, which is {self.layers}")
        return self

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
        final = sum(rest, first) / encoder.terms
        views = batch.distinct(final), batch.distinct(layers[settings.contrast_layer])
        users, items = map(settings.info_nce, *views)
        return self.supervised(final, batch) | {"contrast": settings.contrast * (users + items)}
