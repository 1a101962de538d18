"""Whether the items are the users, as in a table of who follows whom."""

import numpy as np
from scipy.sparse import csr_array

from winnowrec.core.sparse import entry_rows
from winnowrec.data.ids import Ids

_SAMPLE = 500
_MIN_EXPECTED = 5  # pairs of a user with their own number, if the numbers had no connection
_MIN_MUTUAL, _MUTUAL_LIFT = 10, 5


def items_are_users(users: Ids, items: Ids, matrix: csr_array) -> bool:
    """Whether an item and a user with the same id are one.

    Names that many items share with users settle it. Users and items that are both numbered share
    ids by accident, so numbers need more: nobody takes their own number though chance would have
    it, or pairs are returned far more often than by chance.
    """
    sample = items.labels[:: len(items) // _SAMPLE + 1]
    shared = sample[users.find(sample) >= 0]
    if 4 * len(shared) < len(sample):
        return False
    own = items.find(users.labels)
    if not shared.str.fullmatch(r"-?\d+").all():
        return True
    both = np.flatnonzero(own >= 0)
    square = matrix[both][:, own[both]]
    given, taken = np.diff(square.indptr), np.bincount(square.indices, minlength=len(both))
    expected = float(given.astype(float) @ taken) / max(1, square.nnz)
    selves = np.count_nonzero(entry_rows(square) == square.indices)
    if expected >= _MIN_EXPECTED and 50 * selves < expected:
        return True
    mutual = square.multiply(square.T).nnz - selves
    return mutual >= max(_MIN_MUTUAL, _MUTUAL_LIFT * expected**2)
