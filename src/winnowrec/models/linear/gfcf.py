"""Shen et al., "How Powerful is Graph Convolution for Recommendation?", CIKM 2021.

Departure: of the linear filter, only each item's strongest links are stored.
"""

from itertools import product

import numpy as np
import torch

from winnowrec.core.sparse import half_precision
from winnowrec.models.linear.design import Design
from winnowrec.models.linear.itemknn import ItemKNN
from winnowrec.models.linear.links import compact, gram_rows, strongest
from winnowrec.recommender import Factors, Neighbours, Part
from winnowrec.training import Cost, Fitted, Fold, Run, setting
from winnowrec.training.model import Weighted

_RANKS, _ALPHAS = (256, 64, 16), (0.3, 1.0)  # the paper's come first


class GFCF(Weighted):
    """One hop of the normalised item graph, plus an ideal low-pass filter (Shen et al., 2021)."""

    name = "gfcf"

    rank: int | None = setting(None, "Directions that pass. Unset, it is chosen.", ge=1, le=4096)
    alpha: float | None = setting(None, "Weight of the low-pass. Unset, it is chosen.", ge=0)
    neighbours: int = setting(200, "Links stored for each item.", ge=1, le=10_000)

    def _filters(self, fold: Fold, rank: int) -> tuple[Neighbours, np.ndarray, np.ndarray]:
        design = Design.of(fold.weighted, 0.5, 0.5, damping=0)
        rows = gram_rows(design, self.neighbours + 1, self.seed)
        links, _ = strongest(rows, design, self.neighbours, torch.ones(design.items))
        vectors, scale = design.spectrum(rank, 6)[1].numpy(), design.scale[:, None]
        inputs, outputs = half_precision(vectors * scale), half_precision(vectors / scale)
        return Neighbours(links=compact(links)), inputs, outputs

    def _ranks(self, fold: Fold) -> list[int]:
        """The ranks to try. They stay low, as a full-rank filter would return only the history."""
        most = max(1, min(fold.matrix.shape) // 8)
        return [self.rank] if self.rank else list(dict.fromkeys(min(r, most) for r in _RANKS))

    def _alphas(self) -> list[float]:
        return list(_ALPHAS) if self.alpha is None else [self.alpha]

    def learn(self, fold: Fold, run: Run) -> Fitted:
        rank, alpha = self._ranks(fold)[0], self._alphas()[0]
        parts = _parts(*self._filters(fold, rank), rank, alpha)
        return Fitted(self.replace(rank=rank, alpha=alpha), parts)

    def tune(self, fold: Fold, run: Run) -> Fitted:
        filters, candidates = self._filters(fold, self._ranks(fold)[0]), []
        for rank, alpha in product(self._ranks(fold), self._alphas()):
            parts, model = _parts(*filters, rank, alpha), self.replace(rank=rank, alpha=alpha)
            candidates.append(Fitted(model, parts, fold.validation.score(parts)))
        return max(candidates, key=lambda candidate: candidate.score or 0)

    def cost(self, fold: Fold) -> Cost:
        links = ItemKNN(neighbours=self.neighbours, validation=self.validation).cost(fold)
        rank = self._ranks(fold)[0]
        seconds = 2e-8 * rank * fold.matrix.nnz * (3 if self.validation else 1)
        return Cost(links.memory + 20 * rank * sum(fold.matrix.shape), links.seconds + seconds)

    def advice(self, fold: Fold) -> str:
        return "Try a lower rank, fewer neighbours, or --min-count 5."


def _parts(
    links: Neighbours, inputs: np.ndarray, outputs: np.ndarray, rank: int, alpha: float
) -> list[Part]:
    inputs, outputs = (np.ascontiguousarray(table[:, :rank]) for table in (inputs, outputs))
    return [links, Factors(items=outputs, inputs=inputs, weight=alpha)]
