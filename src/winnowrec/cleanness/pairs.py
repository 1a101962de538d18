"""The pairs to be judged: a graph's edges, and decoys drawn as noise would be."""

from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp

from winnowrec.core.sparse import entry_rows, pair_keys, row_counts

KINDS = ("uniform", "popular")
"""Decoys are drawn uniformly, or in proportion to degree, so that degree alone cannot tell them."""

FOLDS = 4
_MIN_DECOYS, _MAX_DECOYS = 10_000, 150_000  # of each kind


@dataclass(frozen=True)
class Pairs:
    """The edges first, then the decoys. `kind` is 0 for an edge and 1 + its place in `KINDS`."""

    rows: np.ndarray
    columns: np.ndarray
    kind: np.ndarray
    fold: np.ndarray
    row_omits: np.ndarray
    """The neighbour that the row is judged without, or -1. For an edge, its own column."""
    column_omits: np.ndarray

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def present(self) -> np.ndarray:
        """Marks the edges that are in the graph that the features describe."""
        return (self.kind == 0) & (self.row_omits >= 0)

    def flipped(self) -> "Pairs":
        return Pairs(
            self.columns, self.rows, self.kind, self.fold, self.column_omits, self.row_omits
        )

    def others(self, graph: sp.csr_array) -> np.ndarray:
        """How many neighbours each pair's row is judged by."""
        return row_counts(graph)[self.rows] - (self.row_omits >= 0)


def binary(matrix: sp.csr_array) -> sp.csr_array:
    """A copy that holds a one for each stored pair, in sorted order."""
    parts = (np.ones(matrix.nnz, np.float32), matrix.indices.copy(), matrix.indptr.copy())
    result = sp.csr_array(parts, shape=matrix.shape)
    result.sum_duplicates()
    result.data[:] = 1
    return result


def select_entries(matrix: sp.csr_array, keep: np.ndarray) -> sp.csr_array:
    """The matrix with only the stored entries where `keep` is true."""
    indptr = np.concatenate([[0], np.cumsum(keep)])[matrix.indptr]
    return sp.csr_array((matrix.data[keep], matrix.indices[keep], indptr), shape=matrix.shape)


def with_decoys(
    graph: sp.csr_array,
    rng: np.random.Generator,
    *,
    mutual: bool = False,
    shown: np.ndarray | None = None,
) -> Pairs:
    """The edges of a `binary` graph, and decoys of each kind that are not among them.

    A `mutual` graph gives each of its ties once, the two ends in random order. In any other, a
    decoy takes the place of one of its row's edges: were it simply added, lists of a fixed length
    (everyone's top 50) would give every decoy away. An edge that is not `shown` will be absent from
    the graph that the features describe, so nothing has to be omitted for it.
    """
    rows, columns = entry_rows(graph).astype(np.int32), graph.indices.astype(np.int32)
    taken, linked = pair_keys(rows, columns), np.flatnonzero(np.bincount(columns)).astype(np.int32)
    edges = np.flatnonzero(rows < columns) if mutual else np.arange(graph.nnz)
    groups = [(rows[edges], columns[edges], edges)]
    count = int(np.clip(len(edges) // 2, _MIN_DECOYS, _MAX_DECOYS))
    for pool in (linked, columns):
        model = rng.integers(graph.nnz, size=count)
        start, end = rng.choice(pool, count) if mutual else rows[model], rng.choice(pool, count)
        drawn = pair_keys(start, end)
        free = taken[np.searchsorted(taken, drawn).clip(max=len(taken) - 1)] != drawn
        if mutual:
            free &= start != end
        groups.append((start[free], end[free], model[free]))
    start, end, model = (np.concatenate(side) for side in zip(*groups, strict=True))
    kind = np.repeat(np.arange(len(groups), dtype=np.int8), [len(group[0]) for group in groups])
    fold = rng.integers(FOLDS, size=graph.nnz, dtype=np.int8)[model]
    if not mutual:
        omits = (columns if shown is None else np.where(shown, columns, -1))[model]
        return Pairs(start, end, kind, fold, omits, np.where((kind == 0) & (omits >= 0), start, -1))
    swap = rng.random(len(kind)) < 0.5
    start, end = np.where(swap, end, start), np.where(swap, start, end)
    return Pairs(start, end, kind, fold, *np.where(kind == 0, [end, start], -1))
