"""Which test rows a model can be scored on."""

from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array

from winnowrec.core.errors import DataError
from winnowrec.data import Dataset
from winnowrec.recommender import Recommender

POLICY = (
    "Metrics cover the warm rows: those whose user and item both have interactions in training, "
    "and which are not themselves in training."
)


@dataclass(frozen=True, eq=False)
class WarmRows:
    """The test rows that count. They depend on the training data, never on the model."""

    users: np.ndarray
    """Positions in the model."""
    wanted: csr_array
    """Those users by the model's items."""
    counts: dict[str, int]


def warm_rows(model: Recommender, test: Dataset) -> WarmRows:
    seen = model.scorer.seen
    user = model.users.find(test.users.labels)[test.interactions.user]
    item = model.items.find(test.items.labels)[test.interactions.item]
    new_user = (user < 0) | (np.diff(seen.indptr)[user] == 0)
    new_item = ~new_user & (item < 0)
    known = ~new_user & ~new_item
    pairs = csr_array((np.ones(known.sum(), np.float32), (user[known], item[known])), seen.shape)
    wanted = csr_array(pairs > seen)
    counts = {
        "warm": int(wanted.nnz),
        "unseen_item": int(new_item.sum()),
        "unseen_user": int(new_user.sum()),
        "in_training": int(pairs.nnz - wanted.nnz),
    }
    if not wanted.nnz:
        raise DataError(
            f"No test row can be scored: {counts_text(counts)}. Test on held-out rows that use "
            "the same user and item ids as training."
        )
    users = np.flatnonzero(np.diff(wanted.indptr))
    return WarmRows(users, wanted[users], counts)


def counts_text(counts: dict[str, int]) -> str:
    return (
        f"{counts['warm']:,} warm, {counts['unseen_item']:,} with an unseen item, "
        f"{counts['unseen_user']:,} with an unseen user, "
        f"{counts['in_training']:,} already in training"
    )
