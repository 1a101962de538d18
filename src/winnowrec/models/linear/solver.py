"""`B = G (G + shrink)^-1` with `G = X^T X`, as a low-rank part and each row's strongest remainder.

The leading eigenvectors of G give the low-rank part. The remainder is exact where the smaller
side of X can be inverted. Elsewhere it uses that `g / (g + shrink)` is nearly a straight line
over the small eigenvalues g that are left.
"""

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
    Rows,
    dense_product,
    dense_rows,
    gram_rows,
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
    needed: np.ndarray | None = None,
) -> tuple[sp.csr_array, Tensor]:
    """The strongest entries of `(B - low-rank part) * item_scale`, and the items' diagonal of B.

    The entries are a matrix of sources by items, in which only the `needed` rows must be filled.
    """
    values, vectors = spectrum
    gains, of_items = values / (values + shrink), vectors[: design.items]
    line, tables = slope(values, shrink), (vectors.numpy(), of_items.numpy())
    if exact:
        rows, known = _exact_rows(design, shrink), gains
    else:
        rows = gram_rows(design, 2 * neighbours, seed, needed)
        known, item_scale = values, item_scale * line
    rows = rows.changed(
        lambda block: block.minus(tables[0][block.sources.numpy()] * known.numpy(), tables[1])
    )
    links, diagonal = strongest(rows, design, neighbours, item_scale)
    if not exact:
        diagonal, gains = design.gram_diagonal() * line, gains - line * values
    squares = np.einsum("ij,ij,j->i", tables[1], tables[1], gains.numpy())
    return links, diagonal + torch.from_numpy(squares)


def _exact_rows(design: Design, shrink: float) -> Rows:
    """The rows of B."""
    by_users, items = design.matrix.shape[0] < design.sources, design.items
    sides, to_items = (design.matrix, design.transpose), design.to_items
    inverse = _inverse(dense_product(*(sides if by_users else sides[::-1])), shrink).numpy()

    def values(sources: np.ndarray, rows: sp.csr_array) -> Tensor:
        if by_users:  # B = X^T (X X^T + shrink)^-1 X
            solved = shared(rows).multiply(torch.from_numpy(inverse))
            return to_items.multiply(solved.T).T.contiguous()
        found, own = inverse[sources, :items] * np.float32(-shrink), sources[sources < items]
        found[np.arange(len(own)), own] += 1  # B = I - shrink (G + shrink)^-1
        return torch.from_numpy(found)

    return dense_rows(design, values)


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
