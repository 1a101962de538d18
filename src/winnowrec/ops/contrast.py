"""Contrastive losses, their value and gradient computed together in blocks of rows."""

import math
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import pad

_BLOCK = 1 << 18  # similarities held at a time: small enough to stay in the cache
_MIN_ROWS = 128
_LARGEST_EXPONENT = 40.0  # within 2 ** +-40, sums of powers neither overflow nor vanish
_NARROW_FROM = 512  # keys
_CPU_HAS_BFLOAT16 = torch.cpu._is_avx512_bf16_supported()  # elsewhere they are slower than 32 bits


def unit(rows: Tensor) -> Tensor:
    """Each row scaled to length one. A zero row stays zero, and passes no gradient."""
    length = torch.linalg.vector_norm(rows, dim=-1, keepdim=True)
    return rows * ((length > 1e-12) / length.clamp(min=1e-12))


def log_partition(queries: Tensor, keys: Tensor, temperature: float, precision: int = 32) -> Tensor:
    """The mean over queries of `log sum_keys exp(query . key / temperature)`, for unit rows.

    With a `precision` of 16, large products are in 16-bit floats on CPUs that have them.
    """
    sharp = temperature * math.log(2) * _LARGEST_EXPONENT < 1
    narrow = precision == 16 and len(keys) >= _NARROW_FROM and not sharp and not keys.is_cuda
    return _LogPartition.apply(queries, keys, temperature, sharp, narrow and _CPU_HAS_BFLOAT16)


def info_nce(
    first: Tensor, second: Tensor, temperature: float, group: int = 2048, precision: int = 32
) -> Tensor:
    """InfoNCE on cosines: each row of `first` should pick its own row of `second`.

    Rows compete within equal groups of at most `group`, which keeps the cost linear.
    """
    first, second = unit(first), unit(second)
    agreement = (first * second).sum() / (len(first) * temperature)
    return _grouped_partition(first, second, temperature, group, precision) - agreement


def anchored_info_nce(
    anchor: Tensor,
    first: Tensor,
    second: Tensor,
    temperature: float,
    group: int = 2048,
    precision: int = 32,
) -> Tensor:
    """DCDSR's AC-InfoNCE (Eq. 12). Its numerator is not in its denominator: it can be negative."""
    anchor, first, second = unit(anchor), unit(first), unit(second)
    agreement = (anchor * (first + second)).sum() / (2 * len(anchor) * temperature)
    return _grouped_partition(first, second, temperature, group, precision) - agreement


def group_sizes(rows: int, group: int) -> list[int]:
    """The fewest groups of at most `group` rows, as equal as a short last one allows."""
    size = math.ceil(rows / math.ceil(rows / group))
    return [min(size, rows - start) for start in range(0, rows, size)]


def _grouped_partition(
    first: Tensor, second: Tensor, temperature: float, group: int, precision: int
) -> Tensor:
    if len(first) <= group:
        return log_partition(first, second, temperature, precision)
    sizes = group_sizes(len(first), group)
    pairs = zip(first.split(sizes), second.split(sizes), strict=True)
    sums = [log_partition(*pair, temperature, precision) * len(pair[0]) for pair in pairs]
    return torch.stack(sums).sum() / len(first)


class _LogPartition(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, queries: Tensor, keys: Tensor, temperature: float, sharp: bool, narrow: bool
    ) -> Tensor:
        sharpness = 1 / (temperature * math.log(2))  # powers of two are faster than those of e
        # Each CPU thread gets a lane of queries: sharing one small product between them is slower.
        lanes = 1 if keys.is_cuda else min(torch.get_num_threads(), 1 + len(queries) // _MIN_ROWS)
        # A 16-bit product is compiled anew for each shape, so zero rows make the shapes few.
        dtype, multiple = (torch.bfloat16, 64) if narrow else (keys.dtype, 1)
        spare, count = -len(queries) % (lanes * multiple), len(keys)
        rows = pad(queries, (0, 0, 0, spare))
        shared = pad(keys, (0, 0, 0, -count % multiple)).to(dtype).expand(lanes, -1, -1)
        step = max(_MIN_ROWS, _BLOCK * (256 if keys.is_cuda else 1) // max(1, shared.shape[1]))
        total = queries.new_full((), -spare * math.log2(max(1, count)))
        to_queries, to_keys = [], keys.new_zeros(shared.shape)
        for block in rows.unflatten(0, (lanes, -1)).split(step - step % multiple, dim=1):
            powers = torch.bmm((block * sharpness).to(dtype), shared.mT)
            if sharp:
                highest = powers.amax(dim=2, keepdim=True)
                powers.sub_(highest).clamp_(min=-2 * _LARGEST_EXPONENT)
                total += highest.sum()
            sums = powers.exp2_()[..., :count].sum(dim=2, keepdim=True).to(keys.dtype)
            total += sums.log2().sum()
            to_queries.append(torch.bmm(powers, shared) / sums)
            to_keys += torch.bmm(powers.mT, (block / sums).to(dtype))
        joined = torch.cat(to_queries, dim=1).flatten(0, 1)
        ctx.save_for_backward(joined[: len(queries)], to_keys.sum(dim=0)[:count])
        ctx.scale = 1 / (len(queries) * temperature)
        return total * (math.log(2) / len(queries))

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        to_queries, to_keys = ctx.saved_tensors
        return to_queries * (grad * ctx.scale), to_keys * (grad * ctx.scale), None, None, None
