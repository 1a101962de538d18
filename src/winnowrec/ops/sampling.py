"""Random draws on the device of their generator."""

import math
from collections.abc import Iterator

import torch
from torch import Tensor

from winnowrec.ops.sparse import SparseMatrix


def permutation(count: int, generator: torch.Generator) -> Tensor:
    return torch.randperm(count, generator=generator, device=generator.device)


def uniform(*shape: int, generator: torch.Generator) -> Tensor:
    """Floats from 0 up to, but without, 1."""
    return torch.rand(shape, generator=generator, device=generator.device)


def integers(end: int, count: int, generator: torch.Generator) -> Tensor:
    return torch.randint(end, (count,), generator=generator, device=generator.device)


class AbsentColumns:
    """Draws, uniformly and with no retries, columns that a row of a matrix does not have.

    The columns of each row must be sorted. A row that has them all gets the last one.
    """

    def __init__(self, matrix: SparseMatrix) -> None:
        self._starts, self._width = matrix.indptr.long(), matrix.shape[1]
        self.room = self._width - self._starts.diff()
        rows = matrix.rows.long()
        place = torch.arange(len(rows), device=rows.device) - self._starts[rows]
        # Before its n-th entry a row lacks `column - n` columns.
        self._gaps = rows * (self._width + 1) + matrix.columns - place

    def draw(self, rows: Tensor, generator: torch.Generator) -> Tensor:
        """One column for each of `rows`. Sorted rows are served fastest."""
        rows = rows.long()
        nth = integers(2**62, len(rows), generator) % self.room[rows].clamp(min=1)
        passed = torch.searchsorted(self._gaps, rows * (self._width + 1) + nth, right=True)
        return nth.add_(passed).sub_(self._starts[rows]).clamp_(max=self._width - 1)


def batches(rows: Tensor, size: int, random: torch.Generator) -> Iterator[Tensor]:
    """Batches of about this size, without end. Each row comes once before any comes again."""
    while True:
        shuffled = rows[torch.randperm(len(rows), generator=random)]
        yield from shuffled.tensor_split(math.ceil(len(rows) / size))
