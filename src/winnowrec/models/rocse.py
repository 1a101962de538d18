"""Ye, Li, Yao and Tong, "Towards Robust Neural Graph Collaborative Filtering via Structure
Denoising and Embedding Perturbation", ACM TOIS 41(3), 2023.

Reconstructed from the paper's prose: docs/research/rocse.md says which parts are ours.
"""

from typing import Literal

import torch
from torch import Tensor

from winnowrec.models.denoising import Denoising, DenoisingNetwork
from winnowrec.models.simgcl import CONTRAST_SETTINGS, SimGCL, SimGCLNetwork
from winnowrec.ops.propagation import adjacency
from winnowrec.ops.sampling import permutation
from winnowrec.training import Cost, Fold, Graph, Network, setting


class RocSE(Denoising, SimGCL):
    """Denoised graph and shuffled-embedding contrast (Ye et al., 2023; reconstructed)."""

    name = "rocse"

    denoiser: Literal["out-of-fold", "paper"] = setting(
        "out-of-fold", "Judge edges by the audit's scores, or by the paper's cleanness."
    )
    threshold: float = setting(0.4, "Theta: an edge that scores no more is dropped.", ge=0, le=1)
    ablation: Literal[
        "none", "no-denoising", "hard-only", "soft-only", "no-contrast", "random-noise"
    ] = setting("none", "Leave out or replace one part of the method.")

    def unused(self, fold: Fold) -> dict[str, str]:
        left_out = {
            "no-denoising": ("denoiser", "threshold"),
            "soft-only": ("threshold",),
            "no-contrast": ("contrast", *CONTRAST_SETTINGS),
        }.get(self.ablation, ())
        return super().unused(fold) | dict.fromkeys(left_out, f"ablation={self.ablation}")

    def cost(self, fold: Fold) -> Cost:
        if self.denoiser == "paper" or self.ablation == "no-denoising":
            return super().cost(fold)
        return super().cost(fold).with_judging(fold, self.validation > 0, ties=False)

    def network(self, graph: Graph) -> Network:
        return RocSENetwork(
            self.replace(contrast=0) if self.ablation == "no-contrast" else self, graph
        )


class RocSENetwork(DenoisingNetwork[RocSE], SimGCLNetwork[RocSE]):
    weights: Tensor

    def __init__(self, settings: RocSE, graph: Graph) -> None:
        denoises, matrix = settings.ablation != "no-denoising", graph.interactions
        fixed = denoises and settings.denoiser == "out-of-fold"
        weights = _edge_weights(graph.interaction_trust, settings) if fixed else matrix.values
        super().__init__(settings, graph, matrix.weighted(graph.weigh(weights)))
        self.register_buffer("weights", weights.clone())
        self._fixed = fixed
        self.ranking_weights = graph.weigh(weights) if fixed else graph.weights
        self._original = adjacency(matrix).normalised() if denoises and not fixed else None

    def cleanness(self) -> Tensor:
        """Eq. 7-10: how alike the neighbourhoods of each interaction's two ends are."""
        assert self._original is not None
        first, graph = self._original.multiply(self.table), self.graph
        # A user's second layer and an item's first both mix users' embeddings.
        users, items = self._original.multiply(first)[: graph.users], first[graph.users :]
        cosines = graph.interactions.dots(graph.shard.unit(users), graph.shard.unit(items))
        return (1 + graph.shard.total(cosines)) / 2

    def interaction_scores(self) -> Tensor | None:
        if self._original is not None:
            return self.cleanness()
        return self.graph.interaction_trust if self._fixed else None

    def begin_epoch(self, epoch: int) -> dict[str, float]:
        if self._original is not None:
            self.weights = _edge_weights(self.cleanness(), self.settings)
            self.restore()
        return {"interactions_kept": float((self.weights > 0).float().mean())}

    def restore(self) -> None:
        self.connect(self.graph.interactions.weighted(self.graph.weigh(self.weights)))

    def noise(self, layer: Tensor) -> Tensor:
        """Eq. 13-16: another user's, or another item's, direction in the same layer."""
        if self.settings.ablation == "random-noise":
            return super().noise(layer)
        users, items = self.graph.users, self.graph.items
        donors = [permutation(users, self.random), users + permutation(items, self.random)]
        return self.graph.shard.unit(layer).index_select(0, torch.cat(donors))


def _edge_weights(scores: Tensor, settings: RocSE) -> Tensor:
    """Eq. 11: drop the edges at or below theta (hard), and weigh the rest by their score (soft)."""
    if settings.ablation == "soft-only":
        return scores
    kept = scores > settings.threshold
    return kept.to(scores.dtype) if settings.ablation == "hard-only" else scores * kept
