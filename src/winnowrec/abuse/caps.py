"""Limits on how far one account, or one burst of accounts, can move an item. Nobody is accused."""

import numpy as np

from winnowrec.abuse.runs import HONEST_ODDS
from winnowrec.data.interactions import Interactions

FREE_ACCOUNTS = 2
"""So many accounts of any burst count fully."""
_FREE_REPEATS, _FREE_ITEMS, _TIMES_THE_BUSY = 10, 100, 5
_WINDOWS, _MIN_WINDOW = 32, 500  # a log is cut into windows of equally many likes
_OLD_AFTER = 6  # windows


def capped(likes: Interactions, new: np.ndarray, ceiling: np.ndarray | None = None) -> np.ndarray:
    """A weight for each like of one window of time, such as the last hour.

    Whoever exceeds an allowance shares it: a pair's repeats, an account's items, an item's
    newcomers, and all of an item's accounts. An item is allowed more newcomers the more other
    accounts it draws, and the commoner newcomers are on the other items.

    Args:
        likes: The window's likes. Only their users and items are read.
        new: For each account, whether it is a newcomer.
        ceiling: For each item, the most accounts that it may count, if there is such a limit.
    """
    starts = np.flatnonzero(likes.first_of_pair)
    if not len(starts):
        return np.ones(0, np.float32)
    user, item, events = likes.user[starts], likes.item[starts], np.diff(starts, append=len(likes))
    items = np.bincount(user)
    busy = np.quantile(items[items > 0], 0.9, method="lower")
    weight = _shared(max(_FREE_ITEMS, _TIMES_THE_BUSY * busy), items)[user]
    fresh = new[user]
    newcomers, others = (np.bincount(item, weight * of, likes.n_items) for of in (fresh, ~fresh))
    usual = (newcomers.sum() - newcomers) / (others.sum() - others + 1)
    allowed = FREE_ACCOUNTS + HONEST_ODDS * usual * (others + 1) + others
    weight[fresh] *= _shared(allowed, newcomers)[item[fresh]]
    if ceiling is not None:
        weight *= _shared(ceiling, np.bincount(item, weight, likes.n_items))[item]
    result = np.repeat(weight * _shared(_FREE_REPEATS, events - 1), events)
    result[starts + events - 1] = weight
    return result.astype(np.float32)


def capped_log(likes: Interactions, joined: np.ndarray) -> np.ndarray:
    """`capped` for each window of a whole log. `joined` is the time of each account's first event.

    An account is new if it joined less than the window's length before it. An old item may count
    a few times as many accounts as it did in the window before, or on average.
    """
    time, weights = likes.column("time"), np.ones(len(likes), np.float32)
    known = np.sort(time[np.isfinite(time)])
    if not len(known):
        return weights
    count = min(_WINDOWS, len(known) // _MIN_WINDOW + 1)
    edges = np.append(np.unique(known[np.arange(count) * len(known) // count]), known[-1])
    window = np.where(np.isfinite(time), edges[:-1].searchsorted(time, "right"), 0).astype(np.int8)
    order, ends = np.argsort(window, kind="stable"), np.cumsum(np.bincount(window))
    before, total, age = np.zeros((3, likes.n_items))
    for at, start, end in zip(np.split(order, ends)[1:-1], edges[:-1], edges[1:], strict=True):
        some = Interactions.of(likes.user[at], likes.item[at], likes.shape)
        usual = np.maximum(before, total / np.maximum(age, 1))
        ceiling = np.where(age >= _OLD_AFTER, FREE_ACCOUNTS + HONEST_ODDS * usual, np.inf)
        weights[at] = capped(some, joined > start - (end - start), ceiling)
        last = np.roll(some.first_of_pair, -1)
        before = np.bincount(some.item[last], weights[at][last], some.n_items)
        total += before
        age += total > 0
    return weights


def _shared(allowed: np.ndarray | float, count: np.ndarray) -> np.ndarray:
    """The weight of each of `count` things that together may weigh `allowed`."""
    return np.minimum(allowed / np.maximum(count, 1), 1)
