"""Steck, "Embarrassingly Shallow Autoencoders for Sparse Data", WWW 2019.

Departure: the weights are stored as a low-rank part and each item's strongest other links.
"""

from typing import Self

from winnowrec.models.linear.design import Design
from winnowrec.models.linear.ridge import Regression
from winnowrec.models.linear.search import best_candidate
from winnowrec.training import Fold, Run


class EASE(Regression):
    """Ridge regression of each item on the others, never on itself (Steck, 2019)."""

    name = "ease"
    zero_diagonal = True

    def design(self, fold: Fold) -> Design:
        return Design.of(fold.weighted, 0, 0)

    def search(self, fold: Fold, run: Run) -> Self:
        candidate = best_candidate(self.design(fold), fold, self.shrink, [0.0], True, self.seed)
        return self.replace(shrink=candidate.shrink)
