"""Ranked lists, and ranking metrics for each user from the places of their hits."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array


class Lists(NamedTuple):
    """Ranked lists as parallel arrays, ordered by row and then by rank."""

    row: np.ndarray
    item: np.ndarray
    rank: np.ndarray
    """From 0."""
    score: np.ndarray

    @classmethod
    def joined(cls, pieces: Iterable["Lists"]) -> "Lists":
        return cls(*map(np.concatenate, zip(*pieces, strict=True)))


def hit_table(lists: Lists, wanted: csr_array, k: int) -> np.ndarray:
    """Users by ranks: true where the listed item is in the user's row of `wanted`."""
    width = wanted.shape[1]
    rows = np.repeat(np.arange(wanted.shape[0], dtype=np.int64), np.diff(wanted.indptr))
    found = np.isin(lists.row.astype(np.int64) * width + lists.item, rows * width + wanted.indices)
    hits = np.zeros((wanted.shape[0], min(k, width)), bool)
    hits[lists.row, lists.rank] = found
    return hits


def ndcg(hits: np.ndarray, relevant: np.ndarray, k: int) -> np.ndarray:
    """The ideal list has min(k, relevant) hits."""
    hits = hits[:, :k]
    return hits @ _discounts(hits.shape[1]) / ideal_dcg(relevant, k)


def ideal_dcg(relevant: np.ndarray, k: int) -> np.ndarray:
    """The DCG of a list of length `k` that starts with all the relevant items."""
    best = np.minimum(relevant, k)
    return np.cumsum(_discounts(best.max(initial=1)))[best - 1]


def _discounts(count: int) -> np.ndarray:
    return 1 / np.log2(np.arange(count) + 2)


def ranking_metrics(hits: np.ndarray, relevant: np.ndarray, k: int) -> dict[str, np.ndarray]:
    """Each metric at `k`, for users who have `relevant` held-out items each."""
    hits = hits[:, :k]
    found, ranks = hits.sum(axis=1), np.arange(1, hits.shape[1] + 1)
    return {
        "recall": found / relevant,
        "ndcg": ndcg(hits, relevant, k),
        "precision": found / k,
        "hit_rate": (found > 0).astype(float),
        "mrr": (hits / ranks).max(axis=1, initial=0),
        "map": (hits * hits.cumsum(axis=1) / ranks).sum(axis=1) / relevant,
    }
