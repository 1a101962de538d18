"""Leaving suspect accounts out of what a model learns, and capping bursts."""

import logging
from typing import Any, NamedTuple

import numpy as np

from winnowrec.abuse import assess
from winnowrec.data import Dataset
from winnowrec.recommender.changes.verdicts import Verdicts
from winnowrec.recommender.edge.inputs import IdFilter, accounts

log = logging.getLogger(__name__)


class Defence(NamedTuple):
    """Marks for each account, or None where no account has one."""

    discounted: np.ndarray | None = None
    trusted: np.ndarray | None = None
    counts: dict[str, Any] | None = None
    """For the model's `info`. It names no account, so that a user can be forgotten."""
    weights: np.ndarray | None = None
    """As `Abuse.weights`."""
    blocked: np.ndarray | None = None
    verdicts: Verdicts = Verdicts()


def defence(
    data: Dataset, trust: IdFilter | None, defend: bool, block: IdFilter | None = None
) -> Defence:
    """Find the accounts to discount, and the events to cap.

    Validation cannot decide this: a campaign's rows are held out too, and there reward its push.
    """
    named = accounts(trust, block)
    verdicts = Verdicts().plus(named[0], named[1], data.users, "data")
    trusted, blocked = verdicts.marks(data.users, data.events)
    discounted, weights, groups = blocked, None, 0
    if defend:
        abuse = assess(data.events, data.social, trusted)
        if (weights := abuse.weights) is not None:
            capped = np.count_nonzero(weights < 1)
            log.info("Events that count for less, as part of a burst: %s.", f"{capped:,}")
        if data.events.liked[~(abuse.flagged | blocked)[data.events.user]].any():
            discounted, groups = abuse.flagged | blocked, len(abuse.groups)
    counts = {
        "accounts": int(discounted.sum()),
        "rows": int(discounted[data.events.user].sum()),
        "groups": groups,
    }
    marks = [mark if mark.any() else None for mark in (discounted, trusted, blocked)]
    return Defence(
        marks[0], marks[1], counts if discounted.any() else None, weights, marks[2], verdicts
    )
