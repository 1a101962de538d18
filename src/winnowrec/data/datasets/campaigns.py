"""Made-up push campaigns: new accounts that all take one obscure item, and others as cover."""

import numpy as np

from winnowrec.core.sparse import key_pairs, row_entries
from winnowrec.data.datasets.sampling import new_pairs
from winnowrec.data.interactions import Interactions

COVERS = ("random", "popular", "short", "copied")
_DAY = 86_400
_SUDDEN_DAYS, _SLOW_DAYS = 3, 90
_HEAD, _POPULAR_COVER, _SHORT_COVER = 30, 5, 3


def obscure_item(real: Interactions, rng: np.random.Generator) -> int:
    """An item from the less popular half of those that have an interaction."""
    sizes = np.bincount(real.item)
    return int(rng.choice(np.flatnonzero((sizes > 0) & (sizes <= np.median(sizes[sizes > 0])))))


def campaign(
    events: Interactions, count: int, pushed: int, cover: str, slow: bool, rng: np.random.Generator
) -> Interactions:
    """The events of `count` new accounts, numbered after the real ones.

    Each row has the other columns of a real like, but the pushed item is taken with the highest
    rating. Times are spread evenly over the log's last 3 days, or its last tenth if that is
    shorter. If `slow`, they are spread over the last 90 days or the last half.
    """
    real, likes = events.pairs(), events.select(events.liked).without("row")
    account, item = _cover(real, count, cover, rng)
    kept = item != pushed
    account = np.append(account[kept], np.arange(count)) + real.shape[0]
    item = np.append(item[kept], np.full(count, pushed))
    donor, role = rng.integers(len(likes), size=len(item)), likes.column("role")
    donor[-count:] = rng.choice(np.flatnonzero(role == role.min()), count)
    columns = {name: values[donor] for name, values in likes.columns.items()}
    if real.rating is not None:
        columns["rating"][item == pushed] = np.fmax.reduce(real.rating)
    if events.time is not None:
        first, last = np.fmin.reduce(events.time), np.fmax.reduce(events.time)
        days, part = (_SLOW_DAYS, 0.5) if slow else (_SUDDEN_DAYS, 0.1)
        span = min(days * _DAY, part * (last - first))
        columns["time"] = last - np.floor(span * rng.random(len(item)))
    return Interactions.of(account, item, (real.shape[0] + count, real.n_items), **columns)


def _cover(
    real: Interactions, count: int, cover: str, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Parallel arrays of accounts, counted from 0, and the items that they hide behind."""
    history, audience = np.diff(real.indptr), np.bincount(real.item)
    if cover == "copied":
        at, starts = row_entries(real.indptr, rng.choice(np.flatnonzero(history), count))
        return np.repeat(np.arange(count), np.diff(starts)), real.item[at]
    pool = np.argsort(-audience, kind="stable")[: np.count_nonzero(audience)]
    if cover == "random":
        size = round(history[history > 0].mean())
    elif cover == "popular":
        pool, size = pool[:_HEAD], _POPULAR_COVER
    else:
        pool, size = pool[:_SHORT_COVER], _SHORT_COVER
    accounts = np.arange(count)
    keys = new_pairs(
        np.repeat(accounts, min(size, len(pool))),
        lambda sources: rng.choice(pool, len(sources)),
        np.empty(0, np.int64),
        (accounts, np.sort(pool)),
        rng,
    )
    assert keys is not None  # no account takes more items than the pool has
    return key_pairs(keys)
