"""What each event of a history counts for, by its kind and by how far back it lies.

An event's weight is `kinds @ weights @ decays`, where `weights` is a matrix that a model learned.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.sparse import csr_array

from winnowrec.core.sparse import firsts, order_within, with_data
from winnowrec.data.interactions import Interactions, Role
from winnowrec.recommender.features.scales import Scales

LIKE, REPEAT, RATING, REJECTION, FIRST_TYPE = range(5)
"""The rows of a matrix of weights. After the first four comes one for each event type."""

STEP_HALF_LIVES = np.array([0.5, 2, 8, 32], np.float32)
"""In the user's own later events."""
AGE_HALF_LIVES = np.array([1 / 64, 1 / 8, 1, 4], np.float32)
"""In periods."""
STEPS = range(1, 1 + len(STEP_HALF_LIVES))
AGES = range(STEPS.stop, STEPS.stop + len(AGE_HALF_LIVES))
DECAYS = AGES.stop
"""The columns of a matrix of weights: no decay, then `STEPS`, then `AGES`."""


@dataclass(frozen=True, eq=False)
class History:
    """Some users' events, described for weighing."""

    events: Interactions
    kinds: np.ndarray
    """Events by the first four kinds.

    `LIKE` is 1 for the latest like of a pair. `REPEAT` is 1 / sqrt(k) for the k-th like before
    that. `RATING` is the grade less the user's usual one. `REJECTION` is 1 or 0. The
    events of a rejected pair have no type and no `RATING` above 0, so nothing counts for it.
    """
    types: np.ndarray
    """The type of the latest event of each pair and type, and -1 for the other events."""
    decays: np.ndarray
    """Events by `DECAYS`, times the trust in each."""
    idle: np.ndarray
    """The age of the latest thing that each user did. Being shown an item is not one."""

    @classmethod
    def of(cls, events: Interactions, scales: Scales) -> "History":
        ages, users = scales.age(events), events.shape[0]
        decays = np.ones((len(events), DECAYS), np.float32)
        role, acted = events.role, events.column("role") != Role.SHOWN
        decays[:, STEPS] = halved(steps_back(events, acted)[:, None], STEP_HALF_LIVES)
        decays[:, AGES] = halved(ages[:, None], AGE_HALF_LIVES)
        if "trust" in events.columns:
            decays *= events.columns["trust"][:, None]
        pair, liked = np.cumsum(events.first_of_pair), events.liked
        kinds = np.zeros((len(events), FIRST_TYPE), np.float32)
        later = _later_in_run(pair[liked])
        kinds[liked, LIKE] = later == 0
        kinds[liked, REPEAT] = (later > 0) / np.sqrt(np.maximum(later, 1))
        kinds[:, REJECTION] = rejected = role == Role.REJECTED
        holds = (role == events.column("role")) & ~np.isin(pair, pair[rejected])
        if events.rating is not None or events.signals:
            rating = scales.grade(events)
            rated = ~np.isnan(rating) & (kinds[:, REPEAT] == 0) & (holds | rejected)
            user, rating = events.user[rated], rating[rated]
            usual = np.bincount(user, rating, users) / (np.bincount(user, minlength=users) + 2)
            kinds[rated, RATING] = np.minimum(
                rating - usual[user], np.where(holds[rated], np.inf, 0)
            )
        types = np.where(holds, events.column("event"), np.int32(-1))
        if "event" in events.columns:
            order = np.lexsort((types, pair))
            types[order[_later_in_run(pair[order] << 16 | (types[order] + 1)) > 0]] = -1
        idle = np.full(users, np.inf, np.float32)
        np.minimum.at(idle, events.user[acted], ages[acted])
        idle[np.isinf(idle)] = 0
        return cls(events, kinds, types, decays, idle)

    def kind(self, row: int) -> np.ndarray:
        """How much of one kind each event is."""
        return self.kinds[:, row] if row < FIRST_TYPE else self.types == row - FIRST_TYPE

    def weighed(self, weights: np.ndarray) -> csr_array:
        """Users by items, with the sum of the weights of each pair's events."""
        return self.by_pair(self.by_event(weights))

    def by_event(self, weights: np.ndarray) -> np.ndarray:
        """Each event's weight."""
        # einsum gives each event the same sum whatever else is in the block, and BLAS does not.
        by_decay = np.einsum("ek,kd->ed", self.kinds, weights[:FIRST_TYPE])
        if len(weights) > FIRST_TYPE:
            typed = (self.types >= 0) & (self.types < len(weights) - FIRST_TYPE)
            by_decay[typed] += weights[FIRST_TYPE + self.types[typed]]
        return np.einsum("ed,ed->e", by_decay, self.decays)

    def by_pair(self, values: np.ndarray) -> csr_array:
        """Users by items, with the sum of each pair's values."""
        starts, pairs = self._pairs
        return with_data(pairs, np.add.reduceat(values.astype(np.float32), starts))

    @cached_property
    def _pairs(self) -> tuple[np.ndarray, csr_array]:
        return np.flatnonzero(self.events.first_of_pair), self.events.ones()


def halved(distance: np.ndarray, half_life: np.ndarray | float) -> np.ndarray:
    """`0.5 ** (distance / half_life)`, and exactly 0 once it is negligible."""
    halvings = distance / half_life
    return np.exp2(-np.minimum(halvings, 24)) * (halvings < 24)


def in_sequence(events: Interactions) -> tuple[np.ndarray, np.ndarray]:
    """The events' positions, each user's oldest first, and marks where a new moment begins.

    An event without a time comes before those that have one.
    """
    names = [name for name in ("order", "time") if name in events.columns]
    keys = [np.nan_to_num(events.columns[name], nan=-np.inf) for name in names]
    order = order_within(events.user, keys)
    return order, np.any([firsts(events.user), *(firsts(key[order]) for key in keys)], axis=0)


def steps_back(events: Interactions, counted: np.ndarray | None = None) -> np.ndarray:
    """How many of the user's `counted` events follow each. Those of one moment share the mean."""
    order, begins = in_sequence(events)
    counts = np.ones(len(order), bool) if counted is None else counted[order]
    before = np.append(0, np.cumsum(counts))
    bounds, moment = before[np.flatnonzero(np.append(begins, True))], np.cumsum(begins) - 1
    middles = (bounds[moment] + bounds[moment + 1] + counts) / 2
    steps = np.empty(len(order), np.float32)
    steps[order] = before[events.indptr[events.user + 1]] - middles
    return steps


def _later_in_run(values: np.ndarray) -> np.ndarray:
    """For sorted values, how many equal ones follow each."""
    return np.searchsorted(values, values, "right") - np.arange(1, len(values) + 1)
