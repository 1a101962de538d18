"""What each event counts for. Every weight that a model or a validation reads is made here.

The weight is a column of a fold's events, and so goes wherever they go, into the held-out rows
too. Without the column, every event counts for one.
"""

import numpy as np
from scipy.sparse import csr_array

from winnowrec.cleanness import judge_interactions, judge_ties
from winnowrec.core.sparse import scale_columns, with_data
from winnowrec.data import Interactions, Role
from winnowrec.recommender.features.history import halved
from winnowrec.recommender.features.scales import Scales

_WELL_KNOWN = 4  # trusted likes, from which an item is surely no mere stray
_WEAKEST = 0.05  # what a hit with the weakest signals is worth, where a middling one is worth 1
_MIN_WEIGHT = 0.05  # of an old interaction, so that an old item keeps its neighbours


def counted_events(events: Interactions, discounted: np.ndarray | None) -> Interactions:
    """The events of the accounts that are not discounted."""
    return events if discounted is None else events.select(~discounted[events.user])


def multiplied(events: Interactions, factors: np.ndarray) -> Interactions:
    """The events with each like's weight times a factor, of which each liked pair has one."""
    weights, liked = np.ones(len(events), np.float32), events.liked
    weights[liked] = factors[np.cumsum(events.only().select(liked).first_of_pair) - 1]
    return events.with_columns(weight=weights * events.column("weight"))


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
        rating = np.nan_to_num(np.fmax.reduceat(scales.grade(likes), starts))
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


def held_weights(
    events: Interactions, mask: np.ndarray, rest: Interactions, scales: Scales
) -> tuple[csr_array, float]:
    """Users by items: what each held-out hit is worth, with a mean of one. Then `Validation.unit`.

    A strong signal makes a better hit. In a noisy log, an item that the `rest` knows from a row or
    two may be known only by strays. It says little of how real new items fare, so it counts less.
    """
    if events.signals:
        grades = np.nan_to_num(scales.grade(events, events.signals))
        worth = _WEAKEST + (1 + grades) ** 2
        events = events.with_columns(weight=events.column("weight") * worth)
    held = events.heaviest(mask & (events.role == Role.TAKEN))
    if not held.nnz:
        return held, 1.0
    usual = held.data.mean()
    if "trust" in events.columns:
        known = np.bincount(rest.item, rest.weight * rest.liked, rest.n_items)
        held = scale_columns(held, np.clip(known / _WELL_KNOWN, 0.03, 1) ** 2)
    return with_data(held, held.data / held.data.mean()), float(held.data.mean() / usual)
