"""What each event counts for. Every weight that a model or a validation reads is made here.

The weight is a column of a fold's events, and so goes wherever they go, into the held-out rows
too. Without the column, every event counts for one.
"""

from dataclasses import replace

import numpy as np
from scipy.sparse import csr_array

from winnowrec.cleanness import judge_interactions, judge_ties
from winnowrec.core.sparse import with_data
from winnowrec.data import Dataset, Interactions, Role
from winnowrec.recommender.features.history import halved
from winnowrec.recommender.features.scales import Scales

WEIGHT = "weight"
_MIN_WEIGHT = 0.05  # of an old interaction, so that an old item keeps its neighbours


def event_weights(data: Dataset, discounted: np.ndarray | None) -> np.ndarray:
    """How far to believe each event, from 0 to 1: not at all if its account is discounted."""
    believed = np.ones(len(data.users), bool) if discounted is None else ~discounted
    return believed[data.events.user].astype(np.float32)


def weighted_events(data: Dataset, discounted: np.ndarray | None) -> Interactions:
    """The events that count, with their weights."""
    events, weights = data.events.without("row"), event_weights(data, discounted)
    if not weights.all():
        events, weights = events.select(weights > 0), weights[weights > 0]
    return events if (weights == 1).all() else _with_weights(events, weights)


def pair_weights(events: Interactions, mask: np.ndarray) -> csr_array:
    """Users by items, with the highest weight among each pair's events where `mask` is true."""
    if WEIGHT not in events.columns:
        return events.ones(mask)
    some = events.only(WEIGHT).select(mask)
    highest = np.maximum.reduceat(some.columns[WEIGHT], np.flatnonzero(some.first_of_pair))
    return with_data(some.ones(), highest)


def multiplied(events: Interactions, factors: np.ndarray) -> Interactions:
    """The events with each like's weight times a factor, of which each liked pair has one."""
    weights, liked = np.ones(len(events), np.float32), events.liked
    weights[liked] = factors[np.cumsum(events.only().select(liked).first_of_pair) - 1]
    return _with_weights(events, weights * events.columns.get(WEIGHT, 1))


def emphasis(
    events: Interactions, scales: Scales, half_life: float | None, strength: float
) -> np.ndarray:
    """A factor for each liked pair, which falls with its age and rises with its strength.

    `half_life` is in periods. A plain like has strength 1. It is higher for a good rating and for
    repeats, and lower for a mere view.
    """
    likes = events.select(events.liked)
    starts = np.flatnonzero(likes.first_of_pair)
    factors = np.ones(len(starts), np.float32)
    if half_life:
        ages = np.minimum.reduceat(scales.age(likes), starts)
        factors *= np.maximum(halved(ages, half_life), _MIN_WEIGHT)
    if strength:
        rating = np.nan_to_num(np.fmax.reduceat(scales.rating(likes), starts))
        viewed = np.minimum.reduceat(likes.column("role"), starts) == Role.INTEREST
        repeats = 1 + np.log(np.diff(starts, append=len(likes)))
        factors *= (repeats * 2 ** (rating - viewed)) ** strength
    return factors / factors.mean()


def interaction_trust(events: Interactions, social: csr_array | None, seed: int) -> np.ndarray:
    """A factor for each liked pair: the out-of-fold probability that it is no noise."""
    return (1 - judge_interactions(events.matrix, social, seed=seed).noise).astype(np.float32)


def tie_trust(ties: csr_array | None, events: Interactions, seed: int) -> np.ndarray:
    """The same for each entry of `ties`."""
    return (1 - judge_ties(ties, events.matrix, seed=seed).noise).astype(np.float32)


def _with_weights(events: Interactions, weights: np.ndarray) -> Interactions:
    return replace(events, columns={**events.columns, WEIGHT: weights})
