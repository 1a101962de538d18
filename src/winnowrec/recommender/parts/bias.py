"""A number for each item, the same for every user."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from winnowrec.recommender.parts.base import DensePart
from winnowrec.recommender.parts.context import Shares
from winnowrec.recommender.parts.values import ItemValues
from winnowrec.recommender.query import Query


@dataclass(frozen=True, eq=False, kw_only=True)
class Bias(ItemValues, DensePart):
    """The item's entry in `values`."""

    personal: ClassVar[bool] = False

    @property
    def table(self) -> np.ndarray:
        return self.values[:, None]

    def user_vectors(self, query: Query) -> np.ndarray:
        return self.strength(query)[:, None]

    def explain(self, shares: Shares) -> None:
        strength = float(self.strength(shares.query)[0])
        shares.rest["item bias"] += strength * float(self.vectors_of(np.array([shares.item]))[0, 0])
