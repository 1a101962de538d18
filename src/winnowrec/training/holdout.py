"""Which events a fit holds out to make its choices."""

from typing import Literal

import numpy as np

from winnowrec.core.errors import DataError
from winnowrec.core.sparse import pair_keys
from winnowrec.data import Dataset, Interactions, Role, holdout_mask
from winnowrec.recommender.features.history import steps_back

By = Literal["user", "random", "time", "order"]

_MIN_TIMED = 0.5  # the share of events that must have a time
_MAX_STRETCH = 4  # how much larger or smaller than asked the latest period may be


def natural_holdout(data: Dataset, share: float) -> tuple[By, str | None]:
    """The split that is most like using the model, and why times cannot serve, if there are some.

    A training set that a random split made is tested at random, so it is validated so too.
    """
    events, problem = data.events, None
    if data.split_at_random:
        return "user", None
    if events.time is not None:
        timed = events.time[~np.isnan(events.time)]
        if len(timed) < _MIN_TIMED * len(events):
            problem = f"only {len(timed) / len(events):.0%} of the rows have a time"
        elif timed.min() == timed.max():
            problem = "every row has the same time"
        elif 1 / _MAX_STRETCH < holdout_mask(events, share, "time").mean() / share < _MAX_STRETCH:
            return "time", None
        else:
            problem = "the times are too coarse to cut off a latest period"
    return "order" if "order" in events.columns else "user", problem


def held_events(events: Interactions, share: float, by: By, seed: int) -> np.ndarray:
    """Mark the events to hold out."""
    if by == "time":
        return holdout_mask(events, share, by, seed)
    if by == "order":
        if not events.has_clock:
            raise DataError("Validation by order needs a column for it. Name it with --order-col.")
        sizes = np.diff(events.indptr)[events.user]
        return (steps_back(events) < np.maximum(np.round(share * sizes), 1)) & (sizes > 1)
    if "role" not in events.columns and events.first_of_pair.all():
        return holdout_mask(events, share, by, seed)
    # A chosen pair goes whole, or its views would give it away.
    taken = events.role == Role.TAKEN
    pairs = events.only().select(taken).pairs()
    if not len(pairs):
        return taken
    chosen = pairs.select(holdout_mask(pairs, share, by, seed))
    keys = pair_keys(events.user, events.item), pair_keys(chosen.user, chosen.item)
    return np.isin(*keys)
