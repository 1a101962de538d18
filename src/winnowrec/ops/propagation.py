"""LightGCN's propagation over a symmetric graph."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import pad

from winnowrec.ops.sparse import SparseMatrix, side_by_side

NARROW_FROM = 100_000
"""From this many entries, training passes 16-bit floats along the edges, which is faster."""


def adjacency(interactions: SparseMatrix, social: SparseMatrix | None = None) -> SparseMatrix:
    """`[[social, interactions], [interactions^T, 0]]`, over users and then items."""
    users, items = interactions.shape
    if social is None:
        top = replace(interactions, columns=interactions.columns + users)
    else:
        top = side_by_side(social, interactions)
    bottom = interactions.T
    return SparseMatrix(
        torch.cat([top.indptr[:-1], bottom.indptr + len(top.columns)]),
        torch.cat([top.columns, bottom.columns]),
        torch.cat([top.values, bottom.values]),
        (users + items, users + items),
    )


def add_self_loops(matrix: SparseMatrix) -> SparseMatrix:
    """`matrix + I`, for a square matrix whose diagonal is empty."""
    nodes = torch.arange(matrix.shape[0], dtype=torch.int32, device=matrix.values.device)
    order = torch.cat([matrix.rows, nodes]).argsort(stable=True)
    return SparseMatrix(
        matrix.indptr + pad(nodes + 1, (1, 0)),
        torch.cat([matrix.columns, nodes])[order],
        torch.cat([matrix.values, matrix.values.new_ones(len(nodes))])[order],
        matrix.shape,
    )


@dataclass(frozen=True, eq=False)
class Propagation:
    """The mean of `G^l E` for l from `first` to `layers`, with G symmetric and constant.

    The map is its own transpose, so the backward pass is the forward pass and nothing is stored.
    """

    graph: SparseMatrix
    layers: int
    first: int = 0
    """0 counts the table itself in the mean; 1 leaves it out."""
    precision: int = 16
    """Bits of the floats in training. Small graphs and GPUs always have 32."""

    @property
    def terms(self) -> int:
        return self.layers + 1 - self.first

    @cached_property
    def _fast_graph(self) -> SparseMatrix:
        small = len(self.graph.columns) < NARROW_FROM
        if self.precision == 32 or small or self.graph.values.is_cuda:
            return self.graph
        return replace(self.graph, values=self.graph.values.bfloat16())

    def step(self, table: Tensor) -> Tensor:
        """One layer as training computes it: without a gradient, perhaps in 16-bit floats."""
        graph = self._fast_graph
        return graph.multiply(table if graph is self.graph else table.bfloat16())

    def __call__(self, table: Tensor) -> Tensor:
        return _Mean.apply(table, self)[0]

    def with_first_layer(self, table: Tensor) -> tuple[Tensor, Tensor]:
        """The mean, and layer 1 as `step` gives it."""
        return _Mean.apply(table, self)

    def _mean(self, table: Tensor) -> tuple[Tensor, Tensor]:
        total = layer = first = self.step(table)
        for depth in range(2, self.layers + 1):
            layer = self.step(layer)
            total = layer.add_(total) if depth == self.layers else layer + total
        total = total.to(table.dtype, copy=total is first)
        return (total if self.first else total.add_(table)).div_(self.terms), first

    @torch.no_grad()
    def exact(self, table: Tensor) -> tuple[Tensor, Tensor]:
        """The mean in full precision, and the `inputs` for which it is `G inputs` (+ layer 0)."""
        inputs, layer = table.clone(), table
        for _ in range(self.layers - 1):
            layer = self.graph.multiply(layer)
            inputs += layer
        mean = self.graph.multiply(inputs.div_(self.terms))
        return mean if self.first else mean.add_(table, alpha=1 / self.terms), inputs


class _Mean(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, table: Tensor, propagation: Propagation) -> tuple[Tensor, Tensor]:
        mean, first = propagation._mean(table)
        ctx.propagation = propagation
        ctx.mark_non_differentiable(first)
        ctx.set_materialize_grads(False)
        return mean, first

    @staticmethod
    def backward(ctx: Any, grad: Tensor, _: None) -> tuple[Tensor, None]:
        return ctx.propagation._mean(grad)[0], None
