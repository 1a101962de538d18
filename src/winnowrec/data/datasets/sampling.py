"""Drawing an exact number of distinct new pairs."""

from collections.abc import Callable

import numpy as np

from winnowrec.core.sparse import firsts, key_pairs, pair_keys

_ROUNDS = 40


def new_pairs(
    sources: np.ndarray,
    draw_targets: Callable[[np.ndarray], np.ndarray],
    taken: np.ndarray,
    pools: tuple[np.ndarray, np.ndarray],
    rng: np.random.Generator,
    *,
    mutual: bool = False,
) -> np.ndarray | None:
    """One new pair for each of `sources`, as sorted keys; None if there is no room.

    A pair that is in `taken` (sorted keys) or already drawn gets another target. The few that
    still fail, as for a user who has every item, are drawn evenly from what is free of the
    sorted `pools` of sources and targets. With `mutual`, both orders of a pair are one pair.
    """
    if len(sources) > _room(taken, pools, mutual):
        return None
    found = np.empty(0, np.int64)
    for _ in range(_ROUNDS):
        if not len(sources):
            return found
        keys = _keys(sources, draw_targets(sources), mutual)
        order = np.argsort(keys)
        keys = keys[order]
        new = firsts(keys) & ~among(keys, taken) & ~among(keys, found)
        found = np.insert(found, np.searchsorted(found, keys[new]), keys[new])
        sources = sources[order[~new]]
    wanted = len(found) + len(sources)
    while len(found) < wanted:  # twice or more only if both orders of a mutual pair come up
        cells = _cells(np.concatenate([taken, found]), pools, mutual)
        free = len(pools[0]) * len(pools[1]) - len(cells)
        rank = rng.choice(free, wanted - len(found), replace=False)
        cell = rank + np.searchsorted(cells - np.arange(len(cells)), rank, side="right")
        keys = _keys(pools[0][cell // len(pools[1])], pools[1][cell % len(pools[1])], mutual)
        found = distinct(np.concatenate([found, keys]))
    return found


def distinct(keys: np.ndarray) -> np.ndarray:
    """Sorted distinct keys; for millions of them, several times faster than `np.unique`."""
    keys = np.sort(keys)
    return keys[firsts(keys)]


def among(keys: np.ndarray, ordered: np.ndarray) -> np.ndarray:
    """Whether each key is in a sorted array."""
    if not len(ordered):
        return np.zeros(len(keys), bool)
    return ordered.take(np.searchsorted(ordered, keys), mode="clip") == keys


def _keys(source: np.ndarray, target: np.ndarray, mutual: bool) -> np.ndarray:
    if mutual:
        source, target = np.minimum(source, target), np.maximum(source, target)
    return pair_keys(source, target)


def _cells(keys: np.ndarray, pools: tuple[np.ndarray, np.ndarray], mutual: bool) -> np.ndarray:
    """The sorted cells that the keys fill in the grid of the two pools."""
    source, target = key_pairs(keys)
    if mutual:
        source, target = np.concatenate([source, target]), np.concatenate([target, source])
    row, column = _ranks(source, pools[0]), _ranks(target, pools[1])
    return distinct((row * len(pools[1]) + column)[(row >= 0) & (column >= 0)])


def _ranks(values: np.ndarray, pool: np.ndarray) -> np.ndarray:
    rank = np.full(max(values.max(initial=0), pool.max(initial=0)) + 1, -1)
    rank[pool] = np.arange(len(pool))
    return rank[values]


def _room(taken: np.ndarray, pools: tuple[np.ndarray, np.ndarray], mutual: bool) -> int:
    free = len(pools[0]) * len(pools[1]) - len(_cells(taken, pools, mutual))
    return free // 2 if mutual else free
