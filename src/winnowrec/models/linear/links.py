"""Rows of a sources-by-items matrix, a block at a time, and the strongest entries of each."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp
import torch
from torch import Tensor
from torch.nn.functional import embedding

from winnowrec.cleanness.paths import capped
from winnowrec.core.kernels import add_product
from winnowrec.core.sparse import entry_rows, half_precision, row_sizes, scale_rows
from winnowrec.core.threads import map_blocks
from winnowrec.models.linear.design import Design

DENSE_CELLS = 1 << 31
_FEW_CELLS, _CELLS_AN_ENTRY = 1 << 24, 2500
BLOCK = 128
"""Sources in a dense block."""
_LONGEST_WALK = 256  # a user with more items is sampled down to this in the sparse product
_BLOCK_STEPS = 1 << 22  # multiplications in one block of that product
_BLOCKS_AT_ONCE = 16
_GATHERED = 1 << 19  # floats of items' vectors at a time, which stay in the cache


class Block(NamedTuple):
    """Some rows. Without `columns`, `values` has a column for every item."""

    sources: Tensor
    values: Tensor
    columns: Tensor | None = None

    def at(self, of_items: Tensor) -> Tensor:
        """A number for each item, in the shape of `values`."""
        return of_items if self.columns is None else of_items[self.columns]

    def minus(self, left: Tensor, right: Tensor) -> "Block":
        """Subtract `left @ right.T` at the block's entries. `left` has a row for each source."""
        if self.columns is None:
            return self._replace(values=self.values.addmm_(left, right.T, alpha=-1))
        step = max(1, _GATHERED // (self.columns.shape[1] * left.shape[1]))
        # Small results kept between the large gathers would fragment the heap by gigabytes.
        dots = torch.empty_like(self.values)
        for at, own, out in zip(*(t.split(step) for t in (self.columns, left, dots)), strict=True):
            out.copy_((own[:, None] @ embedding(at, right).mT)[:, 0])
        return self._replace(values=(self.values - dots) * (self.values != 0))


def is_dense(sources: int, items: int, entries: int) -> bool:
    """Whether to compute every link, and not only those of a source and item that share a user.

    That is more accurate, but too slow for large data, and wasted on very sparse data.
    """
    return sources * items <= min(DENSE_CELLS, max(_FEW_CELLS, _CELLS_AN_ENTRY * entries))


def source_blocks(design: Design) -> Iterator[tuple[Tensor, sp.csr_array]]:
    """The sources in dense blocks, each with its rows of `X^T`."""
    for sources in torch.arange(design.sources).split(BLOCK):
        yield sources, design.transpose[int(sources[0]) : int(sources[-1]) + 1]


def gram_rows(design: Design, candidates: int, seed: int) -> Iterator[Block]:
    """The rows of `X^T X`: whole if `is_dense`, or else the largest `candidates` of each."""
    if not is_dense(*design.sizes[1:]):
        yield from _sparse_gram_rows(design, candidates, seed)
        return
    for sources, rows in source_blocks(design):
        yield Block(sources, dense_product(rows, design.of_items))


def dense_product(left: sp.csr_array, right: sp.csr_array) -> Tensor:
    product = np.zeros((left.shape[0], right.shape[1]), np.float32)
    add_product(product, left, right)
    return torch.from_numpy(product)


def _sparse_gram_rows(design: Design, candidates: int, seed: int) -> Iterator[Block]:
    whole = design.of_items
    walked = capped(whole, _LONGEST_WALK, np.random.default_rng(seed))
    walked.indptr = walked.indptr.astype(walked.indices.dtype)
    walked = scale_rows(walked, np.maximum(row_sizes(whole) / _LONGEST_WALK, 1))
    holders = design.transpose
    steps = np.bincount(entry_rows(holders), row_sizes(walked)[holders.indices], design.sources)
    order = np.argsort(steps, kind="stable")  # rows of like length share a block, and pad little
    ends = np.cumsum(steps[order].clip(1, design.items)) // _BLOCK_STEPS
    bounds = [0, *(np.flatnonzero(np.diff(ends)) + 1), len(order)]
    spans = list(map(slice, bounds, bounds[1:]))

    def strongest_shared(span: slice) -> Block:
        product = holders[order[span]] @ walked
        sizes = np.diff(product.indptr)
        filled = np.arange(max(1, sizes.max())) < sizes[:, None]
        values, columns = np.zeros(filled.shape, np.float32), np.zeros(filled.shape, np.int32)
        values[filled], columns[filled] = product.data, product.indices
        if values.shape[1] > candidates:
            top = np.argpartition(values, -candidates, axis=1)[:, -candidates:]
            values, columns = (np.take_along_axis(array, top, 1) for array in (values, columns))
        return Block(*map(torch.from_numpy, (order[span], values, columns.astype(np.int64))))

    for start in range(0, len(spans), _BLOCKS_AT_ONCE):
        yield from map_blocks(strongest_shared, spans[start : start + _BLOCKS_AT_ONCE])


def strongest(
    blocks: Iterable[Block], design: Design, count: int, item_scale: Tensor
) -> sp.csr_array:
    """For each source, the `count` other items with the largest `|value| * item_scale[item]`.

    The entries kept are multiplied by `item_scale`. The blocks are overwritten.
    """
    count = min(count, design.items)
    values = torch.zeros(design.sources, count)
    columns = torch.zeros(design.sources, count, dtype=torch.int32)
    for block in blocks:
        weighted = block.values.mul_(block.at(item_scale))
        if block.columns is None:
            own = block.sources[block.sources < design.items]
            weighted[torch.arange(len(own)), own] = 0
        else:
            weighted *= block.columns != block.sources[:, None]
        top = largest(weighted.abs(), count)
        found = top if block.columns is None else block.columns.gather(1, top)
        values[block.sources, : top.shape[1]] = weighted.gather(1, top)
        columns[block.sources, : top.shape[1]] = found.int()
    indptr = np.arange(design.sources + 1, dtype=np.min_scalar_type(-values.numel() - 1)) * count
    entries = values.numpy().ravel(), columns.numpy().ravel(), indptr
    return sp.csr_array(entries, (design.sources, design.items))


def largest(sizes: Tensor, count: int) -> Tensor:
    """The columns of each row's `count` largest. They lie in its `count` best groups of columns."""
    height, width = sizes.shape
    depth = int((width / max(1, count)) ** 0.5)
    if depth < 3:
        return sizes.topk(min(count, width), sorted=False).indices
    groups = width // depth
    maxima = sizes[:, : groups * depth].unflatten(1, (depth, groups)).amax(dim=1)
    best = maxima.topk(count, sorted=False).indices
    members = (best[:, None] + groups * torch.arange(depth)[:, None]).flatten(1)
    members = torch.cat([members, torch.arange(groups * depth, width).expand(height, -1)], dim=1)
    return members.gather(1, sizes.gather(1, members).topk(count, sorted=False).indices)


def compact(links: sp.csr_array) -> sp.csr_array:
    """The links rounded to 16 bits, in place, without those that round to zero."""
    half_precision(links.data)
    links.eliminate_zeros()
    links.sort_indices()
    return links
