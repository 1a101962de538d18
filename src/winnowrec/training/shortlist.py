"""A few likely items for each validation user, on which many settings are compared cheaply."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from scipy.sparse import csr_array
from torch import Tensor

from winnowrec.core.metrics import ideal_dcg, ndcg
from winnowrec.training.validation import values_at

_DEPTH = 50  # deeper than the lists that are reported, which makes the comparison less noisy
_CUTOFF, _CUTOFF_SOFTNESS = 25, 6


@dataclass(frozen=True, eq=False)
class Shortlist:
    items: Tensor
    """Users by places."""
    open: Tensor
    """False at a place that holds no item to recommend."""
    hits: Tensor
    """The item's weight where it is one of the user's held-out ones, and else zero."""
    relevant: np.ndarray
    """How many held-out items each user has, on the shortlist or not."""

    @classmethod
    def of(cls, items: Tensor, open: Tensor, wanted: csr_array) -> "Shortlist":
        hits = torch.from_numpy(values_at(wanted, items.numpy())) * open
        return cls(items, open, hits, np.diff(wanted.indptr))

    @cached_property
    def ideal(self) -> Tensor:
        """Each user's DCG, were all their held-out items listed first."""
        return torch.from_numpy(ideal_dcg(self.relevant, _DEPTH)).float()

    def ndcg(self, scores: Tensor) -> np.ndarray:
        """Each user's, when their places are ranked by `scores`."""
        top = scores.masked_fill(~self.open, -torch.inf).topk(min(_DEPTH, scores.shape[1])).indices
        return ndcg(self.hits.gather(1, top).numpy(), self.relevant, _DEPTH)

    def smooth_ndcg(self, scores: Tensor, row: Tensor, place: Tensor, softness: float) -> Tensor:
        """An NDCG with a gradient: the weighted mean discount of some hits at their soft ranks.

        A hit is at `place` for user `row`, and `scores` has that user's row for each hit. Two
        scores are compared by a sigmoid whose width is `softness` times their row's spread.
        """
        is_open = self.open[row]
        count = is_open.sum(dim=1, keepdim=True)
        centred = (scores - (scores * is_open).sum(dim=1, keepdim=True) / count) * is_open
        spread = (centred.square().sum(dim=1, keepdim=True) / count).add(1e-20).sqrt()
        ahead = torch.sigmoid((scores - scores.gather(1, place[:, None])) / (softness * spread))
        rank = (ahead * is_open).sum(dim=1) - 0.5
        gains = torch.sigmoid((_CUTOFF - rank) / _CUTOFF_SOFTNESS) / torch.log2(rank + 2)
        hit_weights = self.hits[row, place] / self.ideal[row]
        return gains @ hit_weights / hit_weights.sum()
