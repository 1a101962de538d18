"""Paid praise: accounts in lockstep that rate everything alike, as do all around them."""

from typing import NamedTuple

import numpy as np
from scipy.sparse.csgraph import connected_components

from winnowrec.abuse.activity import Activity
from winnowrec.abuse.groups import group_of, members
from winnowrec.abuse.overlap import Overlap
from winnowrec.abuse.result import Group
from winnowrec.abuse.wording import percent
from winnowrec.core.sparse import ones_at

_MIN_RATINGS, _MAX_TOP_SHARE = 3, 0.8
_MAX_OWN, MAX_COMPANY = 0.75, 0.5


class Variety(NamedTuple):
    """The variance of accounts' ratings, as a multiple of the usual one. 1 where it is unknown."""

    own: np.ndarray
    near: np.ndarray
    """The mean among the other accounts that have the same items."""
    far: np.ndarray
    """The mean of `near` among those accounts."""
    praises: np.ndarray
    """Whether the account has enough ratings to judge, and they are above the log's mean."""


def variety(log: Activity) -> Variety:
    """Many honest people give top marks only, but they mix with people who do not.

    Where most people never vary, or nearly all ratings are the highest, that says nothing.
    """
    ones = np.ones(log.n_accounts)
    if log.rating is None:
        return Variety(ones, ones, ones, ones < 0)
    known = ~np.isnan(log.rating)
    rating, count = np.where(known, log.rating, 0), log.total(known)
    mean = log.total(rating) / np.maximum(count, 1)
    squares = log.total(known * (rating - mean[log.account]) ** 2)
    judged = count >= _MIN_RATINGS
    variance = squares[judged] / (count[judged] - 1)
    uniform = np.count_nonzero(variance < 1e-9) >= len(variance) / 2
    if uniform or np.count_nonzero(rating == 1) >= _MAX_TOP_SHARE * count.sum():
        return Variety(ones, ones, ones, ones < 0)
    ones[judged] = variance / np.average(variance, weights=count[judged])
    near = log.company(ones, 1)
    return Variety(ones, near, log.company(near, 1), judged & (mean > rating.sum() / count.sum()))


def lockstep(log: Activity, varies: Variety, alike: Overlap, free: np.ndarray) -> list[Group]:
    """Suspects among the `free` accounts, joined by the items where they are the majority."""
    suspect = free & varies.praises & (varies.own < _MAX_OWN) & (alike.echo > 0)
    suspect &= np.maximum(varies.near, varies.far) < MAX_COMPANY
    if not suspect.any():
        return []
    pairs = suspect[log.account]
    pairs &= (2 * np.bincount(log.item, pairs, log.n_items) > log.audience)[log.item]
    nodes = log.n_accounts + log.n_items
    graph = ones_at(log.account[pairs], log.n_accounts + log.item[pairs], (nodes, nodes))
    label = connected_components(graph, directed=False)[1][: log.n_accounts]
    groups = []
    for accounts in members(label):
        words = (
            f"These {len(accounts):,} accounts praise the same items, and make up most of those "
            f"items' audience. Their ratings vary {percent(varies.own[accounts].mean())} as much "
            "as other accounts' do."
        )
        groups.append(group_of(log, accounts, words, "lockstep"))
    return groups
