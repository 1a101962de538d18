"""The rules that turn rows into events and ties: merged duplicates and the k-core."""

from collections.abc import Mapping

import numpy as np

from winnowrec.core.sparse import firsts, key_pairs, pair_keys
from winnowrec.data.edges import Edges
from winnowrec.data.interactions import Interactions, Role
from winnowrec.data.report import Fate, RowFates


def merge_ties(
    source: np.ndarray, target: np.ndarray, fate: np.ndarray, mutual: bool = False
) -> tuple[Edges, RowFates]:
    """One edge for each distinct pair among the rows that `fate` keeps, which is updated."""
    rows = np.flatnonzero(fate == Fate.KEPT).astype(np.int32)
    ends = (np.minimum(source, target), np.maximum(source, target)) if mutual else (source, target)
    keys = pair_keys(ends[0][rows], ends[1][rows])
    order = np.argsort(keys)
    keys, rows = keys[order], rows[order]
    del order
    first = firsts(keys)
    starts = np.flatnonzero(first)
    edge = np.full(len(fate), -1, np.int32)
    edge[rows] = np.cumsum(first, dtype=np.int32) - 1
    first_row = np.minimum.reduceat(rows, starts)
    fate[rows] = Fate.DUPLICATE
    if mutual:
        backward = np.flatnonzero(edge >= 0)
        backward = backward[source[backward] != source[first_row[edge[backward]]]]
        fate[backward[np.unique(edge[backward], return_index=True)[1]]] = Fate.REVERSE
    fate[first_row] = Fate.KEPT
    return Edges(*key_pairs(keys[starts]), first_row + 1), RowFates(edge, fate)


def gather(
    user: np.ndarray,
    item: np.ndarray,
    columns: dict[str, np.ndarray],
    fate: np.ndarray,
    shape: tuple[int, int],
) -> Interactions:
    """The rows as events, those of one pair in time order. Marks duplicates in `fate`.

    `columns` is emptied on the way, to keep the peak of memory low.
    """
    keys, rows = _by_pair(user, item, shape)
    if not (first := firsts(keys)).all():
        repeated = ~(first & np.append(first[1:], True))
        rows[repeated], duplicate = _in_order(rows[repeated], first[repeated], columns)
        repeated[repeated] = duplicate
        if duplicate.any():
            fate[rows[repeated]] = Fate.DUPLICATE
            keys, rows = keys[~repeated], rows[~repeated]
    indptr = np.searchsorted(keys, np.arange(shape[0] + 1) * shape[1]).astype(np.int32)
    items = np.remainder(keys, max(shape[1], 1), out=keys).astype(np.int32)
    del keys
    taken = {name: columns.pop(name)[rows] for name in list(columns)}
    return Interactions(indptr, items, shape[1], {"row": rows + 1, **taken})


def _by_pair(
    user: np.ndarray, item: np.ndarray, shape: tuple[int, int]
) -> tuple[np.ndarray, np.ndarray]:
    """The sorted keys `user * items + item` of the rows with a user, and those rows."""
    keys, bits = user.astype(np.int64) * shape[1] + item, len(user).bit_length()
    if (shape[0] + 1) * shape[1] < 2 ** (63 - bits):
        # Sorting values is several times faster than argsort, so the row rides in the low bits.
        keys <<= bits
        keys |= np.arange(len(keys), dtype=np.int32)
        keys.sort()
        rows = keys & (2**bits - 1)
        keys >>= bits
    else:
        rows = np.argsort(keys, kind="stable")
        keys = keys[rows]
    start = np.count_nonzero(user < 0)
    return keys[start:], rows[start:].astype(np.int32)


