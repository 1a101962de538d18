"""Picking each row's candidates from rough scores, and the best of them by exact ones."""

import numpy as np

from winnowrec.core.metrics import Lists

ROUNDING = 1e-5
"""The relative error of a float32 dot product."""

_GROUPS = 8  # for each wanted item: their best scores bound the k-th best from below
_MIN_GROUPS = 512
_FEW_SCORES, _FEW_CANDIDATES = 1 << 16, 128  # up to these, the way with the fewest calls is fastest


def find_candidates(
    scores: np.ndarray, k: int, slack: np.ndarray | float = 0
) -> tuple[np.ndarray, np.ndarray]:
    """Rows and columns of a few more than the `k` best finite scores of each row.

    The k-th highest of many groups' maxima is at most the k-th highest score. One pass finds the
    maxima, and only the groups that reach it are read again. A row's `slack` is how far its scores
    may lie from the exact ones.
    """
    count, width = scores.shape
    groups, lowest = max(_MIN_GROUPS, _GROUPS * k), np.finfo(np.float32).min
    if k >= width:
        return np.divmod(np.flatnonzero(scores >= lowest), width)
    groups = min(groups, width)
    depth, spare = divmod(width, groups)  # group g holds columns g, g + groups, ...
    maxima = scores[:, : width - spare].reshape(count, depth, groups).max(axis=1)
    np.maximum(maxima[:, :spare], scores[:, width - spare :], out=maxima[:, :spare])
    floor = np.partition(maxima, groups - k, axis=1)[:, groups - k]
    floor = np.maximum(floor - slack - ROUNDING * np.abs(floor), lowest).astype(np.float32)
    if scores.size <= _FEW_SCORES:
        return np.divmod((scores >= floor[:, None]).ravel().nonzero()[0], width)
    row, group = np.divmod(np.flatnonzero(maxima >= floor[:, None]), groups)
    steps = np.arange(depth + 1) * groups
    reached = scores.take((row * width + group)[:, None] + steps, mode="clip") >= floor[row, None]
    reached[:, depth] &= group < spare
    at, step = np.divmod(np.flatnonzero(reached), depth + 1)
    return row[at], group[at] + steps[step]


def best(
    row: np.ndarray, item: np.ndarray, score: np.ndarray, k: int, popularity: np.ndarray
) -> Lists:
    """The top `k` of each row's candidates: by score, then popularity, then position."""
    order = _ordered(row, item, score, popularity)
    if len(row) and row[order[0]] == row[order[-1]]:
        order = order[:k]
        return Lists(row[order], item[order], np.arange(len(order)), score[order])
    row, sizes = row[order], np.bincount(row)
    rank = np.arange(len(row)) - (sizes.cumsum() - sizes)[row]
    kept = rank < k
    order = order[kept]
    return Lists(row[kept], item[order], rank[kept], score[order])


def _ordered(
    row: np.ndarray, item: np.ndarray, score: np.ndarray, popularity: np.ndarray
) -> np.ndarray:
    if len(row) <= _FEW_CANDIDATES:
        return np.lexsort((item, -popularity[item], -score, row))
    bits = (score + np.float32(0)).view(np.int32)  # adding zero turns -0 into 0
    by_score = (row << 32) - np.where(bits < 0, bits ^ 0x7FFFFFFF, bits)  # rises as scores fall
    order = np.argsort(by_score)
    ordered = by_score[order]
    if len(equal := np.flatnonzero(ordered[1:] == ordered[:-1])):
        places = np.zeros(len(order), bool)
        places[equal] = places[equal + 1] = True
        tied = order[places]
        order[places] = tied[np.lexsort((item[tied], -popularity[item[tied]], by_score[tied]))]
    return order
