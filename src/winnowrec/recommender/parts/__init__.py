"""The terms whose sum is a model's score. Each type has a file, and a line in `PARTS`."""

from winnowrec.recommender.parts.attributes import Attributes
from winnowrec.recommender.parts.base import DensePart, Part, SparsePart
from winnowrec.recommender.parts.bias import Bias
from winnowrec.recommender.parts.due import Due
from winnowrec.recommender.parts.factors import Factors
from winnowrec.recommender.parts.friends import Friends
from winnowrec.recommender.parts.friends_lately import FriendsLately
from winnowrec.recommender.parts.neighbours import Neighbours
from winnowrec.recommender.parts.own_items import OwnItems
from winnowrec.recommender.parts.transitions import NextItems, Transitions, TwoSteps

PARTS: dict[str, type[Part]] = {
    "Attributes": Attributes,
    "Bias": Bias,
    "Due": Due,
    "Factors": Factors,
    "Friends": Friends,
    "FriendsLately": FriendsLately,
    "Neighbours": Neighbours,
    "NextItems": NextItems,
    "OwnItems": OwnItems,
    "Transitions": Transitions,
    "TwoSteps": TwoSteps,
}
"""The types by the names that model files know them by."""

__all__ = ["PARTS", "DensePart", "Part", "SparsePart"]
