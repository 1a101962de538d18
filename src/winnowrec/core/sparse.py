"""Helpers for SciPy's CSR matrices and for arrays of pairs."""

from collections.abc import Sequence
from functools import lru_cache
from itertools import pairwise

import numpy as np
from scipy.sparse import csr_array

LARGEST_HALF = float(np.finfo(np.float16).max)
_FEW_ROWS = 32  # as in a server's batch
_CACHED = 1 << 15  # entries that stay in the cache through several passes
_FEW = 2000  # entries, for which one slow pass beats several fast ones


def row_counts(matrix: csr_array) -> np.ndarray:
    """The stored entries of each row. For a few rows `np.diff` takes three times as long."""
    return matrix.indptr[1:] - matrix.indptr[:-1]


def row_sizes(matrix: csr_array) -> np.ndarray:
    return row_counts(matrix).astype(np.float32)


def sizes_of(matrix: csr_array, rows: np.ndarray) -> np.ndarray:
    """`row_counts` of only these rows."""
    return matrix.indptr[rows + 1] - matrix.indptr[rows]


def entry_rows(matrix: csr_array) -> np.ndarray:
    """The row of each stored entry."""
    return np.arange(matrix.shape[0]).repeat(row_counts(matrix))


def row_entries(indptr: np.ndarray, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The positions of these rows' entries, and where each row starts among them. -1 is empty."""
    if len(rows) == 1 and (row := rows.item()) >= 0:  # one user's request
        start, stop = indptr[row : row + 2].tolist()
        return np.arange(start, stop), np.array((0, stop - start), indptr.dtype)
    starts = indptr[rows]
    sizes = np.where(rows >= 0, indptr[rows + 1] - starts, 0)
    ends = np.concatenate([[0], np.cumsum(sizes)])
    at = np.repeat(starts - ends[:-1], sizes) + np.arange(ends[-1])
    return at, ends.astype(indptr.dtype) if ends[-1] < 2**31 else ends


def take_rows(matrix: csr_array, rows: np.ndarray) -> csr_array:
    """These rows of a matrix, with an empty one for -1."""
    at, indptr = row_entries(matrix.indptr, rows)
    return of_arrays(matrix.data[at], matrix.indices[at], indptr, matrix.shape[1])


def of_arrays(data: np.ndarray, indices: np.ndarray, indptr: np.ndarray, width: int) -> csr_array:
    """A matrix from arrays known to be right. A few rows skip the constructor's slow checks."""
    if len(indptr) - 1 > _FEW_ROWS:
        return csr_array((data, indices, indptr), (len(indptr) - 1, width))
    rows = with_data(_blank(len(indptr) - 1, width), data)
    rows.indices, rows.indptr = indices, indptr.astype(indices.dtype, copy=False)
    return rows


@lru_cache(256)
def _blank(count: int, width: int) -> csr_array:
    """Only copies leave here. SciPy notes on a matrix that it is sorted, and they would inherit."""
    return csr_array((count, width), dtype=np.float32)


@lru_cache(16)
def empty_rows(count: int, width: int) -> csr_array:
    """A matrix without entries. Callers share it, and must not change it."""
    return csr_array((count, width), dtype=np.float32)


def ones_at(rows: np.ndarray, columns: np.ndarray, shape: tuple[int, int]) -> csr_array:
    """A one for each distinct pair, leaving out pairs with a position of -1."""
    kept = (rows >= 0) & (columns >= 0)
    pairs = rows[kept].astype(np.int32), columns[kept].astype(np.int32)
    matrix = csr_array((np.ones(kept.sum(), np.float32), pairs), shape)
    matrix.data[:] = 1
    return matrix


def ones_in_rows(rows: Sequence[np.ndarray], width: int) -> csr_array:
    """A matrix with a one at each of these columns of each row, as they are given."""
    columns = np.concatenate(rows, dtype=np.int32)
    return of_arrays(np.ones(len(columns), np.float32), columns, row_starts(rows), width)


def row_starts(rows: Sequence[np.ndarray]) -> np.ndarray:
    """The `indptr` of these rows."""
    return np.cumsum([0, *map(len, rows)], dtype=np.int32)


def largest_in_rows(matrix: csr_array, count: int) -> csr_array:
    """The `count` largest positive entries of each row. Of equal ones, the leftmost."""
    kept, indptr = matrix.data > 0, matrix.indptr
    for row in np.flatnonzero(row_counts(matrix) > count).tolist():
        span = slice(indptr[row], indptr[row + 1])
        values = matrix.data[span]
        floor = np.partition(values, -count)[-count]
        top, tied = values > floor, np.flatnonzero(values == floor)
        top[tied[np.argsort(matrix.indices[span][tied])[: count - np.count_nonzero(top)]]] = True
        kept[span] &= top
    return select_entries(matrix, kept).sorted_indices()


def select_entries(matrix: csr_array, kept: np.ndarray) -> csr_array:
    """The matrix with only the entries that `kept` marks, in the same order."""
    at, indptr = np.flatnonzero(kept), matrix.indptr
    entries = matrix.data[at], matrix.indices[at], np.searchsorted(at, indptr).astype(indptr.dtype)
    return csr_array(entries, matrix.shape)


def with_data(matrix: csr_array, data: np.ndarray) -> csr_array:
    """The same entries with other values. A shallow copy skips the constructor's slow checks."""
    result = object.__new__(type(matrix))
    vars(result).update(vars(matrix), data=data)
    return result


def narrow_indices(matrix: csr_array) -> csr_array:
    """The matrix with 32-bit positions, which the compiled loops read without a copy."""
    if matrix.indices.dtype == matrix.indptr.dtype == np.int32 or matrix.nnz >= 2**31:
        return matrix
    result = with_data(matrix, matrix.data)
    result.indices, result.indptr = matrix.indices.astype(np.int32), matrix.indptr.astype(np.int32)
    return result


def scale_rows(matrix: csr_array, factors: np.ndarray) -> csr_array:
    factors = factors.astype(np.float32, copy=False)
    each = factors if len(factors) == 1 else factors.repeat(row_counts(matrix))
    return with_data(matrix, matrix.data * each)


def scale_columns(matrix: csr_array, factors: np.ndarray) -> csr_array:
    data = matrix.data * factors.astype(np.float32)[matrix.indices]
    return with_data(matrix, data)


def grown(matrix: csr_array, shape: tuple[int, int]) -> csr_array:
    """The matrix with empty rows and columns added."""
    indptr = np.pad(matrix.indptr, (0, shape[0] - matrix.shape[0]), mode="edge")
    return csr_array((matrix.data, matrix.indices, indptr), shape)


def pair_keys(source: np.ndarray, target: np.ndarray) -> np.ndarray:
    """One int64 for each pair, which sorts as (source, target) does."""
    keys = source.astype(np.int64)
    keys <<= 32
    keys |= target
    return keys


def has_entries(matrix: csr_array, row: np.ndarray, column: np.ndarray) -> np.ndarray:
    """Marks the pairs at which a matrix with sorted indices has an entry."""
    keys, wanted = pair_keys(entry_rows(matrix), matrix.indices), pair_keys(row, column)
    return keys.searchsorted(wanted, "right") > keys.searchsorted(wanted)


def key_pairs(keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The inverse of `pair_keys`."""
    return (keys >> 32).astype(np.int32), (keys & 0xFFFFFFFF).astype(np.int32)


def stable_order(values: np.ndarray) -> np.ndarray:
    """A stable argsort of 32-bit whole numbers. Sorting keys is several times as fast."""
    keys = pair_keys(values, np.arange(len(values), dtype=np.int32))
    keys.sort()
    return keys.astype(np.int32)


def order_within(row: np.ndarray, keys: Sequence[np.ndarray]) -> np.ndarray:
    """`np.lexsort([*keys, row])` for an ascending `row`, a few rows at a time."""
    if len(row) < _FEW:
        return np.lexsort([*keys, row])
    order = np.empty(len(row), np.intp)
    for start, stop in pairwise([*np.unique(row.searchsorted(row[::_CACHED])), len(row)]):
        own = np.arange(stop - start)
        for key in (*keys, row):
            part = key[start:stop]
            ranks = part if part.dtype == np.int32 else np.unique(part, return_inverse=True)[1]
            own = own[stable_order(ranks[own])]
        order[start:stop] = start + own
    return order


def firsts(ordered: np.ndarray) -> np.ndarray:
    """Mark the first of each run of equal values."""
    first = np.ones(len(ordered), bool)
    first[1:] = ordered[1:] != ordered[:-1]
    return first


def aligned(array: np.ndarray) -> np.ndarray:
    """A copy in 32-bit floats that starts on a cache line. Single rows are read a third faster."""
    room = np.empty(array.size + 16, np.float32)
    copy = room[-room.ctypes.data % 64 // 4 :][: array.size].reshape(array.shape)
    copy[...] = array
    return copy


def half_precision(array: np.ndarray) -> np.ndarray:
    """Round to 16 bits, in place. The file then holds the array in half the space."""
    if array.size and max(array.max(), -array.min()) < LARGEST_HALF:
        step = max(1, _CACHED * len(array) // array.size)
        for some in (array[start : start + step] for start in range(0, len(array), step)):
            # NumPy's cast is ten times as slow as adding a number that pushes the extra bits out.
            exponents = some.astype(np.float32, copy=False).view(np.int32) & 0x7F800000
            large = (np.maximum(exponents, 113 << 23) + (13 << 23 | 1 << 22)).view(np.float32)
            some[...] = np.add(some, large, dtype=np.float32) - large
    return array
