"""Estimates the share of random pairs among real ones, and the probability that each is one."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

_TAIL_EDGES = 2000  # a tail is widened until this many edges would fall in it, were all noise
_TAILS = (0.03, 0.25)
_FEW = 20  # expected edges of noise
_SUREST = 0.05  # the least chance of being genuine that one edge's evidence can leave
_PRIOR = 0.002  # added to each share, so that clean data is judged against both kinds


@dataclass(frozen=True)
class Mixture:
    shares: np.ndarray
    """The estimated share of the edges that each kind of noise accounts for."""
    chance: np.ndarray
    """For each edge, how much commoner its evidence is in such noise than among the edges."""

    @classmethod
    def of(cls, log_ratios: np.ndarray, shares: np.ndarray) -> Self:
        weights = (shares + _PRIOR) / (shares + _PRIOR).sum()
        return cls(shares, np.exp(log_ratios) @ weights.astype(np.float32))

    @property
    def odds(self) -> np.ndarray:
        """For each edge, how much commoner its evidence is in noise than among genuine edges."""
        share = float(self.shares.sum())
        return self.chance * (1 - share) / np.maximum(1 - share * self.chance, _SUREST)

    def with_noise(self, noise: np.ndarray, share: float) -> Self:
        """With these probabilities of being noise, which has this share in all."""
        shares = (self.shares + _PRIOR) * (share / (self.shares + _PRIOR).sum())
        return replace(self, shares=shares, chance=noise / share)

    def tempered(self) -> Self:
        """With lower chances, if need be, so that no more than the share of noise is sure noise.

        Edges that are unlike all of those that a network learned from can all look random to it.
        """
        share = float(self.shares.sum())
        if len(self.chance) * share < _FEW:
            return self
        excess = share * float(np.quantile(self.chance, 1 - share))
        return replace(self, chance=self.chance / max(1, excess))

    def weigh(self, by_bot: np.ndarray | float = 0.0) -> tuple[np.ndarray, np.ndarray]:
        """Each edge's score and probability of being noise, given that its user is a bot with
        probability `by_bot`."""
        share = float(self.shares.sum())
        chance = (1 - by_bot) * self.chance + by_bot / (share + len(self.shares) * _PRIOR)
        return 1 / (1 + chance), by_bot + (1 - by_bot) * np.minimum(share * self.chance, 1)


def shares_of(log_ratios: np.ndarray, kind: np.ndarray) -> np.ndarray:
    """The share of each kind of noise among the pairs of kind 0, which the others are decoys for.

    Among the pairs that look most like chance hardly any edge is genuine, so the edges found
    there, against the decoys found there, give the shares. Genuine edges that do lie there are
    counted too.
    """
    from scipy.optimize import nnls  # slow to import

    edges, *decoys = (log_ratios[kind == k] for k in range(log_ratios.shape[1] + 1))
    tail = np.clip(_TAIL_EDGES / len(edges), *_TAILS)
    bounds = np.array([np.quantile(group[:, k], 1 - tail) for k, group in enumerate(decoys)])
    in_tails = np.stack([(group >= bounds).mean(axis=0) for group in decoys], axis=1)
    return nnls(in_tails, (edges >= bounds).mean(axis=0))[0]


def unmix(log_ratios: np.ndarray, kind: np.ndarray) -> Mixture:
    return Mixture.of(log_ratios[kind == 0], shares_of(log_ratios, kind))
