"""Follow rings: accounts that are tied to each other and to few others."""

import numpy as np
from scipy.sparse import csr_array

from winnowrec.abuse.activity import Activity
from winnowrec.abuse.arrays import commonest
from winnowrec.abuse.groups import group_of, members
from winnowrec.abuse.result import MIN_GROUP, Group
from winnowrec.abuse.wording import percent
from winnowrec.core.sparse import entry_rows

_MIN_DENSITY, _MIN_CLOSURE = 0.3, 0.5
_MAX_SHARE = 0.25
_MIN_IDLE = 0.9
_ROUNDS = 3


class Circles:
    """Dense and closed sets of accounts in the social table. A school class is one too.

    Attributes:
        label: Each account's circle, or -1.
        density: For each label, the share of all possible ties among its accounts that exist.
        closure: For each label, the share of the ties to its accounts that come from each other.
        ties: How many ties lead to or from each account.
        outward: How many lead from each account out of its circle.
    """

    def __init__(self, social: csr_array) -> None:
        accounts, source, target = social.shape[0], entry_rows(social), social.indices
        incoming = np.bincount(target, minlength=accounts)
        self.ties = incoming + np.diff(social.indptr)
        label = _communities(source, target, self.ties)
        inside = np.bincount(target[label[source] == label[target]], minlength=accounts)
        # Labels also spread to a ring's few outside friends, who have far fewer ties inside it.
        mean = (np.bincount(label, inside**2) / np.maximum(np.bincount(label, inside), 1))[label]
        label = np.where(inside >= mean / 3, label, accounts)
        inside = np.bincount(label[target[label[source] == label[target]]], minlength=accounts + 1)
        size = np.bincount(label, minlength=accounts + 1)
        self.density = inside / np.maximum(size * (size - 1), 1)
        self.closure = inside / np.maximum(np.bincount(label, incoming, accounts + 1), 1)
        closed = (self.density >= _MIN_DENSITY) & (self.closure >= _MIN_CLOSURE)
        closed[accounts] = False
        self.label = np.where((closed & (size >= MIN_GROUP))[label], label, -1)
        self.size = size
        self.outward = np.bincount(source[label[source] != label[target]], minlength=accounts)
        if np.count_nonzero(self.label >= 0) > _MAX_SHARE * np.count_nonzero(self.ties):
            self.label[:] = -1  # circles are how this network is built

    def words(self, account: int) -> str:
        label = self.label[account]
        return (
            f"In a circle of {self.size[label]:,} accounts, {percent(self.density[label])} of all "
            f"possible ties exist, and {percent(self.closure[label])} of the ties to these "
            "accounts come from each other."
        )


def _communities(source: np.ndarray, target: np.ndarray, ties: np.ndarray) -> np.ndarray:
    """Label propagation along the ties between accounts that have about as many ties."""
    low, high = np.minimum(ties[source], ties[target]), np.maximum(ties[source], ties[target])
    peers = (low >= _MIN_DENSITY * MIN_GROUP) & (high <= 2 * low)
    label = np.arange(len(ties))
    voter, account = np.append(source[peers], label), np.append(target[peers], label)
    for _ in range(_ROUNDS):
        label = commonest(account, label[voter], len(ties))
    return label


def rings(log: Activity, circles: Circles, free: np.ndarray) -> list[Group]:
    """The circles of `free` accounts that do nothing but follow each other and strangers."""
    groups = []
    for accounts in members(np.where(free, circles.label, -1)):
        idle = np.count_nonzero(log.rows[accounts] <= 1)
        if idle >= _MIN_IDLE * len(accounts) and np.median(circles.outward[accounts]) > 1:
            words = f"{circles.words(accounts[0])} Of them, {idle:,} have at most one item."
            groups.append(group_of(log, accounts, words, "ring"))
    return groups if groups and np.median(log.rows[log.rows > 0]) > 2 else []
