"""The leading singular vectors of a sparse matrix, in time linear in its entries."""

import torch
from scipy.sparse import sparray
from torch import Tensor

from winnowrec.ops.sparse import SparseMatrix


@torch.no_grad()
def truncated_svd(
    matrix: SparseMatrix | sparray, rank: int, *, seed: int = 0, iterations: int = 4
) -> tuple[Tensor, Tensor, Tensor]:
    """Return `u, s, v` with `matrix ~ u diag(s) v^T`, by randomised subspace iteration.

    `matrix` is a SciPy or a `SparseMatrix` one. Fewer than `rank` columns come back when the
    matrix has no more.
    """
    forward = matrix if isinstance(matrix, SparseMatrix) else SparseMatrix.from_scipy(matrix)
    backward = forward.T
    wide = forward.shape[0] <= forward.shape[1]
    if not wide:
        forward, backward = backward, forward
    width = min(rank + max(8, rank // 8), forward.shape[0])
    basis = torch.randn(forward.shape[0], width, generator=torch.Generator().manual_seed(seed))
    basis = basis.to(forward.values.device)
    for _ in range(iterations + 1):
        basis = _orthonormal(forward.multiply(backward.multiply(basis)))
    projected = backward.multiply(basis)
    squares, rotation = _principal_axes(projected)
    values, rotation = squares[:rank].sqrt(), rotation[:, :rank]
    near, far = basis @ rotation, projected @ (rotation / values)
    return (near, values, far) if wide else (far, values, near)


def _principal_axes(tall: Tensor) -> tuple[Tensor, Tensor]:
    """The eigenvalues of `tall^T tall` that survive rounding, largest first, and their vectors."""
    values, vectors = torch.linalg.eigh((tall.T @ tall).double())
    keep = values > 1e-6 * values[-1:].sum()
    return values[keep].flip(0).float(), vectors[:, keep].flip(1).float()


def _orthonormal(tall: Tensor) -> Tensor:
    """An orthonormal basis of the columns. Cholesky is several times faster than QR."""
    gram = (tall.T @ tall).double()
    factor, failed = torch.linalg.cholesky_ex(gram, upper=True)
    if failed or (factor.diagonal().square() < 1e-4 * gram.diagonal()).any():
        return torch.linalg.qr(tall).Q
    return tall @ torch.linalg.inv(factor).float()
