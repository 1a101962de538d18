"""Choosing a ridge model's shrink and popularity power on validation, without solving for each."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp
import torch
from torch import Tensor

from winnowrec.core.significance import beats
from winnowrec.core.sparse import entry_rows, scale_columns
from winnowrec.models.linear.design import DAMPING, Design, dense_columns
from winnowrec.models.linear.solver import slope
from winnowrec.ops.sparse import SparseMatrix
from winnowrec.training import Fold
from winnowrec.training.shortlist import Shortlist

_RANK, _PLACES, _BLOCK = 128, 150, 128
_STEPS = 4e9  # multiplications allowed in the sparse products; large data gets fewer users
_MIN_USERS = 640
_SHRINKS = (1, 0.125, 0.25, 0.5, 2, 4)  # multiples of the default shrink, which comes first


class Candidate(NamedTuple):
    shrink: float
    popularity_power: float
    ndcg: np.ndarray


def default_shrink(values: Tensor, rows: int) -> float:
    """The n-th eigenvalue, where n grows with the rows: more data supports more directions."""
    return float(values[min(len(values) - 1, int(rows**0.5 / 25))])


def popularity_scale(matrix: sp.csr_array, power: float) -> Tensor:
    """What each item's score is multiplied by."""
    return torch.from_numpy(matrix.sum(axis=0) + DAMPING).float() ** power


def best_candidate(
    design: Design,
    fold: Fold,
    shrink: float | None,
    powers: Sequence[float],
    zero_diagonal: bool,
    seed: int,
) -> Candidate:
    """The best shrink and power for this design. The defaults stay unless clearly beaten."""
    values, vectors = design.spectrum(_RANK, seed, iterations=2)
    default = default_shrink(values, fold.matrix.nnz)
    shrinks = torch.tensor([shrink] if shrink else [default * factor for factor in _SHRINKS])
    lines = slope(values, shrinks)
    curves = values[:, None] / (values[:, None] + shrinks) - values[:, None] * lines
    boosts = torch.ones(design.items, len(shrinks))
    if zero_diagonal:
        diagonals = design.gram_diagonal()[:, None] * lines
        boosts = 1 / (1 - diagonals - vectors[: design.items].square() @ curves).clamp(min=0.05)
    first = popularity_scale(fold.weighted, powers[0]) * boosts[:, 0]
    shortlist, scores = _shortlisted(design, fold, vectors, curves, lines, first)
    scores *= boosts[shortlist.items]
    candidates = []
    for power in powers:
        item_scale = popularity_scale(fold.weighted, power)[shortlist.items]
        for column, value in enumerate(shrinks.tolist()):
            candidates.append(
                Candidate(value, power, shortlist.ndcg(scores[..., column] * item_scale))
            )
    best = max(candidates, key=lambda candidate: candidate.ndcg.mean())
    return best if beats(best.ndcg, candidates[0].ndcg, 1) else candidates[0]


def _shortlisted(
    design: Design, fold: Fold, vectors: Tensor, curves: Tensor, lines: Tensor, item_scale: Tensor
) -> tuple[Shortlist, Tensor]:
    """The best items under the first shrink, and their scores under each: users, places, shrinks.

    A score is `line * x G + x V diag(curve) V^T`, so only its last factor is computed for each.
    """
    validation, of_items = fold.validation, vectors[: design.items]
    count = max(_MIN_USERS, int(_STEPS / fold.matrix.nnz))
    query = validation.query.select(slice(count))
    inputs = query.history
    if design.sources > design.items:
        inputs = sp.csr_array(sp.hstack([query.history, query.friends], format="csr"))
    inputs = scale_columns(inputs, design.scale)
    projected = SparseMatrix.from_scipy(inputs).multiply(vectors)
    items, opens, scores = [], [], []
    for start in range(0, len(query), _BLOCK):
        some = slice(start, start + _BLOCK)
        walks = design.to_items.multiply(design.forward.multiply(dense_columns(inputs[some]))).T
        first = torch.addmm(walks, projected[some] * curves[:, 0], of_items.T, beta=lines[0].item())
        history = query.history[some]
        first.mul_(item_scale)[entry_rows(history), history.indices] = -torch.inf
        first[:, validation.absent] = -torch.inf
        top = first.topk(min(_PLACES, design.items), sorted=False)
        spectral = of_items[top.indices] @ (projected[some, :, None] * curves)
        scores.append(spectral + walks.gather(1, top.indices)[..., None] * lines)
        items.append(top.indices)
        opens.append(top.values.isfinite())
    shortlist = Shortlist.of(torch.cat(items), torch.cat(opens), validation.wanted[:count])
    return shortlist, torch.cat(scores)
