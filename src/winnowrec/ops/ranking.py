"""Scores and margins on a batch of any size. The margins take memory that does not grow with it."""

from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import embedding

_BLOCK = 1 << 18  # floats gathered at a time: small enough to stay in the cache


def pair_scores(table: Tensor, users: Tensor, *items: Tensor) -> Tensor:
    """`table[user] . table[item]`, with a row for each tensor of `items`."""
    rows = table.index_select(0, torch.cat([users, *items]))
    left, right = rows.view(1 + len(items), len(users), table.shape[1]).split([1, len(items)])
    return (left * right).sum(dim=2)


def margins(table: Tensor, users: Tensor, positives: Tensor, negatives: Tensor) -> Tensor:
    """`table[u] . (table[i] - table[j])` for each triple of rows."""
    return _Margins.apply(table, users, positives, negatives)


def shared_margins(
    table: Tensor, users: Tensor, positives: Tensor, negatives: Tensor, group: int
) -> Tensor:
    """The margins of each row's positive over all the negatives of its run of `group` rows.

    Returns rows by `group`. A short last run is filled up from the first rows. Each vector is
    gathered once, so this costs little more than `margins`.
    """
    filled = torch.arange(len(users) + -len(users) % group, device=users.device) % len(users)
    runs = torch.stack([users, positives, negatives])[:, filled].view(3, -1, group)
    return _SharedMargins.apply(table, runs).flatten(0, 1)[: len(users)]


def squared_norms(table: Tensor, *rows: Tensor) -> Tensor:
    """The sum of the squared lengths of these rows, a repeated row counting each time."""
    chosen = torch.cat(rows)
    if len(chosen) < len(table):
        return table.index_select(0, chosen).square().sum()
    counts = table.new_zeros(len(table)).index_add_(0, chosen, table.new_ones(len(chosen)))
    return _CountedSquares.apply(table, counts)


class _CountedSquares(torch.autograd.Function):
    """`sum(counts * squared row lengths)`. Its backward pass allocates one table, not four."""

    @staticmethod
    def forward(ctx: Any, table: Tensor, counts: Tensor) -> Tensor:
        ctx.save_for_backward(table, counts)
        return counts @ torch.linalg.vector_norm(table, dim=1).square()

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, None]:
        table, counts = ctx.saved_tensors
        return table * (2 * grad * counts)[:, None], None


def _blocks(table: Tensor, count: int, rows_each: int = 1) -> Iterator[slice]:
    step = max(1, _BLOCK * (256 if table.is_cuda else 1) // max(1, rows_each * table.shape[1]))
    return (slice(start, start + step) for start in range(0, count, step))


class _Margins(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, table: Tensor, users: Tensor, liked: Tensor, other: Tensor) -> Tensor:
        ctx.save_for_backward(table, users, liked, other)
        result = table.new_empty(len(users))
        for block in _blocks(table, len(users)):
            gap = table.index_select(0, liked[block]).sub_(table.index_select(0, other[block]))
            torch.sum(gap.mul_(table.index_select(0, users[block])), dim=1, out=result[block])
        return result

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, None, None, None]:
        table, users, liked, other = ctx.saved_tensors
        total = torch.zeros_like(table)
        for block in _blocks(table, len(users)):
            weight = grad[block, None]
            gap = table.index_select(0, liked[block]).sub_(table.index_select(0, other[block]))
            total.index_add_(0, users[block], gap.mul_(weight))
            pull = table.index_select(0, users[block]).mul_(weight)
            total.index_add_(0, liked[block], pull)
            total.index_add_(0, other[block], pull.neg_())
        return total, None, None, None


class _SharedMargins(torch.autograd.Function):
    """`runs` holds the users, positives and negatives, each as runs by `group` rows."""

    @staticmethod
    def forward(ctx: Any, table: Tensor, runs: Tensor) -> Tensor:
        ctx.save_for_backward(table, runs)
        _, count, group = runs.shape
        result = table.new_empty(count, group, group)
        for block in _blocks(table, count, group):
            users, liked, other = (embedding(rows[block], table) for rows in runs)
            own = liked.mul_(users).sum(dim=2, keepdim=True)
            torch.sub(own, users @ other.mT, out=result[block])
        return result

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, None]:
        table, runs = ctx.saved_tensors
        total = torch.zeros_like(table)
        for block in _blocks(table, runs.shape[1], runs.shape[2]):
            users, liked, other = (embedding(rows[block], table) for rows in runs)
            pull, push = grad[block].sum(dim=2, keepdim=True), -grad[block]
            gradients = liked.mul_(pull).baddbmm_(push, other), users * pull, push.mT @ users
            for rows, gradient in zip(runs, gradients, strict=True):
                total.index_add_(0, rows[block].flatten(), gradient.flatten(0, 1))
        return total, None
