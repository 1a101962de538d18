"""How a model that has learned nothing about repeats ranks the items that a user already has."""

from dataclasses import replace

import numpy as np

from winnowrec.data.interactions import Role
from winnowrec.recommender.features.history import AGES, DECAYS, FIRST_TYPE, LIKE, REPEAT, STEPS
from winnowrec.recommender.parts import Due, OwnItems
from winnowrec.recommender.scorer import Scorer

_ENOUGH = 200  # repeats, to learn when they are due


def with_repeats(scorer: Scorer) -> Scorer:
    """The scorer with a part for lists with repeats, if its events have repeats and it has none.

    The part ranks a user's own items by how often and how lately they took them or, in a timed
    log with enough repeats, by the chance that each is due.
    """
    events, scales = scorer.graphs.events, scorer.graphs.scales
    taken = events.only().select(events.role == Role.TAKEN)
    if taken.first_of_pair.all() or any(part.for_repeats for part in scorer.parts):
        return scorer
    assert scales is not None
    spread = float(np.ptp(scorer.sample_scores(), axis=1).mean()) or 1.0
    if scales.timed and np.count_nonzero(~taken.first_of_pair) >= _ENOUGH:
        due = Due.of(scorer.graphs.counted, scales)
        return scorer.with_parts([*scorer.parts, due.scaled(10 * spread)])
    weights = np.zeros((FIRST_TYPE, DECAYS), np.float32)
    weights[[LIKE, REPEAT], 0] = 1
    weights[[LIKE, REPEAT], AGES[2] if scales.timed else STEPS[2]] = 4
    own = OwnItems.of(events, scales)
    part = replace(own, taken=True, event_weights=weights, weight=spread / 2)
    return scorer.with_parts([*scorer.parts, part])
