"""The settings, training defaults and ranking losses that DCDSR and RocSE share."""

from functools import partial
from typing import Self, TypeVar

import torch
from torch import Tensor

from winnowrec.models.lightgcn import LightGCNNetwork
from winnowrec.models.simgcl import Contrastive
from winnowrec.ops.contrast import info_nce
from winnowrec.training import Batch, Fold, Weighted, default, setting
from winnowrec.training.loop.settings import size_factor

_DENSE = 0.02  # the share of all user-item pairs that are interactions
_NEGATIVES = 32
_SOFTMAX_CONTRAST = 2.5  # a softmax has larger gradients than BPR, so the contrast weighs more
_DENSE_CONTRAST = 0.01
_COSINE_WEIGHT = 0.3
_COSINE_ROWS, _COSINE_GROUP, _COSINE_TEMPERATURE = 4096, 1024, 0.15

QUICK = {
    "negatives": 1,
    "cosine_weight": 0.0,
    "hide_batch": False,
    "layer_zero": False,
    "start_iterations": 2,
    "start_popularity": 0.0,
    "learning_rate": 0.03,
    "regularization": 3e-4,
}
"""Settings under which training peaks in about half the epochs, a little lower."""


class Denoising(Contrastive, Weighted):
    """A contrastive model on a denoised graph, whose defaults follow the data's density."""

    negatives: int | None = setting(
        None,
        f"Sampled items that a positive must beat; 1 is BPR. Unset: {_NEGATIVES}, 1 on dense data.",
        ge=1,
        le=1024,
    )
    cosine_weight: float | None = setting(
        None,
        "Weight of a second ranking loss, on cosines. Unset, it follows the data's size.",
        ge=0,
    )
    layer_zero: bool | None = setting(
        None, "Count a node's own embedding in the mean over layers. Unset: on dense data only."
    )
    learning_rate: float | None = setting(  # type: ignore[assignment]
        None, "Adam's rate in the first epoch. Unset: 0.02, up to 0.045 on large sparse data.", gt=0
    )
    regularization: float | None = setting(  # type: ignore[assignment]
        None, "Weight of the L2 penalty. Unset: 0.0005, and twice that on dense data.", ge=0
    )
    hide_batch: bool = default(Contrastive, "hide_batch", True)
    start_popularity: float = default(Contrastive, "start_popularity", 0.3)

    def sized(self, fold: Fold) -> Self:
        """Also fill in the settings that depend on density.

        On dense data a shared negative is often one of the user's own items, which BPR's never
        is. The layers also average over so many nodes that only layer 0 tells nodes apart.
        """
        users, items = fold.matrix.shape
        dense = fold.matrix.nnz > _DENSE * users * items
        usual: dict[str, float] = {
            "negatives": 1 if dense else _NEGATIVES,
            "layer_zero": dense,
            "learning_rate": 0.02 if dense else round(0.02 + 0.025 * size_factor(fold), 4),
            "regularization": 1e-3 if dense else 5e-4,
        }
        if dense and self.negatives is None:
            usual |= dict.fromkeys(self.contrast_weights, _DENSE_CONTRAST)
        unset = {name: value for name, value in usual.items() if getattr(self, name) is None}
        return Contrastive.sized(self.replace(**unset), fold)

    def by_size(self) -> dict[str, float]:
        return super().by_size() | {"cosine_weight": 0 if self.negatives == 1 else _COSINE_WEIGHT}

    def contrast_on_large_data(self) -> float:
        return super().contrast_on_large_data() * (1 if self.negatives == 1 else _SOFTMAX_CONTRAST)


Settings = TypeVar("Settings", bound=Denoising)


class DenoisingNetwork(LightGCNNetwork[Settings]):
    def supervised(self, final: Tensor, batch: Batch) -> dict[str, Tensor]:
        terms = super().supervised(final, batch)
        if weight := self.settings.cosine_weight:
            terms["cosine"] = weight * self._cosine_loss(final, batch)
        return terms

    def _cosine_loss(self, final: Tensor, batch: Batch) -> Tensor:
        """InfoNCE with a user's item as their positive, as in NESCL (Sun et al., 2024).

        The rivals are other rows' items, which are as popular as the positive. So directions
        learn taste from this loss, and popularity is left to the vectors' lengths.
        """
        weights = self.ranking_weights
        weights = self.graph.interactions.values if weights is None else weights
        rows = _spread(weights[batch.edges], min(len(batch), _COSINE_ROWS))
        pairs = final.index_select(0, torch.cat([batch.users[rows], batch.positives[rows]]))
        bits = self.settings.precision
        loss = partial(
            info_nce, temperature=_COSINE_TEMPERATURE, group=_COSINE_GROUP, precision=bits
        )
        return self.graph.shard.by_groups(loss, _COSINE_GROUP, *pairs.chunk(2))


def _spread(weights: Tensor, count: int) -> Tensor:
    """`count` rows at equal steps of the summed weights, so each is taken as often as it weighs."""
    ends = weights.cumsum(0, dtype=torch.float64)
    steps = torch.arange(count, dtype=ends.dtype, device=ends.device).add_(0.5)
    return torch.searchsorted(ends, steps * (ends[-1] / count))
