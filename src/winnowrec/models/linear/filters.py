"""How a linear model weighs its directions, its links and each item's popularity."""

from typing import NamedTuple

import numpy as np
import scipy.sparse as sp
import torch
from torch import Tensor

from winnowrec.models.linear.design import DAMPING

_TYPICAL = 0.6  # a remaining eigenvalue, as a share of the last one found
_BROAD = 32


class Filter(NamedTuple):
    """The settings that need no new eigenvectors when they change. `Ridge` describes each."""

    shrink: float
    popularity_power: float = 0.0
    broad_power: float = 0.0
    link_power: float = 0.0
    link_weight: float = 1.0


def broad_count(rank: int) -> int:
    """How many of the leading directions count as broad tastes."""
    return min(_BROAD, rank // 4)


def default_shrink(values: Tensor, rows: int) -> float:
    """The n-th eigenvalue, where n grows with the rows: more data supports more directions."""
    return float(values[min(len(values) - 1, int(rows**0.5 / 25))])


def slope(values: Tensor, shrink: Tensor | float) -> Tensor:
    """The slope of the line that approximates `g / (g + shrink)` for the smaller eigenvalues."""
    return 1 / (shrink + _TYPICAL * values[-1])


def log_popularity(matrix: sp.csr_array) -> tuple[Tensor, Tensor]:
    """The log of each item's damped degree, and the same less that of a typical interaction."""
    degrees = matrix.sum(axis=0)
    logs = np.log(degrees + DAMPING).astype(np.float32)
    typical = np.float32(degrees @ logs / max(degrees.sum(), 1e-9))
    return torch.from_numpy(logs), torch.from_numpy(logs - typical)
