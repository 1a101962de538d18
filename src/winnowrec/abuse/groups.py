"""From a set of accounts to the items that they push or bury."""

from typing import Literal

import numpy as np

from winnowrec.abuse.activity import Activity
from winnowrec.abuse.result import MIN_GROUP, Group
from winnowrec.core.sparse import row_entries


def group_of(
    log: Activity,
    accounts: np.ndarray,
    evidence: str,
    kind: Literal["campaign", "lockstep"],
    found_by: int = -1,
) -> Group:
    """The group's targets are items that many of its accounts have, and few other accounts.

    `found_by` is the `Activity.side` that gave the group away, which is a target in any case.
    """
    pairs = row_entries(log.indptr, accounts)[0]
    sides, counts = np.unique(log.side[pairs], return_counts=True)
    many = counts >= (MIN_GROUP / 2 if kind == "lockstep" else max(MIN_GROUP, len(accounts) / 2))
    rest = log.side_sizes[sides] - counts
    theirs = counts >= np.where(rest <= log.typical_audience, rest / 2, 3 * rest)
    aimed = (many & theirs) | (sides == found_by)
    targets = sides[aimed][np.argsort(-counts[aimed], kind="stable")]
    times = log.time[pairs[np.isin(log.side[pairs], targets)] if len(targets) else pairs]
    times = times[np.isfinite(times)]
    start, end = (float(times.min()), float(times.max())) if len(times) else (None, None)
    pushed, buried = (targets[targets % 2 == against] // 2 for against in (0, 1))
    return Group(accounts, pushed, buried, start, end, evidence, kind)


def members(label: np.ndarray) -> list[np.ndarray]:
    """The positions that share each label, where they are enough for a group. -1 is no label."""
    at = np.flatnonzero((np.bincount(label + 1)[label + 1] >= MIN_GROUP) & (label >= 0))
    at = at[np.argsort(label[at], kind="stable")]
    return np.split(at, np.flatnonzero(np.diff(label[at])) + 1) if len(at) else []
