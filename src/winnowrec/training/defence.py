"""Leaving suspect accounts out of what a model learns, and capping bursts."""

import logging
import warnings
from itertools import compress
from typing import Any, NamedTuple

import numpy as np

from winnowrec.abuse import assess
from winnowrec.core.errors import WinnowWarning
from winnowrec.data import Dataset
from winnowrec.data.io.columns import listed
from winnowrec.recommender.edge.inputs import IdFilter, id_list

log = logging.getLogger(__name__)


class Defence(NamedTuple):
    """Marks for each account, or None where no account has one."""

    discounted: np.ndarray | None = None
    trusted: np.ndarray | None = None
    counts: dict[str, Any] | None = None
    """For the model's `info`. It names no account, so that a user can be forgotten."""
    weights: np.ndarray | None = None
    """As `Abuse.weights`."""


def defence(data: Dataset, trust: IdFilter | None, defend: bool) -> Defence:
    """Find the accounts to discount, and the events to cap.

    Validation cannot decide this: a campaign's rows are held out too, and there reward its push.
    """
    trusted, named = (
        np.zeros(len(data.users), bool),
        [] if trust is None else id_list(trust, "user"),
    )
    found = data.users.find(named)
    if unknown := list(compress(named, found < 0)):
        message = f"These trusted accounts are not in the data: {listed(unknown)}."
        warnings.warn(message, WinnowWarning, stacklevel=3)
    trusted[found[found >= 0]] = True
    marks = trusted if trusted.any() else None
    if not defend:
        return Defence(None, marks)
    abuse = assess(data.events, data.social, trusted)
    if abuse.weights is not None:
        capped = np.count_nonzero(abuse.weights < 1)
        log.info("Events that count for less, as part of a burst: %s.", f"{capped:,}")
    theirs = abuse.flagged[data.events.user]
    if not abuse.flagged.any() or not data.events.liked[~theirs].any():
        return Defence(None, marks, weights=abuse.weights)
    counts = {
        "accounts": int(abuse.flagged.sum()),
        "rows": int(theirs.sum()),
        "groups": len(abuse.groups),
    }
    return Defence(abuse.flagged, marks, counts, abuse.weights)
