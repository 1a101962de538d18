"""Real-plus-N: a user's test items are ranked together with N items that they never had."""

from collections.abc import Iterable

import numpy as np
from scipy.sparse import csr_array

from winnowrec.core.errors import SettingsError
from winnowrec.core.metrics import ranking_metrics
from winnowrec.data import Dataset
from winnowrec.data.io.reading import Table
from winnowrec.data.splits import generator
from winnowrec.evaluation.full import about_users, cutoffs
from winnowrec.evaluation.result import Evaluation
from winnowrec.evaluation.rows import read_test, require_known_users, scored_rows
from winnowrec.recommender import Recommender

PREFIX = "sampled_"
"""Starts each metric's name, so that none is taken for the far lower one of full ranking."""


def evaluate_sampled(
    model: Recommender,
    test: Dataset | Table,
    k: int | Iterable[int] = 3,
    *,
    negatives: int = 100,
    seed: int = 0,
) -> Evaluation:
    """Score `model` against sampled items, which depend on the data and `seed` alone.

    Args:
        model: What `fit` returns or `load` reads.
        test: The held-out events, as for `evaluate`.
        k: One list length or several.
        negatives: How many items to draw for each user. One who lacks fewer gets them all.
        seed: Fixes the draw.

    Returns:
        The metrics for known users, named `sampled_...`. Ties count against a test item.

    Example:
        >>> evaluate_sampled(fitted, test, k=3)["sampled_ndcg@3"]
    """
    ks, rng = cutoffs(k), generator(seed, "negatives")
    if not isinstance(negatives, int | np.integer) or negatives < 1:
        raise SettingsError(f"negatives must be a whole number, 1 or more, not {negatives!r}.")
    warm, scorer = scored_rows(model, read_test(model, test)).only_known(), model.scorer
    require_known_users(warm)
    depth, blocks = min(ks[-1], len(model.items)), []
    for rows in scorer.blocks(len(warm.users)):
        query, wanted = scorer.query(warm.users[rows]), warm.wanted[rows]
        taken = csr_array(query.history + wanted).sorted_indices()
        hits = np.zeros((len(query), depth), bool)
        for row, scores in enumerate(scorer.scores(query)):
            rivals = _draw_others(_row(taken, row), len(scores), negatives, rng)
            ranks = _ranks(scores[_row(wanted, row)], scores[rivals])
            hits[row, ranks[ranks < depth]] = True
        relevant = np.diff(wanted.indptr)
        blocks.append({n: v for k in ks for n, v in sampled_metrics(hits, relevant, k).items()})
    per_user = {name: np.concatenate([block[name] for block in blocks]) for name in blocks[0]}
    metrics = {name: float(values.mean()) for name, values in per_user.items()}
    return Evaluation(metrics, about_users(model, warm).assign(**per_user), warm.counts)


def sampled_metrics(hits: np.ndarray, relevant: np.ndarray, k: int) -> dict[str, np.ndarray]:
    """The usual metrics, and the two other forms that published recall takes."""
    found, most = hits[:, :k].sum(axis=1), np.minimum(relevant, k)
    forms = {"capped_recall": found / most, "floored_recall": (found == most).astype(float)}
    metrics = ranking_metrics(hits, relevant, k) | forms
    return {f"{PREFIX}{name}@{k}": values for name, values in metrics.items()}


def _row(matrix: csr_array, row: int) -> np.ndarray:
    return matrix.indices[matrix.indptr[row] : matrix.indptr[row + 1]]


def _draw_others(taken: np.ndarray, items: int, count: int, rng: np.random.Generator) -> np.ndarray:
    """Distinct items outside the sorted `taken`, drawn by their rank among the free ones."""
    free = items - len(taken)
    rank = rng.choice(free, min(count, free), replace=False, shuffle=False)
    return rank + np.searchsorted(taken - np.arange(len(taken)), rank, side="right")


def _ranks(real: np.ndarray, rivals: np.ndarray) -> np.ndarray:
    """The places, from 0, of the real items, each behind the rivals that score as much."""
    return np.arange(len(real)) + np.searchsorted(np.sort(-rivals), np.sort(-real), side="right")
