"""`B = G (G + shrink)^-1` with `G = X^T X`, as a low-rank part and each row's strongest remainder.

The leading eigenvectors of G give the low-rank part. The remainder is exact where the smaller
side of X can be inverted. Elsewhere it uses that `g / (g + shrink)` is nearly a straight line
over the small eigenvalues g that are left.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp
import torch
from scipy.linalg import lapack
from torch import Tensor

from winnowrec.core.errors import SettingsError
from winnowrec.models.linear.design import Design, dense_columns
from winnowrec.models.linear.links import BLOCK, Block, gram_rows, source_blocks, strongest
from winnowrec.ops.sparse import SparseMatrix

_TYPICAL = 0.6  # a remaining eigenvalue, as a share of the last one found


class Solution(NamedTuple):
    """`B[:, items] * item_scale ~ inputs @ outputs.T + links`, with a row for each source."""

    inputs: Tensor
    outputs: Tensor
    links: sp.csr_array
    diagonal: Tensor
    """The items' part of B's own diagonal."""


def slope(values: Tensor, shrink: Tensor | float) -> Tensor:
    """The slope of the line that approximates `g / (g + shrink)` for the smaller eigenvalues."""
    return 1 / (shrink + _TYPICAL * values[-1])


def solve(
    design: Design,
    spectrum: tuple[Tensor, Tensor],
    shrink: float,
    item_scale: Tensor,
    neighbours: int,
    exact: bool,
    seed: int,
) -> Solution:
    values, vectors = spectrum
    gains, of_items = values / (values + shrink), vectors[: design.items]
    if exact:
        diagonal = torch.zeros(design.sources)
        rows, known, scale = _exact_rows(design, shrink, diagonal), vectors * gains, item_scale
    else:
        line = slope(values, shrink)
        diagonal = design.gram_diagonal() * line + of_items.square() @ (gains - line * values)
        rows, known = gram_rows(design, 2 * neighbours, seed), vectors * values
        scale = item_scale * line
    links = strongest((block.minus(known, of_items) for block in rows), design, neighbours, scale)
    return Solution(
        vectors * gains, of_items * item_scale[:, None], links, diagonal[: design.items]
    )


def _exact_rows(design: Design, shrink: float, diagonal: Tensor) -> Iterator[Block]:
    """The rows of B. Its diagonal is written to `diagonal` on the way."""
    by_users = design.matrix.shape[0] < design.sources
    inverse = _inverse(design.matrix if by_users else design.transpose, shrink)
    for sources, rows in source_blocks(design):
        items = sources[sources < design.items]
        own = torch.arange(len(items)), items
        if by_users:  # B = X^T (X X^T + shrink)^-1 X
            values = design.to_items.multiply(SparseMatrix.from_scipy(rows).multiply(inverse).T).T
        else:  # B = I - shrink (G + shrink)^-1
            values = inverse[sources, : design.items] * -shrink
            values[own] += 1
        diagonal[items] = values[own]
        yield Block(sources, values)


def _inverse(rows: sp.csr_array, shrink: float) -> Tensor:
    """`(rows rows^T + shrink)^-1`, computed in the memory of the result."""
    size, matrix = rows.shape[0], SparseMatrix.from_scipy(rows)
    square = torch.empty(size, size)
    for start in range(0, size, BLOCK):
        some = slice(start, start + BLOCK)
        square[:, some] = matrix.multiply(dense_columns(rows[some]))
    square.diagonal().add_(shrink)
    factor, failed = lapack.spotrf(square.numpy().T, lower=False, clean=False, overwrite_a=True)
    if failed:
        raise SettingsError(f"shrink={shrink:g} is too small to solve with. Raise or unset it.")
    lower = lapack.spotri(factor, lower=False, overwrite_c=True)[0].T
    for start in range(0, size, BLOCK):
        some, after = slice(start, start + BLOCK), slice(start + BLOCK, None)
        lower[some, some] = np.tril(lower[some, some]) + np.tril(lower[some, some], -1).T
        lower[some, after] = lower[after, some].T
    return torch.from_numpy(lower)
