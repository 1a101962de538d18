"""Whether the items are the users, as in a table of who follows whom."""

import logging

import numpy as np
from scipy.sparse import csr_array

from winnowrec.core.errors import DataError
from winnowrec.data.dataset import Dataset
from winnowrec.data.ids import Ids
from winnowrec.data.io.columns import listed

log = logging.getLogger(__name__)

_SAMPLE = 2000
_CODE = r"\D{0,8}\d+"
_MIN_EXPECTED = 5  # pairs of a user with their own id, if the ids had no connection
_MIN_MUTUAL, _MUTUAL_LIFT = 10, 5


def decide_items_are_users(data: Dataset) -> bool:
    """The caller's word, or else what the pairs say. If they do not say, it is a question."""
    found = data.reading.get("items_are_users")
    if found is None and (found := items_are_users(data.users, data.items, data.matrix)) is None:
        shared = data.users.labels.intersection(data.items.labels)
        raise DataError(
            f"Ids such as {listed(shared[:3].tolist())} are both users and items. Add "
            "--items-are-users if they are the same people, or else --no-items-are-users."
        )
    if found:
        log.info("The items are the users, so nobody is listed for themselves.")
    return found


def items_are_users(users: Ids, items: Ids, matrix: csr_array) -> bool | None:
    """Whether an item and a user with the same id are one. None if the pairs do not say.

    They are if many ids are shared, and either nobody takes their own id though chance would have
    it, or pairs are returned far more often than by chance. Without such evidence, shared names
    are the same people and shared numbers are not. Codes such as A7 may be either.
    """
    fewer, more = sorted((users, items), key=len)
    sample = fewer.labels[:: len(fewer) // _SAMPLE + 1]
    shared = sample[more.find(sample) >= 0]
    if 4 * len(shared) < len(sample) or len(shared) < 2:
        return False
    own = items.find(users.labels)
    square = matrix[own >= 0][:, own[own >= 0]]
    expected = float(square.sum(axis=1, dtype=float) @ square.sum(axis=0)) / max(1, square.nnz)
    selves = np.count_nonzero(square.diagonal())
    mutual = square.multiply(square.T).nnz - selves
    if (
        mutual >= max(_MIN_MUTUAL, _MUTUAL_LIFT * expected**2)
        or shared.str.fullmatch(_CODE).mean() < 0.5
    ):
        return True
    if expected >= _MIN_EXPECTED or selves:
        return bool(20 * selves < expected)
    if shared.str.fullmatch(r"-?\d+").all():
        return False
    return True if 2 * mutual >= square.nnz > 0 else None
