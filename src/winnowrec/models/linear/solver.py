"""`B = G (G + shrink)^-1` with `G = X^T X`, as a low-rank part and each row's strongest remainder.

The leading eigenvectors of G give the low-rank part. The remainder is exact where the smaller
side of X can be inverted. Elsewhere it uses that `g / (g + shrink)` is nearly a straight line
over the small eigenvalues g that are left.
"""

from collections.abc import Iterator

import numpy as np
import scipy.sparse as sp
import torch
from scipy.linalg import lapack
from torch import Tensor

from winnowrec.core.errors import SettingsError
from winnowrec.models.linear.design import Design, shared
from winnowrec.models.linear.filters import slope
from winnowrec.models.linear.links import (
    BLOCK,
    Block,
    dense_product,
    gram_rows,
    source_blocks,
    strongest,
)


def remainder(
    design: Design,
    spectrum: tuple[Tensor, Tensor],
    shrink: float,
    item_scale: Tensor,
    neighbours: int,
    exact: bool,
    seed: int,
) -> tuple[sp.csr_array, Tensor]:
    """The strongest entries of `(B - low-rank part) * item_scale`, and the items' diagonal of B.

    The entries are a matrix of sources by items.
    """
    values, vectors = spectrum
    gains, of_items = values / (values + shrink), vectors[: design.items]
    if exact:
        diagonal = torch.zeros(design.items)
        rows, known = _exact_rows(design, shrink, diagonal), gains
    else:
        line = slope(values, shrink)
        diagonal = design.gram_diagonal() * line + of_items.square() @ (gains - line * values)
        rows, known, item_scale = gram_rows(design, 2 * neighbours, seed), values, item_scale * line
    blocks = (block.minus(vectors[block.sources] * known, of_items) for block in rows)
    return strongest(blocks, design, neighbours, item_scale), diagonal


def _exact_rows(design: Design, shrink: float, diagonal: Tensor) -> Iterator[Block]:
    """The rows of B. Its diagonal is written to `diagonal` on the way."""
    by_users = design.matrix.shape[0] < design.sources
    sides = design.matrix, design.transpose
    inverse = _inverse(dense_product(*(sides if by_users else sides[::-1])), shrink)
    for sources, rows in source_blocks(design):
        items = sources[sources < design.items]
        own = torch.arange(len(items)), items
        if by_users:  # B = X^T (X X^T + shrink)^-1 X
            values = design.to_items.multiply(shared(rows).multiply(inverse).T).T.contiguous()
        else:  # B = I - shrink (G + shrink)^-1
            values = inverse[sources, : design.items] * -shrink
            values[own] += 1
        diagonal[items] = values[own]
        yield Block(sources, values)


def _inverse(square: Tensor, shrink: float) -> Tensor:
    """`(square + shrink)^-1`, computed in the memory of `square`."""
    square.diagonal().add_(shrink)
    factor, failed = lapack.spotrf(square.numpy().T, lower=False, clean=False, overwrite_a=True)
    if failed:
        raise SettingsError(f"shrink={shrink:g} is too small to solve with. Raise or unset it.")
    lower = lapack.spotri(factor, lower=False, overwrite_c=True)[0].T
    for start in range(0, len(square), BLOCK):
        some, after = slice(start, start + BLOCK), slice(start + BLOCK, None)
        lower[some, some] = np.tril(lower[some, some]) + np.tril(lower[some, some], -1).T
        lower[some, after] = lower[after, some].T
    return torch.from_numpy(lower)