def _in_order(
    rows: np.ndarray, first: np.ndarray, columns: Mapping[str, np.ndarray]
) -> tuple[np.ndarray, np.ndarray]:
    """Sort the rows of each repeated pair, and mark those that equal the row before."""
    pair = np.cumsum(first, dtype=np.int32) - 1
    duplicate = np.zeros(len(rows), bool)
    clock = columns.get("time", columns.get("order"))
    if clock is None:
        return rows, duplicate
    moment = np.nan_to_num(clock[rows], nan=np.inf)
    if (~first[1:] & (moment[1:] < moment[:-1])).any():
        by_time = np.argsort(moment)
        by_time = by_time[key_pairs(np.sort(pair_keys(pair[by_time], np.arange(len(rows)))))[1]]
        rows, moment = rows[by_time], moment[by_time]
    # The slow sort by every column is needed only among the rows of one pair and moment.
    tied = ~first & ~firsts(moment)
    at = np.flatnonzero(tied | np.append(tied[1:], False))
    names = [name for name in ("rating", "role", "event", "order", "time") if name in columns]
    keys = [*(np.nan_to_num(columns[name][rows[at]], nan=np.inf) for name in names), pair[at]]
    order = np.lexsort([rows[at], *keys])
    rows[at] = rows[at][order]
    if "time" in columns:
        differs = np.any([firsts(key[order]) for key in keys], axis=0)
        duplicate[at] = ~differs & ~np.isnan(clock[rows[at]])
    return rows, duplicate


def row_fates(
    events: Interactions, user: np.ndarray, item: np.ndarray, fate: np.ndarray
) -> RowFates:
    """Tie each row that is a like to its interaction, and mark all but the first as repeats."""
    likes = events.only("row", "role")
    fate[likes.columns["row"][~likes.liked & (events.column("role") <= Role.INTEREST)] - 1] = (
        Fate.OVERRULED
    )
    likes = likes if (liked := likes.liked).all() else likes.select(liked)
    rows, first = likes.columns["row"] - 1, likes.first_of_pair
    edge = np.full(len(fate), -1, np.int32)
    edge[rows] = np.cumsum(first, dtype=np.int32) - 1
    if not first.all():
        repeated = ~(first & np.append(first[1:], True))
        fate[rows[repeated]] = Fate.REPEAT
        fate[np.minimum.reduceat(rows[repeated], np.flatnonzero(first[repeated]))] = Fate.KEPT
    if len(merged := np.flatnonzero(fate == Fate.DUPLICATE)):
        pairs = likes.only().select(first)
        edge[merged] = positions_in(pairs, user[merged], item[merged])
    return RowFates(edge, fate)


def positions_in(pairs: Interactions, user: np.ndarray, item: np.ndarray) -> np.ndarray:
    """The position of each user and item among distinct `pairs`, or -1."""
    keys, wanted = pair_keys(pairs.user, pairs.item), pair_keys(user, item)
    at = np.searchsorted(keys, wanted)
    return np.where(np.append(keys, -1)[at] == wanted, at, -1)


def k_core(events: Interactions, minimum: int) -> tuple[np.ndarray, np.ndarray]:
    """Masks of the users and items left once all with under `minimum` interactions are gone."""
    pairs = events.only("role").pairs()
    kept = _core(pairs.user, pairs.item, minimum)
    users, items = np.zeros(events.shape[0], bool), np.zeros(events.shape[1], bool)
    users[pairs.user[kept]] = items[pairs.item[kept]] = True
    return users, items


def _core(user: np.ndarray, item: np.ndarray, minimum: int) -> np.ndarray:
    """Peel from the nodes that just fell short, so that a long chain costs no repeated passes."""
    users = int(user.max(initial=0)) + 1
    ends = np.concatenate([user, item + users])
    degree = np.bincount(ends)
    size, by_node = degree.copy(), np.argsort(ends)
    start = np.cumsum(size) - size
    alive = degree >= minimum
    falling = np.flatnonzero(~alive)
    while len(falling):
        sizes = size[falling]
        at = np.repeat(start[falling] - np.cumsum(sizes) + sizes, sizes) + np.arange(sizes.sum())
        others, lost = np.unique(ends[by_node[at] - len(user)], return_counts=True)
        degree[others] -= lost
        falling = others[alive[others] & (degree[others] < minimum)]
        alive[falling] = False
    return alive[user] & alive[item + users]
