"""Estimates of what a fit will take."""

import math
from typing import NamedTuple

import torch

from winnowrec.training.fold import Fold


class Cost(NamedTuple):
    """A rough estimate: bytes beyond the data's own, and seconds on one CPU core."""

    memory: float
    seconds: float

    @property
    def wall_seconds(self) -> float:
        return self.seconds / torch.get_num_threads() ** 0.75

    @property
    def duration(self) -> str:
        if (seconds := self.wall_seconds) < 90:
            return f"{math.ceil(seconds / 5) * 5} seconds"
        return f"{seconds / 60:.0f} minutes" if seconds < 5400 else f"{seconds / 3600:.1f} hours"

    def with_judging(self, fold: Fold, validated: bool, ties: bool) -> "Cost":
        """This and the cost of the out-of-fold trust, whose memory is freed before training."""
        edges = fold.matrix.nnz + (fold.social.nnz if ties and fold.social is not None else 0)
        memory = 220 * edges + 2500 * sum(fold.matrix.shape)
        seconds = 2.2e-5 * edges * (2 if validated else 1)
        return Cost(max(self.memory, memory), self.seconds + seconds)
