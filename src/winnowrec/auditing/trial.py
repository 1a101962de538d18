"""Does dropping the suspects give better recommendations?"""

from dataclasses import dataclass
from typing import Literal

import numpy as np
import scipy.sparse as sp
import torch

from winnowrec.cleanness import judge_interactions
from winnowrec.data import Dataset, holdout_mask
from winnowrec.ops.sparse import SparseMatrix, inverse_power
from winnowrec.ops.spectral import truncated_svd

_HELD_OUT = 0.1
_MIN_USERS, _MAX_USERS = 30, 3000
_RANKS = (8, 128)  # the model grows with the data, within these limits
_SHRINK, _POWER = 0.03, 0.25
_K = 20
_BLOCK = 1 << 23  # scores held at a time


@dataclass(frozen=True)
class Trial:
    """NDCG@20 on held-out rows, from a quick model fitted with and without the suspects."""

    verdict: Literal["helped", "did not help", "hurt", "not tried"]
    why_not: str = ""
    users: int = 0
    dropped: int = 0
    before: float | None = None
    after: float | None = None
    interval: tuple[float, float] | None = None
    """95% limits of `after - before`, paired over users."""

    def __str__(self) -> str:
        if self.interval is None:
            return f"Dropping the suspects was not tried: {self.why_not}."
        low, high = self.interval
        return (
            f"Dropping the suspects {self.verdict}: NDCG@{_K} on held-out rows went from "
            f"{self.before:.4f} to {self.after:.4f} (95% interval of the change "
            f"{low:+.4f} to {high:+.4f}, {self.users:,} users)."
        )


def try_dropping(data: Dataset, seed: int) -> Trial:
    """The suspects are chosen afresh without the held-out rows, which would otherwise vouch for
    just those rows that help to predict them."""
    held = holdout_mask(data.interactions, _HELD_OUT, "user", seed)
    users = np.unique(data.interactions.user[held])
    if len(users) < _MIN_USERS:
        return Trial("not tried", "too few users have rows to hold out")
    users = np.sort(np.random.default_rng(seed).permutation(users)[:_MAX_USERS])
    rest = data.interactions.select(~held)
    train, wanted = rest.matrix, data.interactions.select(held).matrix
    suspect = judge_interactions(train, data.social, seed=seed).suspect
    if not suspect.any():
        return Trial("not tried", "without the held-out rows, no interaction is suspect")
    before, after = (
        quick_ndcg(fitted, train, wanted, users, seed)
        for fitted in (train, rest.select(~suspect).matrix)
    )
    return compare(before, after, int(suspect.sum()))


def compare(before: np.ndarray, after: np.ndarray, dropped: int) -> Trial:
    change = after - before
    margin = 1.96 * change.std(ddof=1) / np.sqrt(len(change))
    low, high = float(change.mean() - margin), float(change.mean() + margin)
    return Trial(
        "helped" if low > 0 else "hurt" if high < 0 else "did not help",
        users=len(change),
        dropped=dropped,
        before=float(before.mean()),
        after=float(after.mean()),
        interval=(low, high),
    )


def quick_ndcg(
    fitted: sp.csr_array, seen: sp.csr_array, wanted: sp.csr_array, users: np.ndarray, seed: int
) -> np.ndarray:
    """Each user's NDCG from a low-rank ridge regression on the degree-normalised matrix."""
    matrix = SparseMatrix.from_scipy(fitted)
    rank = int(np.clip(np.sqrt(seen.nnz) / 6, *_RANKS))
    u, s, v = truncated_svd(matrix.normalised(_POWER, _POWER), rank, seed=seed)
    penalty = _SHRINK * s[0] ** 2
    tastes = u * s**3 / (s**2 + penalty)
    items = v * inverse_power(matrix.column_sums(), -_POWER)[:, None]
    depth = min(_K, fitted.shape[1])
    discount = 1 / np.log2(np.arange(depth) + 2)
    step, result = max(1, _BLOCK // fitted.shape[1]), []
    for block in np.split(users, range(step, len(users), step)):
        scores = tastes[block] @ items.T
        scores[tuple(map(torch.from_numpy, seen[block].nonzero()))] = -torch.inf
        truth, top = wanted[block], scores.topk(depth).indices.numpy()
        hits = np.take_along_axis(truth.toarray(), top, axis=1)
        ideal = np.cumsum(discount)[np.minimum(np.diff(truth.indptr), depth) - 1]
        result.append(hits @ discount / ideal)
    return np.concatenate(result)
