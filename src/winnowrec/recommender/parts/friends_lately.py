"""What the user's friends took lately."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.sparse import csr_array

from winnowrec.core.sparse import row_sizes, scale_rows
from winnowrec.data.interactions import Interactions
from winnowrec.recommender.features.history import halved
from winnowrec.recommender.features.scales import Scales
from winnowrec.recommender.parts.neighbours import Counted
from winnowrec.recommender.query import Query


@dataclass(frozen=True, eq=False, kw_only=True)
class FriendsLately(Counted):
    """Links from each user to their recent items."""

    of_friends: bool = True

    @classmethod
    def of(cls, events: Interactions, scales: Scales) -> Self:
        recent = events.select(events.liked & (scales.age(events) < 4))
        entries = halved(scales.age(recent), 1) * recent.weight, (recent.user, recent.item)
        links = csr_array(entries, events.shape, dtype=np.float32)
        return cls(links=scale_rows(links, (1 + links.sum(axis=1)) ** -0.5))

    def votes(self, query: Query) -> csr_array:
        damping = np.maximum(row_sizes(query.friends), 1) ** -0.5
        return scale_rows(query.friends, self.strength(query) * damping)
