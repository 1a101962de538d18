"""The events and ties that a fitted model holds, and what is counted from them once."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.sparse import csr_array

from winnowrec.data.interactions import Interactions
from winnowrec.recommender.features.scales import Scales
from winnowrec.strays.judge import Judge


@dataclass(frozen=True, eq=False)
class Graphs:
    """Who did what and who knows whom, by position. Scorers with different parts share one."""

    events: Interactions
    social: csr_array | None = None
    """Users by users."""
    period: float | None = None
    """How many events make one period of age, if any part weighs histories or follows trends."""
    discounted: np.ndarray | None = None
    """True for each suspect account. It gets lists, but counts for nobody else's."""
    trusted: np.ndarray | None = None
    """True for each account that is never to be discounted."""
    unlisted: np.ndarray | None = None
    """The positions of items that no list holds, such as those that are not available."""
    distrust: csr_array | None = None
    """Users by users. Neither of such a pair is suggested to the other."""
    judge: Judge | None = None
    """What scores new events, if the fit has trained one."""

    @property
    def shape(self) -> tuple[int, int]:
        """The numbers of users and of items."""
        return self.events.shape

    @property
    def seen(self) -> csr_array:
        """Users by items, with a one for each item that a user liked."""
        return self.events.matrix

    @cached_property
    def counted(self) -> Interactions:
        """The events of the accounts that are not discounted."""
        if self.discounted is None:
            return self.events
        return self.events.select(~self.discounted[self.events.user])

    @cached_property
    def holders(self) -> csr_array:
        """Items by users."""
        return self.counted.matrix.T.tocsr()

    @cached_property
    def popularity(self) -> np.ndarray:
        """How many users have each item."""
        return np.bincount(self.counted.matrix.indices, minlength=self.shape[1])

    @cached_property
    def weighted(self) -> csr_array:
        """Users by items: what each like counts for in the lists of others."""
        counted = self.counted
        return counted.heaviest(counted.liked) if counted.has_weights else counted.matrix

    @cached_property
    def weighted_holders(self) -> csr_array:
        """`holders`, with those weights."""
        return self.weighted.T.tocsr() if self.counted.has_weights else self.holders

    @cached_property
    def support(self) -> np.ndarray:
        """`popularity` by those weights. Scores use this, so that a capped burst adds little."""
        pairs = self.weighted
        return np.bincount(pairs.indices, pairs.data, self.shape[1]).astype(np.float32)

    @cached_property
    def scales(self) -> Scales | None:
        return None if self.period is None else Scales.of(self.counted, self.period)

    @cached_property
    def now(self) -> float | None:
        """The time of the latest event, if there are times."""
        time = self.events.time
        return None if time is None or np.isnan(time).all() else float(np.nanmax(time))

    @cached_property
    def last_order(self) -> float:
        """The highest place that any event has in its user's history."""
        order = self.events.columns.get("order")
        return 0.0 if order is None else float(np.nanmax(order, initial=0))

    def count_ties(self, directed: bool) -> int:
        return 0 if self.social is None else self.social.nnz // (1 if directed else 2)
