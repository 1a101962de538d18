"""Accounts with the same items, found without comparing all pairs of accounts."""

from typing import NamedTuple

import numpy as np

from winnowrec.abuse.activity import Activity
from winnowrec.abuse.arrays import commonest
from winnowrec.core.sparse import firsts, row_entries


class Overlap(NamedTuple):
    """How each account's items coincide with other accounts'."""

    echo: np.ndarray
    """For each account, the share of its links that another account has too."""
    shared: np.ndarray
    """How many of its items its twin also has, or 0 if chance explains that many."""
    in_twin: np.ndarray
    """For each pair, whether the account's twin has the item."""


def overlap(log: Activity) -> Overlap:
    """Match accounts by their links: pairs of items that are next to each other in popularity.

    An account has fewer links than items, and accounts with nearly the same items have nearly the
    same links. The accounts of each link are lined up by size, and an account's twin is the one
    that it most often stands next to. Only twins are compared in full.
    """
    by_size = np.argsort(log.rows, kind="stable")
    at, _ = row_entries(log.indptr, by_size)
    at = at[~firsts(log.account[at])]
    item = log.item[log.rarest_first]
    link = item[at - 1] * log.n_items + item[at]
    # Sorting with the position in the low bits is several times faster than a stable argsort.
    bits = len(link).bit_length()
    order = np.sort(link << bits | np.arange(len(link))) & (1 << bits) - 1
    owner, same = log.account[at[order]], np.append(~firsts(link[order]), False)
    del at, item, link, order  # They would add to a large fit's peak of memory.
    matched = np.bincount(owner[same[:-1] | same[1:]], minlength=log.n_accounts)

    later = np.flatnonzero(same)
    one, other = owner[later], owner[later - 1]
    twin = commonest(np.append(one, other), np.append(other, one), log.n_accounts)
    keys, wanted = (who * log.n_items + log.item for who in (log.account, twin[log.account]))
    both = keys.take(np.searchsorted(keys, wanted), mode="clip") == wanted
    accounts = np.count_nonzero(log.rows)
    surprise = log.total(both * np.log(accounts / log.audience[log.item]))
    shared = np.where(surprise > np.log(accounts), log.total(both), 0)
    return Overlap(matched / np.maximum(log.rows - 1, 1), shared, both)
