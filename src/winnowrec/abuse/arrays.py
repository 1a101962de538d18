"""Reductions over groups of array elements."""

import numpy as np

from winnowrec.core.sparse import firsts, key_pairs, pair_keys


def per_row(values: np.ndarray, indptr: np.ndarray, how: np.ufunc) -> np.ndarray:
    """Reduce each row of a CSR layout. An empty row gives NaN."""
    result, filled = np.full(len(indptr) - 1, np.nan), np.diff(indptr) > 0
    result[filled] = how.reduceat(values, indptr[:-1][filled])
    return result


def commonest(owner: np.ndarray, value: np.ndarray, owners: int) -> np.ndarray:
    """Each owner's most frequent value, or -1 if it has none. Of equal ones, the greatest."""
    votes = np.sort(pair_keys(owner, value))
    starts = np.flatnonzero(firsts(votes))
    (whose, choice), counts = key_pairs(votes[starts]), np.diff(starts, append=len(votes))
    first, result = np.flatnonzero(firsts(whose)), np.full(owners, -1)
    result[whose[first]] = key_pairs(np.maximum.reduceat(pair_keys(counts, choice), first))[1]
    return result


def running_count(mask: np.ndarray) -> np.ndarray:
    """How many elements are true before each position, and then in all."""
    counts = np.zeros(len(mask) + 1, np.int32)
    np.cumsum(mask, out=counts[1:], dtype=np.int32)
    return counts


def best_stretches(level: np.ndarray, indptr: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each row of a CSR layout, the two positions between which `level` rises most.

    No row may be empty. If a row only falls, both positions are its first.
    """
    first, sizes = indptr[:-1], np.diff(indptr)
    # Starting each row below all earlier ones restarts the running minimum.
    depth = level[first] - np.minimum.reduceat(level, first) + 1
    level = level - np.repeat(level[first] + np.cumsum(depth) - depth, sizes)
    rise = level - np.minimum.accumulate(level)
    peaks = np.flatnonzero(rise == np.repeat(np.maximum.reduceat(rise, first), sizes))
    stop, lows = peaks[np.searchsorted(peaks, first)], np.flatnonzero(rise == 0)
    return lows[np.searchsorted(lows, stop, side="right") - 1], stop
