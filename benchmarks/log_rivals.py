"""Simple rules and time-decayed ALS on the timed logs. Each is tuned on the period before."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from log_tasks import Period
from scipy.sparse import csr_array, csr_matrix, diags_array

Scores = Callable[[np.ndarray], np.ndarray]
"""From positions in `Period.users` to those users' scores for `Period.items`."""

_BLOCK = 128
_WINDOWS = (0.05, 0.005, 0.01, 0.02, 0.1, 0.2, 0.5)
_HALF_LIVES = (0.1, 0.003, 0.01, 0.03, 0.3, 3)
_ALS = {
    "half_life": _HALF_LIVES,
    "alpha": (10, 3, 30, 100),
    "regularization": (30, 3, 300),
    "floor": (0, 1),
    "factors": (48, 16, 96),
}


def rank(period: Period, scores: Scores) -> pd.DataFrame:
    """Each user's best items that are not excluded."""
    excluded = _matrix(period.excluded, period.users, period.items)
    k, best = period.task.k, []
    for start in range(0, len(period.users), _BLOCK):
        rows = np.arange(start, min(start + _BLOCK, len(period.users)))
        cost = -scores(rows)
        cost[excluded[rows].nonzero()] = np.inf
        top = np.argpartition(cost, k, axis=1)[:, :k]
        best.append(np.take_along_axis(top, np.take_along_axis(cost, top, 1).argsort(1), 1))
    return pd.DataFrame(
        {
            "user": period.users.repeat(k),
            "item": period.items[np.concatenate(best).ravel()],
            "rank": np.tile(np.arange(1, k + 1), len(period.users)),
        }
    )


def _matrix(rows: pd.DataFrame, users: pd.Index, items: pd.Index, weights: Any = 1) -> csr_array:
    """Users by items, with the summed weights of these rows."""
    user, item = users.get_indexer(rows["user"]), items.get_indexer(rows["item"])
    kept, values = (user >= 0) & (item >= 0), np.full(len(rows), weights, np.float32)
    return csr_array((values[kept], (user[kept], item[kept])), (len(users), len(items)))


def _lately(period: Period, window: float) -> np.ndarray:
    """Each item's users in the latest share of the rows. Ties go to the one with more in all."""

    def users(rows: pd.DataFrame) -> np.ndarray:
        counts = rows.drop_duplicates(["user", "item"])["item"].value_counts()
        return counts.reindex(period.items, fill_value=0).to_numpy(float)

    ever, latest = users(period.past), period.age <= np.quantile(period.age, window)
    return users(period.past[latest]) + ever / (ever.max() + 1)


def popular(period: Period, window: float = 1) -> pd.DataFrame:
    counts = _lately(period, window)
    return rank(period, lambda rows: np.tile(counts, (len(rows), 1)))


def own_items(period: Period, window: float, half_life: float) -> pd.DataFrame:
    """The user's own items by their decayed counts, and then what is popular lately."""
    own = _matrix(period.past, period.users, period.items, _decay(period, half_life))
    own.data, counts = 200 + np.log(own.data), _lately(period, window)
    return rank(period, lambda rows: own[rows].toarray() + counts / counts.max() / 1000)


def _decay(period: Period, half_life: float) -> np.ndarray:
    return 0.5 ** np.minimum(period.age / half_life, 100)


def als(
    period: Period, window: float, half_life: float, alpha: float, floor: float, **settings: Any
) -> pd.DataFrame:
    """implicit's ALS, with confidence that halves with age. New users get popular lately."""
    from implicit.cpu.als import AlternatingLeastSquares

    users = pd.Index(period.past["user"].unique())
    confidence = _matrix(period.past, users, period.items, _decay(period, half_life))
    confidence.data = floor + alpha * np.log2(1 + confidence.data.astype(float)).astype(np.float32)
    model = AlternatingLeastSquares(iterations=10, random_state=0, num_threads=1, **settings)
    model.fit(csr_matrix(confidence), show_progress=False)
    known, counts = users.get_indexer(period.users), _lately(period, window)

    def scores(rows: np.ndarray) -> np.ndarray:
        vectors = model.user_factors[known[rows]]
        vectors /= np.linalg.norm(vectors, axis=1, keepdims=True) + 1e-30
        found = vectors @ model.item_factors.T
        found[(known[rows] < 0) | ~vectors.any(axis=1)] = counts
        return found

    return rank(period, scores)


def tag_cosine(period: Period, items: pd.DataFrame) -> pd.DataFrame:
    """The summed cosines, over idf-weighted tags, between an item and the user's items."""
    tags = items.assign(tag=items["tags"].str.split("|")).explode("tag").dropna()
    ids, names = pd.Index(items["item"]), pd.Index(tags["tag"].unique())
    has = _matrix(pd.DataFrame({"user": tags["item"], "item": tags["tag"]}), ids, names)
    vectors = has @ diags_array(np.log(len(ids) / has.sum(axis=0)))
    vectors = diags_array(1 / (np.sqrt((vectors * vectors).sum(axis=1)) + 1e-9)) @ vectors
    tastes = _matrix(period.past, period.users, ids) @ vectors
    ranked = csr_array(vectors[ids.get_indexer(period.items)].T)
    return rank(period, lambda rows: (tastes[rows] @ ranked).toarray())


def tune(
    period: Period, rival: Callable[..., pd.DataFrame], space: Mapping[str, Sequence[Any]]
) -> dict[str, Any]:
    """Try each setting's values in turn, from the first of each, and keep whatever helps."""
    chosen = {name: values[0] for name, values in space.items()}
    best = period.score(rival(period, **chosen))["ndcg"]
    for name, values in space.items():
        for value in values[1:]:
            if (score := period.score(rival(period, **chosen | {name: value}))["ndcg"]) > best:
                best, chosen = score, chosen | {name: value}
    return chosen


def best_window(period: Period) -> float:
    return tune(period.before(), popular, {"window": _WINDOWS})["window"]


def rivals(period: Period) -> dict[str, tuple[Callable[..., pd.DataFrame], dict[str, Any]]]:
    """Each rival that suits the task, with the settings that the period before chose."""
    before, window = period.before(), {"window": best_window(period)}
    found: dict[str, Any] = {
        "popular": (popular, {}),
        "popular lately, 5%": (popular, {"window": 0.05}),
        "popular lately, tuned": (popular, window),
        "als": (als, window | tune(before, partial(als, **window), _ALS)),
    }
    if period.task.repeats or period.task.goal:
        space = {"half_life": _HALF_LIVES}
        found["own items"] = own_items, window | tune(before, partial(own_items, **window), space)
    return found
