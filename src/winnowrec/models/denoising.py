"""The settings and training defaults that DCDSR and RocSE share."""

from typing import Self

from winnowrec.models.simgcl import Contrastive
from winnowrec.training import Fold, Weighted, default, setting

_DENSE = 0.02  # the share of all user-item pairs that are interactions
_NEGATIVES = 32
_SOFTMAX_CONTRAST = 2.5  # a softmax has larger gradients than BPR, so the contrast weighs more
_DENSE_CONTRAST = 0.01

QUICK = {
    "negatives": 1,
    "hide_batch": False,
    "layer_zero": False,
    "start_popularity": 0.0,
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
    layer_zero: bool | None = setting(
        None, "Count a node's own embedding in the mean over layers. Unset: on dense data only."
    )
    hide_batch: bool = default(Contrastive, "hide_batch", True)
    start_popularity: float = default(Contrastive, "start_popularity", 0.3)
    regularization: float = default(Contrastive, "regularization", 1e-3)

    def sized(self, fold: Fold) -> Self:
        """Also fill in the settings that depend on density.

        On dense data a shared negative is often one of the user's own items, which BPR's never
        is. The layers also average over so many nodes that only layer 0 tells nodes apart.
        """
        users, items = fold.matrix.shape
        dense = fold.matrix.nnz > _DENSE * users * items
        usual: dict[str, float] = {"negatives": 1 if dense else _NEGATIVES, "layer_zero": dense}
        if dense and self.negatives is None:
            usual |= dict.fromkeys(self.contrast_weights, _DENSE_CONTRAST)
        unset = {name: value for name, value in usual.items() if getattr(self, name) is None}
        return Contrastive.sized(self.replace(**unset), fold)

    def contrast_on_large_data(self) -> float:
        return super().contrast_on_large_data() * (1 if self.negatives == 1 else _SOFTMAX_CONTRAST)
