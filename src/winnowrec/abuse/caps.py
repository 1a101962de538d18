"""Limits on how far one account, or one burst of accounts, can move an item. Nobody is accused."""

from itertools import pairwise

import numpy as np

from winnowrec.abuse.runs import HONEST_ODDS
from winnowrec.core.sparse import firsts
from winnowrec.data.interactions import Interactions

FREE_ACCOUNTS = 2
"""So many accounts of any burst count fully."""
_FREE_REPEATS, _FREE_ITEMS, _TIMES_THE_BUSY = 10, 100, 5
_WINDOWS, _MIN_WINDOW = 32, 500  # a log is cut into windows of equally many likes
_OLD_WINDOWS, _OLD_SECONDS = 10, 30 * 86_400  # younger items surge often, and honestly


def capped(
    user: np.ndarray, item: np.ndarray, new: np.ndarray, ceiling: np.ndarray | None = None
) -> np.ndarray:
    """A weight for each like of one window of time, such as the last hour.

    Whoever exceeds an allowance shares it: a pair's repeats, an account's items, an item's
    newcomers, and all of an item's accounts. An item is allowed more newcomers the more other
    accounts it draws, and the commoner newcomers are on the other items.

    Args:
        user: Each like's account. The likes are sorted by account and item, as `Interactions` are.
        item: Each like's item.
        new: For each like, whether its account is a newcomer.
        ceiling: For each like, the most accounts that its item may count.
    """
    if not len(user):
        return np.ones(0)
    starts = np.flatnonzero(firsts(user) | firsts(item))
    events, item, new = np.diff(starts, append=len(user)), item[starts], new[starts]
    items = np.diff(np.flatnonzero(firsts(user[starts])), append=len(starts))
    busy = np.sort(items)[(len(items) - 1) * 9 // 10]
    weight = np.repeat(_shared(max(_FREE_ITEMS, _TIMES_THE_BUSY * busy), items), items)
    weight[new] *= newcomers_shares(item, new, weight)
    if ceiling is not None:
        weight *= _shared(ceiling[starts], np.bincount(item, weight)[item])
    result = np.repeat(weight * _shared(_FREE_REPEATS, events - 1), events)
    result[starts + events - 1] = weight
    return result


def newcomers_shares(item: np.ndarray, new: np.ndarray, weight: np.ndarray) -> np.ndarray:
    """For each of the `new` likes, what its item's allowance for newcomers leaves of its weight."""
    newcomers, others = (np.bincount(item, weight * of)[item[new]] for of in (new, ~new))
    all_new, all_others = (weight[of].sum(dtype=np.float64) for of in (new, ~new))
    usual = (all_new - newcomers) / (all_others - others + 1)
    return _shared(FREE_ACCOUNTS + others + HONEST_ODDS * usual * (others + 1), newcomers)


def capped_log(events: Interactions, counted: np.ndarray, joined: np.ndarray) -> np.ndarray:
    """A weight for each event, from `capped` on each window of those that are `counted`.

    An account is new if it `joined` less than the window's length before it. An old item may count
    a few times as many accounts as it did in the window before, or on average.
    """
    weights, rows = np.ones(len(events), np.float32), np.flatnonzero(counted)
    if not len(rows := rows[np.isfinite(events.column("time")[rows])]):
        return weights
    time, count = events.column("time")[rows], min(_WINDOWS, len(rows) // _MIN_WINDOW + 1)
    starts = np.unique(np.sort(time)[np.arange(count) * len(time) // count])
    window = sum((time >= start for start in starts[1:]), np.zeros(len(time), np.int8))
    parts = np.split(rows[np.argsort(window, kind="stable")], np.cumsum(np.bincount(window)))
    before: np.ndarray = np.zeros(events.n_items)
    total = np.zeros(events.n_items)
    debut = np.full(events.n_items, np.inf)  # a bad rating shows that an item existed, too
    np.fmin.at(debut, events.item, events.column("time"))
    first = np.maximum(starts.searchsorted(debut, "right") - 1, 0)
    for now, (start, end) in enumerate(pairwise([*starts, time.max()])):
        user, item = events.user[parts[now]], events.item[parts[now]].astype(np.intp)
        age = now - first[item]
        old = (age >= _OLD_WINDOWS) & (start - debut[item] >= _OLD_SECONDS)
        usual = np.maximum(before[item], total[item] / np.maximum(age, 1))
        ceiling = np.where(old, FREE_ACCOUNTS + HONEST_ODDS * usual, np.inf)
        weights[parts[now]] = own = capped(user, item, joined[user] > 2 * start - end, ceiling)
        last = np.roll(firsts(user) | firsts(item), -1)
        before = np.bincount(item, own * last, events.n_items)
        total += before
    return weights


def _shared(allowed: np.ndarray | float, count: np.ndarray) -> np.ndarray:
    """The weight of each of `count` things that together may weigh `allowed`."""
    return np.minimum(allowed / np.maximum(count, 1), 1)
