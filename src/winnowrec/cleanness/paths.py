"""Short paths between the two ends of a pair, never through the pair itself.

Every neighbour list that is walked is capped, so the cost is linear in the number of pairs.
"""

from collections.abc import Iterator

import numpy as np
import scipy.sparse as sp

from winnowrec.cleanness.pairs import Pairs, select_entries
from winnowrec.core.sparse import entry_rows, row_counts

_BLOCK_NODES, _BLOCK_PAIRS = 16, 4096  # a block's scratch rows and paths stay in the cache


def capped(graph: sp.csr_array, cap: int, rng: np.random.Generator) -> sp.csr_array:
    """Keep a random `cap` entries, on average, of each row that has more."""
    sizes = row_counts(graph)
    keep = rng.random(graph.nnz, np.float32) * sizes.repeat(sizes) < cap
    return select_entries(graph, keep)


def two_hops(
    walked: sp.csr_array, marked: sp.csr_array, rows: np.ndarray, columns: np.ndarray
) -> np.ndarray:
    """For each pair: how many columns `walked[row]` and `marked[column]` share, then the sum
    of `marked`'s values over them."""
    result = np.zeros((2, len(rows)), np.float32)
    scratch = np.zeros(_BLOCK_NODES * marked.shape[1], np.float32)
    for first, block in _blocks(columns):
        lists = marked[first : first + _BLOCK_NODES]
        touched = entry_rows(lists) * np.int64(marked.shape[1]) + lists.indices
        scratch[touched] = lists.data
        for part in _parts(block):
            steps, places = _steps(walked, rows[part], columns[part] - first)
            found = scratch.take(places)
            result[0, part] = _by_row(np.add, np.sign(found), steps)
            result[1, part] = _by_row(np.add, found, steps)
        scratch[touched] = 0
    return result


def three_hops(graph: sp.csr_array, pairs: Pairs, cap: int, rng: np.random.Generator) -> np.ndarray:
    """How like the pair's column is to the other columns of its row: mean, root mean square and
    greatest likeness. Two columns are alike when rows other than the pair's own hold both.
    """
    row_weight = np.maximum(row_counts(graph), 1).astype(np.float32) ** -0.5
    column_weight = np.maximum(graph.sum(axis=0), 1).astype(np.float32) ** -0.5
    walked, holders = capped(graph, cap, rng), graph.T.tocsr()
    walked.data = column_weight[walked.indices]
    width = graph.shape[1]
    result = np.zeros((3, len(pairs)), np.float32)
    scratch = np.zeros(_BLOCK_NODES * width, np.float32)
    swapped = (pairs.column_omits >= 0) & ~pairs.present
    for first, block in _blocks(pairs.columns):
        lists = holders[first : first + _BLOCK_NODES]
        slots, touched = entry_rows(lists), []
        for part in _parts(np.arange(lists.nnz)):
            rows = lists.indices[part]
            steps, places = _steps(walked, rows, slots[part])
            np.add.at(scratch, places, np.repeat(row_weight[rows], row_counts(steps)))
            touched.append(places)
        for part in (*_parts(block[~swapped[block]]), *_parts(block[swapped[block]])):
            rows, omitted = pairs.rows[part], pairs.column_omits[part]
            steps, places = _steps(walked, rows, pairs.columns[part] - first)
            likeness, counts = scratch.take(places), row_counts(steps)
            likeness -= np.repeat(row_weight[rows] * (omitted == rows), counts)
            likeness *= steps.indices != np.repeat(pairs.row_omits[part], counts)
            if swapped[part[0]]:
                through_omitted = walked[omitted]
                through_omitted.data = np.repeat(row_weight[omitted], row_counts(through_omitted))
                steps.data = likeness
                steps = steps - through_omitted
                likeness, steps.data = steps.data, column_weight[steps.indices]
            np.maximum(likeness, 0, out=likeness)
            likeness *= steps.data
            result[0, part] = _by_row(np.add, likeness, steps)
            result[1, part] = _by_row(np.add, likeness * likeness, steps)
            result[2, part] = _by_row(np.maximum, likeness, steps)
        for places in touched:
            scratch[places] = 0
    result[:2] /= pairs.others(graph).clip(1, cap)
    np.sqrt(result[1], out=result[1])
    return result


def _blocks(nodes: np.ndarray) -> Iterator[tuple[int, np.ndarray]]:
    """For each run of `_BLOCK_NODES` nodes that occurs: its first node, and where it occurs."""
    order = np.argsort(nodes, kind="stable")
    for block in np.split(order, np.flatnonzero(np.diff(nodes[order] // _BLOCK_NODES)) + 1):
        if len(block):
            yield int(nodes[block[0]]) // _BLOCK_NODES * _BLOCK_NODES, block


def _parts(block: np.ndarray) -> Iterator[np.ndarray]:
    for start in range(0, len(block), _BLOCK_PAIRS):
        yield block[start : start + _BLOCK_PAIRS]


def _steps(
    walked: sp.csr_array, rows: np.ndarray, slots: np.ndarray
) -> tuple[sp.csr_array, np.ndarray]:
    """The lists of `rows`, and where their entries fall in the scratch rows `slots`."""
    steps = walked[rows]
    places = np.repeat(slots * np.int64(walked.shape[1]), row_counts(steps))
    places += steps.indices
    return steps, places


def _by_row(reduction: np.ufunc, values: np.ndarray, steps: sp.csr_array) -> np.ndarray:
    result = np.zeros(steps.shape[0], np.float32)
    filled = row_counts(steps) > 0
    result[filled] = reduction.reduceat(values, steps.indptr[:-1][filled])
    return result
