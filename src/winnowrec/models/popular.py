"""The same list for everyone: the items with the most users."""

from winnowrec.recommender import Bias
from winnowrec.training import Fitted, Fold, Model, Run


class Popular(Model):
    """The most popular items that the user has not seen."""

    name = "popular"

    def learn(self, fold: Fold, run: Run) -> Fitted:
        return Fitted(self, [Bias(values=fold.graphs.support)])
