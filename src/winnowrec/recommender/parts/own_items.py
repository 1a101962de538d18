"""The user's own items, for repeats and for what was only viewed."""

from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np
from scipy.sparse import csr_array, eye_array

from winnowrec.core.sparse import with_data
from winnowrec.data.interactions import Interactions, Role
from winnowrec.recommender.features.scales import Scales
from winnowrec.recommender.parts.neighbours import Counted
from winnowrec.recommender.query import Query


@dataclass(frozen=True, eq=False, kw_only=True)
class OwnItems(Counted):
    """Each item links to itself."""

    every_decay: ClassVar[bool] = True

    taken: bool = False
    """The term is for the items that the user has taken, and counts only in lists with repeats."""

    @classmethod
    def of(cls, events: Interactions, scales: Scales) -> Self:
        return cls(links=eye_array(events.n_items, dtype=np.float32, format="csr"))

    @property
    def for_repeats(self) -> bool:
        return self.taken

    def history(self, query: Query) -> csr_array:
        if not self.taken:
            return super().history(query)
        if not query.repeats:
            return csr_array(query.history.shape, dtype=np.float32)
        taken = query.events.ones(query.events.role == Role.TAKEN)
        return csr_array(super().history(query).multiply(taken))

    def scores_by_history(
        self, query: Query, histories: list[csr_array], items: np.ndarray
    ) -> np.ndarray:
        if self.taken:
            taken = query.described.by_pair(query.events.role == Role.TAKEN).data > 0
            histories = [with_data(history, history.data * taken) for history in histories]
        return super().scores_by_history(query, histories, items)
