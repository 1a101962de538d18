"""Estimates the share of random edges in a graph, and the probability that each edge is one."""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import nnls

_TAIL_EDGES = 2000  # a tail is widened until this many edges would fall in it, were all noise
_TAILS = (0.03, 0.25)
_PRIOR = 0.002  # added to each share, so that clean data is judged against both kinds


@dataclass(frozen=True)
class Mixture:
    shares: np.ndarray
    """The estimated share of the edges that each kind of noise accounts for."""
    chance: np.ndarray
    """For each edge, how much commoner its evidence is in such noise than among the edges."""

    def weigh(self, by_bot: np.ndarray | float = 0.0) -> tuple[np.ndarray, np.ndarray]:
        """Each edge's score and probability of being noise, given that its user is a bot with
        probability `by_bot`."""
        share = float(self.shares.sum())
        chance = (1 - by_bot) * self.chance + by_bot / (share + len(self.shares) * _PRIOR)
        return 1 / (1 + chance), by_bot + (1 - by_bot) * np.minimum(share * self.chance, 1)


def unmix(log_ratios: np.ndarray, kind: np.ndarray) -> Mixture:
    """Estimate the share of each kind of noise among the edges, and weigh each edge by them.

    Among the pairs that look most like chance hardly any edge is genuine, so the edges found
    there, against the decoys found there, give the shares. Genuine edges that do fall there are
    counted too: the shares err upwards.
    """
    edges = log_ratios[kind == 0]
    decoys = [log_ratios[kind == k + 1] for k in range(log_ratios.shape[1])]
    tail = np.clip(_TAIL_EDGES / len(edges), *_TAILS)
    bounds = np.array([np.quantile(group[:, k], 1 - tail) for k, group in enumerate(decoys)])
    in_tails = np.stack([(group >= bounds).mean(axis=0) for group in decoys], axis=1)
    shares = nnls(in_tails, (edges >= bounds).mean(axis=0))[0]
    weights = (shares + _PRIOR) / (shares + _PRIOR).sum()
    return Mixture(shares, np.exp(edges) @ weights.astype(np.float32))
