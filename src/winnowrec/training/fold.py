"""The rows that a model may learn from, and those that it is validated on."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
from scipy.sparse import csr_array

from winnowrec.cleanness import NoiseEstimate, judge_interactions, judge_ties
from winnowrec.data import Dataset, Interactions, holdout_mask
from winnowrec.recommender import Query, Scorer
from winnowrec.training.validation import Validation

if TYPE_CHECKING:
    from winnowrec.training.model import Cost

_MIN_HELD = 5  # with fewer held-out rows there is no validation


@dataclass(frozen=True, eq=False)
class Fold:
    """Graphs by position. What is costly to derive is kept, for the models that share a fold."""

    events: Interactions
    social: csr_array | None = None
    """Users by users, as given: one-way if the ties are directed."""
    seed: int = 0
    held: csr_array | None = None
    """Validation rows, users by items."""

    weights: np.ndarray | None = None
    """What each entry of `matrix` counts for, where they do not all count alike."""

    @property
    def matrix(self) -> csr_array:
        """Users by items, with a one for each item that a user liked."""
        return self.events.matrix

    @cached_property
    def weighted(self) -> csr_array:
        """`matrix` with `weights` in place of its ones."""
        ones = self.matrix
        return (
            ones
            if self.weights is None
            else csr_array((self.weights, ones.indices, ones.indptr), ones.shape)
        )

    @classmethod
    def whole(cls, data: Dataset, seed: int = 0) -> "Fold":
        return cls(data.events, data.social, seed)

    @classmethod
    def split(cls, data: Dataset, share: float, by: str = "user", seed: int = 0) -> "Fold | None":
        """Hold out `share` of the interactions. None if too few of those can be scored."""
        mask, shape = holdout_mask(data.interactions, share, by, seed), data.matrix.shape
        rest, held = data.interactions.select(~mask), data.interactions.select(mask)
        warm = np.bincount(rest.user, minlength=shape[0])[held.user] > 0
        warm &= np.bincount(rest.item, minlength=shape[1])[held.item] > 0
        if warm.sum() < _MIN_HELD:
            return None
        return cls(rest, data.social, seed, held.select(warm).matrix)

    @cached_property
    def validation(self) -> Validation:
        assert self.held is not None
        return Validation(self.events, self.social, self.held, self.seed)

    @property
    def everyone(self) -> Query:
        return Scorer([], self.events, self.social).query(np.arange(self.matrix.shape[0]))

    @cached_property
    def mutual(self) -> csr_array | None:
        """Every tie in both directions."""
        if self.social is None:
            return None
        return csr_array(self.social.maximum(self.social.T)).sorted_indices()

    @cached_property
    def interaction_trust(self) -> np.ndarray:
        """For each entry of `matrix`, the out-of-fold probability that it is no noise."""
        return _trust(judge_interactions(self.matrix, self.social, seed=self.seed))

    @cached_property
    def tie_trust(self) -> np.ndarray:
        """The same for each entry of `mutual`."""
        return _trust(judge_ties(self.mutual, self.matrix, seed=self.seed))


def with_judging(cost: "Cost", fold: Fold, validated: bool, ties: bool) -> "Cost":
    """`cost`, and that of the out-of-fold judgements, whose memory is freed before training."""
    edges = fold.matrix.nnz + (fold.social.nnz if ties and fold.social is not None else 0)
    memory = 220 * edges + 2500 * sum(fold.matrix.shape)
    seconds = 2.2e-5 * edges * (2 if validated else 1)
    return cost._replace(memory=max(cost.memory, memory), seconds=cost.seconds + seconds)


def _trust(judged: NoiseEstimate) -> np.ndarray:
    return (1 - judged.noise).astype(np.float32)
