"""A sparse matrix whose product with a dense one runs as a single `embedding_bag`."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import scipy.sparse as sp
import torch
from torch import Tensor
from torch.nn.functional import embedding_bag, pad

_GATHER_BLOCK = 1 << 20  # floats gathered at a time: small enough to stay in the cache


@dataclass(frozen=True, eq=False)
class SparseMatrix:
    """Compressed sparse rows. `matrix @ dense` is differentiable in both operands."""

    indptr: Tensor
    columns: Tensor
    values: Tensor
    shape: tuple[int, int]

    @classmethod
    def from_scipy(
        cls, matrix: sp.sparray | np.ndarray, device: torch.device | str = "cpu"
    ) -> Self:
        """Copy a SciPy matrix, keeping the order of its entries."""
        csr = sp.csr_array(matrix)
        return cls(
            torch.tensor(csr.indptr, dtype=torch.int32, device=device),
            torch.tensor(csr.indices, dtype=torch.int32, device=device),
            torch.tensor(csr.data, dtype=torch.float32, device=device),
            csr.shape,
        )

    def to_scipy(self) -> sp.csr_array:
        parts = (self.values.detach(), self.columns, self.indptr)
        return sp.csr_array(tuple(np.array(p.cpu().numpy()) for p in parts), shape=self.shape)

    @cached_property
    def rows(self) -> Tensor:
        """The row of each entry."""
        return torch.repeat_interleave(self.indptr.diff(), output_size=len(self.columns))

    @cached_property
    def _flipped(self) -> tuple[Tensor, Tensor, Tensor]:
        """The transpose's row pointers and columns, and where each of its entries comes from."""
        columns, order = self.columns.sort(stable=True)
        bounds = torch.arange(self.shape[1] + 1, dtype=torch.int32, device=columns.device)
        return torch.searchsorted(columns, bounds, out_int32=True), self.rows[order], order.int()

    @property
    def T(self) -> "SparseMatrix":
        indptr, columns, order = self._flipped
        return SparseMatrix(indptr, columns, self.values.index_select(0, order), self.shape[::-1])

    @cached_property
    def _constant_transpose(self) -> "SparseMatrix":
        with torch.no_grad():
            return self.T

    def with_values(self, values: Tensor) -> "SparseMatrix":
        """The same pattern with other values, which may carry a gradient."""
        matrix = replace(self, values=values)
        matrix.__dict__["rows"] = self.rows
        if values.requires_grad or "_flipped" in self.__dict__:
            matrix.__dict__["_flipped"] = self._flipped
        return matrix

    def select(self, keep: Tensor) -> "SparseMatrix":
        """Only the entries where `keep` is true."""
        kept_before = pad(keep.cumsum(0, dtype=torch.int32), (1, 0))
        indptr = kept_before.index_select(0, self.indptr)
        return SparseMatrix(indptr, self.columns[keep], self.values[keep], self.shape)

    def weighted(self, weights: Tensor) -> "SparseMatrix":
        """These values in place of its own, without the entries that they make zero."""
        return self.with_values(weights).select(weights != 0)

    def find(self, rows: Tensor, columns: Tensor) -> Tensor:
        """The place of each (row, column) among the entries, or their count if it is absent.

        The columns of each row must be sorted.
        """
        keys = self.rows.long().mul_(self.shape[1]).add_(self.columns)
        wanted = rows.long() * self.shape[1] + columns
        places = torch.searchsorted(keys, wanted, out_int32=True)
        return places.masked_fill_(pad(keys, (0, 1), value=-1)[places] != wanted, len(keys))

    def zeroed(self, places: Tensor) -> "SparseMatrix":
        """The same pattern, with zeros at these places as `find` gives them."""
        values = pad(self.values, (0, 1)).index_fill_(0, places.long(), 0)
        return replace(self, values=values[:-1])

    def row_sums(self) -> Tensor:
        return self.values.new_zeros(self.shape[0]).index_add(0, self.rows, self.values)

    def column_sums(self) -> Tensor:
        return self.values.new_zeros(self.shape[1]).index_add(0, self.columns, self.values)

    def normalised(self, row_power: float = 0.5, column_power: float = 0.5) -> "SparseMatrix":
        """Divide each entry by powers of its row's and column's sums. Empty ones stay zero."""
        left = inverse_power(self.row_sums(), row_power).index_select(0, self.rows)
        right = inverse_power(self.column_sums(), column_power).index_select(0, self.columns)
        return self.with_values(self.values * left * right)

    def __matmul__(self, dense: Tensor) -> Tensor:
        return _Product.apply(self.values, dense, self)

    def multiply(self, dense: Tensor) -> Tensor:
        """The product without a gradient, in the precision of `dense`."""
        if not len(self.columns) or not dense.shape[1]:
            return dense.new_zeros(self.shape[0], dense.shape[1])
        return embedding_bag(
            self.columns,
            dense.detach().contiguous(),
            self.indptr,
            mode="sum",
            per_sample_weights=self.values.detach().to(dense.dtype),
            include_last_offset=True,
        )

    def dots(self, left: Tensor, right: Tensor) -> Tensor:
        """`left[row] . right[column]` for each entry, without a gradient."""
        return pair_dots(left, right, self.rows, self.columns)


class _Product(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, values: Tensor, dense: Tensor, matrix: SparseMatrix) -> Tensor:
        ctx.matrix = matrix
        ctx.save_for_backward(dense if values.requires_grad else None)
        return matrix.multiply(dense)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, Tensor | None, None]:
        matrix, (dense,) = ctx.matrix, ctx.saved_tensors
        return (
            matrix.dots(grad, dense) if ctx.needs_input_grad[0] else None,
            matrix._constant_transpose.multiply(grad) if ctx.needs_input_grad[1] else None,
            None,
        )


def side_by_side(left: SparseMatrix, right: SparseMatrix) -> SparseMatrix:
    """`[left, right]`, for two matrices of one height."""
    (height, width), order = left.shape, torch.cat([left.rows, right.rows]).argsort(stable=True)
    return SparseMatrix(
        left.indptr + right.indptr,
        torch.cat([left.columns, right.columns + width])[order],
        torch.cat([left.values, right.values])[order],
        (height, width + right.shape[1]),
    )


def inverse_power(degrees: Tensor, power: float) -> Tensor:
    """`degrees ** -power`, and zero where the degree is zero."""
    present = degrees > 0
    return torch.where(present, degrees, 1).pow(-power) * present


@torch.no_grad()
def pair_dots(left: Tensor, right: Tensor, rows: Tensor, columns: Tensor) -> Tensor:
    """`left[rows[n]] . right[columns[n]]` for every n, in memory that does not grow with n."""
    dots = left.new_empty(len(rows))
    step = max(1, _GATHER_BLOCK * (64 if left.is_cuda else 1) // max(1, left.shape[1]))
    for start in range(0, len(rows), step):
        block = slice(start, start + step)
        products = left.index_select(0, rows[block]).mul_(right.index_select(0, columns[block]))
        torch.sum(products, dim=1, out=dots[block])
    return dots
