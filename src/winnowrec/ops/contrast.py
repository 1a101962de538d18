"""Contrastive losses, their value and gradient computed together in blocks of rows."""

import math
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import pad

_BLOCK = 1 << 18  # similarities held at a time: small enough to stay in the cache
_MIN_ROWS = 128
_LARGEST_EXPONENT = 40.0  # within 2 ** +-40, sums of powers neither overflow nor vanish


def unit(rows: Tensor) -> Tensor:
    """Each row scaled to length one. A zero row stays zero, and passes no gradient."""
    length = torch.linalg.vector_norm(rows, dim=-1, keepdim=True)
    return rows * ((length > 1e-12) / length.clamp(min=1e-12))


def log_partition(queries: Tensor, keys: Tensor, temperature: float) -> Tensor:
    """The mean over queries of `log sum_keys exp(query . key / temperature)`, for unit rows."""
    return _LogPartition.apply(queries, keys, temperature)


def info_nce(first: Tensor, second: Tensor, temperature: float, group: int = 2048) -> Tensor:
    """InfoNCE on cosines: each row of `first` should pick its own row of `second`.

    Rows compete within equal groups of at most `group`, which keeps the cost linear.
    """
    first, second = unit(first), unit(second)
    agreement = (first * second).sum() / (len(first) * temperature)
    return _grouped_partition(first, second, temperature, group) - agreement


def anchored_info_nce(
    anchor: Tensor, first: Tensor, second: Tensor, temperature: float, group: int = 2048
) -> Tensor:
    """DCDSR's AC-InfoNCE (Eq. 12). Its numerator is not in its denominator: it can be negative."""
    anchor, first, second = unit(anchor), unit(first), unit(second)
    agreement = (anchor * (first + second)).sum() / (2 * len(anchor) * temperature)
    return _grouped_partition(first, second, temperature, group) - agreement


def group_sizes(rows: int, group: int) -> list[int]:
    """The fewest groups of at most `group` rows, as equal as a short last one allows."""
    size = math.ceil(rows / math.ceil(rows / group))
    return [min(size, rows - start) for start in range(0, rows, size)]


def _grouped_partition(first: Tensor, second: Tensor, temperature: float, group: int) -> Tensor:
    if len(first) <= group:
        return log_partition(first, second, temperature)
    sizes = group_sizes(len(first), group)
    pairs = zip(first.split(sizes), second.split(sizes), strict=True)
    sums = [log_partition(queries, keys, temperature) * len(queries) for queries, keys in pairs]
    return torch.stack(sums).sum() / len(first)


class _LogPartition(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, queries: Tensor, keys: Tensor, temperature: float) -> Tensor:
        sharpness = 1 / (temperature * math.log(2))  # powers of two are faster than those of e
        # Each CPU thread gets a lane of queries: sharing one small product between them is slower.
        lanes = 1 if keys.is_cuda else min(torch.get_num_threads(), 1 + len(queries) // _MIN_ROWS)
        spare = -len(queries) % lanes
        rows, shared = pad(queries, (0, 0, 0, spare)), keys.expand(lanes, *keys.shape)
        step = max(_MIN_ROWS, _BLOCK * (256 if keys.is_cuda else 1) // max(1, len(keys)))
        total = queries.new_full((), -spare * math.log2(max(1, len(keys))))
        to_queries, to_keys = [], keys.new_zeros(shared.shape)
        for block in rows.unflatten(0, (lanes, -1)).split(step, dim=1):
            powers = torch.bmm(block * sharpness, shared.mT)
            if sharpness > _LARGEST_EXPONENT:
                highest = powers.amax(dim=2, keepdim=True)
                powers.sub_(highest).clamp_(min=-2 * _LARGEST_EXPONENT)
                total += highest.sum()
            sums = powers.exp2_().sum(dim=2, keepdim=True)
            total += sums.log2().sum()
            to_queries.append(torch.bmm(powers, shared).div_(sums))
            to_keys.baddbmm_(powers.mT, block / sums)
        joined = torch.cat(to_queries, dim=1).flatten(0, 1)
        ctx.save_for_backward(joined[: len(queries)], to_keys.sum(dim=0))
        ctx.scale = 1 / (len(queries) * temperature)
        return total * (math.log(2) / len(queries))

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, Tensor, None]:
        to_queries, to_keys = ctx.saved_tensors
        return to_queries * (grad * ctx.scale), to_keys * (grad * ctx.scale), None
