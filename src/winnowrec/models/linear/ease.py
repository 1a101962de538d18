"""Steck, "Embarrassingly Shallow Autoencoders for Sparse Data", WWW 2019.

Departure: the weights are stored as a low-rank part and each item's strongest other links.
"""

from winnowrec.models.linear.design import Design
from winnowrec.models.linear.regression import Regression
from winnowrec.training import Fold


class EASE(Regression):
    """Ridge regression of each item on the others, never on itself (Steck, 2019)."""

    name = "ease"
    zero_diagonal = True

    def design(self, fold: Fold) -> Design:
        return Design.of(fold.weighted, 0, 0)
