"""Sums of sparse products, by NumPy in a small job and by compiled loops in a large one.

Both ways add the same 32-bit terms in the same order, so they agree to the last bit. Numba is not
imported until it pays, which spares a short command the time that it takes to start.
"""

from functools import cache
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from winnowrec.core.sparse import entry_rows, row_entries, sizes_of

_START_SECONDS = 0.5  # to import Numba and read the loops from its cache
_TERM_SECONDS = 1.5e-8  # for NumPy to add one term of a product
_CELL_SECONDS = 1e-9  # for it to make one cell of a dense matrix
_TERMS = 1 << 18  # that NumPy holds at a time
NO_SCALE = np.empty(0, np.float32)

_plain_seconds = 0.0


def use_loops(seconds: float = 0) -> bool:
    """Whether a compiled loop should do a job that takes about so many seconds without one.

    It should once this process's jobs add up to what starting the loops costs.
    """
    global _plain_seconds
    _plain_seconds += seconds
    return _plain_seconds >= _START_SECONDS and _may_compile()


def start_loops() -> None:
    """Use the loops from now on. A server calls this, so that no request waits for them."""
    if use_loops(_START_SECONDS):
        import winnowrec.core.loops  # noqa: F401


@cache
def _may_compile() -> bool:
    """False where memory may not be made executable, as under systemd's MemoryDenyWriteExecute."""
    from llvmlite import binding

    try:
        binding.check_jit_execution()
    except OSError:
        return False
    return True


def positions(array: np.ndarray) -> np.ndarray:
    """Positions as the loops take them: unsigned, which saves a test for each one."""
    return np.ascontiguousarray(array, np.int32).view(np.uint32)


def _floats(array: np.ndarray) -> np.ndarray:
    return np.ascontiguousarray(array, np.float32)


def arrays_of(matrix: csr_array) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """A sparse matrix as the loops take it."""
    return positions(matrix.indptr), positions(matrix.indices), _floats(matrix.data)


class Product(NamedTuple):
    """`left @ right * scale` in 32-bit floats, where `scale` has a number for each column."""

    left: csr_array
    right: csr_array
    scale: np.ndarray | None = None

    def arrays(self, shape: tuple[int, ...]) -> tuple[np.ndarray, ...]:
        """The operands for a loop that fills this shape, which it does without any check."""
        left, right, scale = self
        if (shape[0], left.shape[1], shape[1]) != (left.shape[0], *right.shape):
            raise ValueError(f"{left.shape} by {right.shape} does not give {shape}.")
        factors = NO_SCALE if scale is None else _floats(scale).reshape(shape[1])
        return *arrays_of(left), *arrays_of(right), factors

    def add_to(self, out: np.ndarray) -> None:
        """Add the product to a dense matrix. A row's result does not depend on the other rows."""
        if out.dtype != np.float32 or not out.flags.carray:
            raise ValueError("The sum needs a writable array of 32-bit floats, in row order.")
        arrays = self.arrays(out.shape)
        if use_loops() or use_loops(_TERM_SECONDS * self._terms().sum()):
            from winnowrec.core import loops

            loops.add_product(out, arrays)
            return
        _, sources, weights, _, columns, values, scale = arrays
        terms, firsts = self._terms(), entry_rows(self.left) * out.shape[1]
        cuts = np.flatnonzero(np.diff(terms.cumsum() // _TERMS)) + 1
        for some in (slice(*ends) for ends in pairwise([0, *cuts, len(terms)])):
            at = row_entries(self.right.indptr, sources[some].astype(np.int64))[0]
            column, added = columns[at], weights[some].repeat(terms[some]) * values[at]
            added = added * scale[column] if len(scale) else added
            np.add.at(out.reshape(-1), firsts[some].repeat(terms[some]) + column, added)

    def add_at(self, out: np.ndarray, row: np.ndarray, column: np.ndarray) -> None:
        """Add to `out` what `add_to` adds at these places. `row` is ascending."""
        shape = height, width = self.left.shape[0], self.right.shape[1]
        if len(out) != len(row) or len(out) != len(column) or (positions(column) >= width).any():
            raise ValueError(f"The sum needs a place within {shape} for each of its entries.")
        if use_loops(_CELL_SECONDS * height * width):
            from winnowrec.core import loops

            pairs = positions(row.searchsorted(np.arange(height + 1)))
            ordered = bool(self.right.has_canonical_format)
            loops.add_product_at(out, pairs, positions(column), width, ordered, self.arrays(shape))
            return
        sums = np.zeros(shape, np.float32)
        sums[row, column] = out
        self.add_to(sums)
        out[:] = sums[row, column]

    def _terms(self) -> np.ndarray:
        """How many terms each entry of `left` gives."""
        return sizes_of(self.right, self.left.indices)


def add_product(
    out: np.ndarray, left: csr_array, right: csr_array, scale: np.ndarray | None = None
) -> None:
    """`out += left @ right * scale`. SciPy would first build a sparse matrix, far more slowly."""
    Product(left, right, scale).add_to(out)
