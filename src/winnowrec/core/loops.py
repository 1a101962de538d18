"""The compiled loops of `core.kernels`, which checks their arguments."""

import numpy as np
from numba import types

from winnowrec.core.jit import POSITIONS, PRODUCT, jit

Arrays = tuple[np.ndarray, ...]

_STAGED = 2048  # terms
_LONG = 16  # times a row's pairs: from this length on, searching a row beats reading it


@jit()
def new_stage() -> Arrays:
    """Room for `add_rows` to work in."""
    return np.empty(_STAGED, np.uint32), np.empty(_STAGED, np.float32)


@jit()
def add_rows(sums: np.ndarray, product: Arrays, first: int, last: int, stage: Arrays) -> None:
    """Add the rows of the right matrix that some entries of the left one weigh.

    Their terms are first copied side by side, which lets the processor fetch many rows at once.
    """
    _, sources, weights, indptr, columns, values, scale = product
    places, terms = stage
    at = stop = np.uint64(0)
    weight = np.float32(0)
    while first < last or at < stop:
        size = np.uint64(0)
        while size < _STAGED and (first < last or at < stop):
            if at == stop:
                source, weight, first = sources[first], weights[first], first + 1
                at, stop = np.uint64(indptr[source]), np.uint64(indptr[source + 1])
            count = min(stop - at, np.uint64(_STAGED) - size)
            for step in range(count):
                places[size + step] = columns[at + step]
            for step in range(count):
                terms[size + step] = weight * values[at + step]
            at, size = at + count, size + count
        if len(scale):
            for step in range(size):
                sums[places[step]] += terms[step] * scale[places[step]]
        else:
            for step in range(size):
                sums[places[step]] += terms[step]


@jit(types.void(types.float32[:, ::1], PRODUCT))
def add_product(out: np.ndarray, product: Arrays) -> None:
    starts, stage = product[0], new_stage()
    for row in range(len(out)):
        add_rows(out[row], product, np.int64(starts[row]), np.int64(starts[row + 1]), stage)


@jit(types.void(types.float32[::1], POSITIONS, POSITIONS, types.int64, types.boolean, PRODUCT))
def add_product_at(
    out: np.ndarray,
    pairs: np.ndarray,
    wanted: np.ndarray,
    width: int,
    ordered: bool,
    product: Arrays,
) -> None:
    """Row r wants the columns `wanted[pairs[r] : pairs[r + 1]]`. Only their sums are kept."""
    starts, sources, weights, indptr, columns, values, scale = product
    sums, stage = np.empty(width, np.float32), new_stage()
    for row in range(len(pairs) - 1):
        first, last, size = np.int64(starts[row]), np.int64(starts[row + 1]), np.int64(0)
        for entry in range(first, last):
            size += np.int64(indptr[sources[entry] + 1] - indptr[sources[entry]])
        if not ordered or size <= _LONG * (last - first) * np.int64(pairs[row + 1] - pairs[row]):
            for pair in range(pairs[row], pairs[row + 1]):
                sums[wanted[pair]] = out[pair]
            add_rows(sums, product, first, last, stage)
            for pair in range(pairs[row], pairs[row + 1]):
                out[pair] = sums[wanted[pair]]
            continue
        for entry in range(first, last):
            start, stop = np.int64(indptr[sources[entry]]), np.int64(indptr[sources[entry] + 1])
            for pair in range(pairs[row], pairs[row + 1]):
                column, at, size = wanted[pair], start, stop - start
                while size > 1:
                    half = size // 2
                    at, size = at + half * (columns[at + half] <= column), size - half
                if size and columns[at] == column:
                    term = weights[entry] * values[at]
                    out[pair] += term * scale[column] if len(scale) else term


@jit()
def add_products_at(
    out: np.ndarray, wanted: np.ndarray, left: Arrays, right: Arrays, width: int
) -> None:
    """Several products at each row's `wanted` columns. `left` has a column of values for each.

    Of a row's places with the same column, the last gets the sums.
    """
    (starts, sources, weights), (indptr, columns, values) = left, right
    place = np.full(width, -1, np.int32)
    hits = np.empty(width + 1, np.uint32)
    for row in range(len(out)):
        for at in range(wanted.shape[1]):
            place[wanted[row, at]] = at
        for entry in range(starts[row], starts[row + 1]):
            count = 0
            for at in range(indptr[sources[entry]], indptr[sources[entry] + 1]):
                hits[np.uint64(count)] = at  # with no branch to guess
                count += (place[columns[at]] >= 0) & (count < width)
            for hit in range(count):
                to, value = np.uint64(place[columns[hits[hit]]]), values[hits[hit]]
                for product in range(weights.shape[1]):
                    out[row, to, product] += value * weights[entry, product]
        for column in wanted[row]:
            place[column] = -1
