"""Parts of a product of sparse matrices that is too full to hold, a block of rows at a time."""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np
import scipy.sparse as sp
from scipy.sparse import csr_array

from winnowrec.core.sparse import largest_in_rows

BLOCK = 1 << 21
"""Entries of a product held at a time, give or take a row."""


def masked_product(left: sp.sparray, right: sp.sparray, mask: sp.sparray) -> csr_array:
    """`(left @ right) * mask`."""
    mask = csr_array(mask)
    if not mask.nnz:
        return mask
    return _stacked([block * mask[rows] for rows, block in _blocks(left, right)])


def strongest_overlaps(matrix: csr_array, without: csr_array, above: int, most: int) -> csr_array:
    """The entries of `matrix @ matrix.T` that exceed `above` and are not in `without`.

    Each row keeps its `most` largest; of equal ones, those in the first columns.
    """
    kept = []
    for rows, block in _blocks(matrix, matrix.T):
        block.data[block.data <= above] = 0
        block.eliminate_zeros()
        block = csr_array(block - block * without[rows]).sorted_indices()
        kept.append(largest_in_rows(block, most))
    return _stacked(kept)


def rank_in_row(rows: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Each value's place in its row, smallest first. `rows` is sorted."""
    ranks = np.empty(len(rows), np.int64)
    ranks[np.lexsort((values, rows))] = np.arange(len(rows)) - np.searchsorted(rows, rows)
    return ranks


def _blocks(left: sp.sparray, right: sp.sparray) -> Iterator[tuple[slice, csr_array]]:
    left, right = csr_array(left), csr_array(right)
    sizes = np.minimum(left.astype(bool) @ np.diff(right.indptr).astype(np.int64), right.shape[1])
    starts = np.flatnonzero(np.diff(np.cumsum(sizes) // BLOCK, prepend=-1))
    for start, stop in pairwise([*starts, left.shape[0]]):
        yield slice(start, stop), left[start:stop] @ right


def _stacked(blocks: list[csr_array]) -> csr_array:
    return csr_array(sp.vstack(blocks, format="csr"))
