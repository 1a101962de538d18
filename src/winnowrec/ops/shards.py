"""Embedding tables cut by columns between the processes that `torchrun` starts.

Propagation treats each column on its own, so it needs no traffic. Only sums over columns and a
batch's contrasted rows cross the network. With one process nothing is cut or sent.
"""

import atexit
import os
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from importlib import import_module
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor
from torch.nn.functional import pad

from winnowrec.core.errors import LostProcessError, NotSupportedError
from winnowrec.ops.contrast import group_sizes


def process_count() -> int:
    return int(os.environ.get("WORLD_SIZE", "1")) if "RANK" in os.environ else 1


def is_leader() -> bool:
    """Whether this is the one process that reports and writes files."""
    return process_count() == 1 or os.environ["RANK"] == "0"


@contextmanager
def _traffic() -> Iterator[None]:
    """Report a failed exchange with the backend's own words, which say whether a peer is gone."""
    try:
        yield
    except torch.OutOfMemoryError:
        raise
    except RuntimeError as error:
        raise LostProcessError(
            f"The processes of this job could not exchange data: {_cause(error)}. If one of them "
            "has stopped, start the job again to go on from its last checkpoint."
        ) from error


def _cause(error: Exception) -> str:
    return " ".join(str(error).partition("\nException raised from")[0].split()).rstrip(".")


def _connect(device: torch.device) -> None:
    if device.type == "cuda" and not dist.is_nccl_available():
        raise NotSupportedError(
            "Training on several GPUs needs NCCL, which this build of PyTorch lacks. Install a "
            "build that has it, train on one GPU without torchrun, or use --device cpu."
        )
    # The optimiser imports this module. If that happens after the group is made, the module
    # keeps a reference to the group, which can then never be destroyed.
    import_module("torch.distributed.nn")
    try:
        dist.init_process_group("nccl" if device.type == "cuda" else "gloo")
    except (RuntimeError, ValueError) as error:
        raise LostProcessError(
            f"The processes of this job could not connect to each other: {_cause(error)}."
        ) from error
    atexit.register(_leave)


def _leave() -> None:
    """Stop the backend's threads. If they still run at exit, they abort the process."""
    if dist.is_initialized():
        dist.destroy_process_group()


@dataclass(frozen=True)
class Shard:
    """This process's share of `width` columns."""

    width: int
    rank: int = 0
    count: int = 1

    @classmethod
    def join(cls, width: int, device: torch.device) -> "Shard":
        """Meet the job's other processes, if it has any."""
        if process_count() == 1:
            return cls(width)
        if not dist.is_initialized():
            _connect(device)
        return cls(width, dist.get_rank(), dist.get_world_size())

    def _share(self, total: int, rank: int) -> slice:
        return slice(total * rank // self.count, total * (rank + 1) // self.count)

    @property
    def widths(self) -> list[int]:
        """How many columns each process has."""
        spans = (self._share(self.width, rank) for rank in range(self.count))
        return [span.stop - span.start for span in spans]

    def cut(self, table: Tensor) -> Tensor:
        """This process's columns of a whole table."""
        mine = table if self.count == 1 else table[:, self._share(self.width, self.rank)]
        return mine.contiguous()

    def total(self, partial: Tensor) -> Tensor:
        """The sum over all processes. The gradient assumes that all compute the same loss."""
        return partial if self.count == 1 else _Total.apply(partial)

    def whole(self, rows: Tensor) -> Tensor:
        """All columns of these rows, without a gradient."""
        if self.count == 1:
            return rows.detach()
        padded = pad(rows.detach(), (0, max(self.widths) - rows.shape[1])).contiguous()
        pieces = [torch.empty_like(padded) for _ in range(self.count)]
        with _traffic():
            dist.all_gather(pieces, padded)
        return torch.cat([p[:, :n] for p, n in zip(pieces, self.widths, strict=True)], dim=1)

    def by_groups(self, loss: Callable[..., Tensor], group: int, *tables: Tensor) -> Tensor:
        """`loss` of all columns of the tables: a mean over rows, which meet only in their group.

        Each process gets some of the groups whole, and computes those alone.
        """
        if self.count == 1:
            return loss(*tables)
        sizes = group_sizes(len(tables[0]), group)
        shares = [sizes[self._share(len(sizes), rank)] for rank in range(self.count)]
        mine = [_Dealt.apply(table, self, list(map(sum, shares))) for table in tables]
        # A process with no group must still take part in the backward pass.
        total = torch.cat([table[:0] for table in mine]).sum()
        for rows in zip(*(table.split(shares[self.rank]) for table in mine), strict=True):
            total = total + loss(*rows) * len(rows[0])
        return self.total(total) / len(tables[0])

    def agree(self, value: Tensor) -> Tensor:
        """Broadcast the leader's value. Use it where machines might round differently."""
        if self.count > 1:
            value = value.contiguous()
            with _traffic():
                dist.broadcast(value, 0)
        return value

    def differences(self, facts: dict[str, str], device: torch.device) -> list[str]:
        """The names of the facts on which any two processes disagree."""
        mine = torch.tensor([zlib.crc32(fact.encode()) for fact in facts.values()], device=device)
        dissent = self.total((self.agree(mine.clone()) != mine).int())
        return [name for name, count in zip(facts, dissent.tolist(), strict=True) if count]

    def unit(self, rows: Tensor) -> Tensor:
        """This process's columns of the rows scaled to length one, without a gradient."""
        rows = rows.detach()
        squares = self.total(torch.linalg.vector_norm(rows, dim=1, dtype=torch.float32).square())
        return rows * squares.clamp(min=1e-24).rsqrt().to(rows.dtype)[:, None]


class _Total(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, partial: Tensor) -> Tensor:
        total = partial.clone(memory_format=torch.contiguous_format)
        with _traffic():
            dist.all_reduce(total)
        return total

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> Tensor:
        return grad


class _Dealt(torch.autograd.Function):
    """From some columns of all rows to all columns of some rows: `heights` for each process."""

    @staticmethod
    def forward(ctx: Any, rows: Tensor, shard: Shard, heights: list[int]) -> Tensor:
        height, widths = heights[shard.rank], shard.widths
        sent, received = [rows.shape[1] * n for n in heights], [height * n for n in widths]
        ctx.shape, ctx.widths, ctx.sizes = rows.shape, widths, (received, sent)
        pieces = _exchange(rows.flatten(), sent, received).split(received)
        return torch.cat([p.view(height, n) for p, n in zip(pieces, widths, strict=True)], dim=1)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, None, None]:
        flat = torch.cat([columns.flatten() for columns in grad.split(ctx.widths, dim=1)])
        return _exchange(flat, *ctx.sizes).view(ctx.shape), None, None


def _exchange(flat: Tensor, sent: list[int], received: list[int]) -> Tensor:
    """Send a run of `flat` to each process, and join the runs that they send."""
    result = flat.new_empty(sum(received))
    with _traffic():
        dist.all_to_all_single(result, flat.contiguous(), received, sent)
    return result
