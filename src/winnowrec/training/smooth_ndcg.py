"""An NDCG with a gradient, for fitting a few weights on a shortlist."""

import torch
from torch import Tensor

from winnowrec.training.shortlist import Shortlist

_CUTOFF, _CUTOFF_SOFTNESS = 25, 6


def smooth_ndcg(
    scores: Tensor, shortlist: Shortlist, row: Tensor, place: Tensor, softness: float
) -> Tensor:
    """The mean discount of some hits at their soft ranks, each weighted as NDCG does.

    A hit is at `place` in the shortlist of user `row`, and `scores` has that user's row for each
    hit. Two scores are compared by a sigmoid whose width is `softness` times their row's spread.
    """
    is_open = shortlist.open[row]
    count = is_open.sum(dim=1, keepdim=True)
    centred = (scores - (scores * is_open).sum(dim=1, keepdim=True) / count) * is_open
    spread = (centred.square().sum(dim=1, keepdim=True) / count).add(1e-20).sqrt()
    ahead = torch.sigmoid((scores - scores.gather(1, place[:, None])) / (softness * spread))
    rank = (ahead * is_open).sum(dim=1) - 0.5
    gains = torch.sigmoid((_CUTOFF - rank) / _CUTOFF_SOFTNESS) / torch.log2(rank + 2)
    hit_weights = shortlist.hits[row, place] / shortlist.ideal[row]
    return gains @ hit_weights / hit_weights.sum()
