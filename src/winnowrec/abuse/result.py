"""What an assessment returns. Accounts and items are named by position."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Literal

import numpy as np

MIN_GROUP = 10
"""Fewer accounts than this are never called a group."""


@dataclass(frozen=True, eq=False)
class Group:
    """Accounts that appear to act together."""

    accounts: np.ndarray
    pushed: np.ndarray
    """The items that they promote, the most taken first."""
    buried: np.ndarray
    """The items that they rate badly or reject, the most rated first."""
    start: float | None
    """The time of their first row on those items, in seconds since 1970, if it is known."""
    end: float | None
    evidence: str
    """Why they are suspected, in plain sentences."""
    kind: Literal["campaign", "lockstep"] = "campaign"


@dataclass(frozen=True, eq=False)
class Abuse:
    """Risks from 0 to 1, where high means probably not genuine, and the accounts to discount.

    A risk ranks, and is not a calibrated probability. An account's risk, and that of its pairs, is
    at least 0.5 if it is flagged and below 0.5 otherwise.
    """

    account_risk: np.ndarray
    item_risk: np.ndarray
    pair_risk: np.ndarray
    """One for each entry of `events.matrix`."""
    flagged: np.ndarray
    """For each account, whether the evidence is strong enough to discount it."""
    hurried: np.ndarray
    """For each account, whether it did all in one day, and far faster than most people."""
    groups: list[Group]
    """The largest first. No account is in two, and a flagged account may be in none."""
    evidence: Callable[[int], str] = field(repr=False)
    """What stands out about an account, in plain sentences. Empty if nothing does."""
    weights: np.ndarray | None = None
    """For each event, what the caps leave of its weight. None if all count fully."""
