"""Rows of a sources-by-items matrix, a block at a time, and the strongest entries of each."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp
import torch
from torch import Tensor

from winnowrec.cleanness.paths import capped
from winnowrec.core.cluster import map_stage
from winnowrec.core.kernels import add_product, positions
from winnowrec.core.sparse import half_precision, row_sizes, scale_rows, with_data
from winnowrec.models.linear.design import Design, row_range
from winnowrec.models.linear.loops import largest_of_product, subtract_dots

DENSE_CELLS = 1 << 31
_FEW_CELLS, _CELLS_AN_ENTRY = 1 << 24, 2500
BLOCK = 128
"""Sources in a dense block."""
_LONGEST_WALK = 256  # a user with more items is sampled down to this in the sparse product
_BLOCK_STEPS = 1 << 23  # multiplications in one block of that product
_BLOCK_CELLS = 1 << 19


class Block(NamedTuple):
    """Some rows. Without `columns`, `values` has a column for every item."""

    sources: Tensor
    values: Tensor
    columns: Tensor | None = None

    def at(self, of_items: Tensor) -> Tensor:
        """A number for each item, in the shape of `values`."""
        return of_items if self.columns is None else of_items[self.columns]

    def minus(self, left: np.ndarray, right: np.ndarray) -> "Block":
        """Subtract `left @ right.T` at the block's entries, in place. `left` has its rows."""
        if self.columns is None:
            self.values.addmm_(torch.from_numpy(left), torch.from_numpy(right).T, alpha=-1)
        else:
            subtract_dots(self.values.numpy(), self.columns.numpy(), left, right)
        return self


class Rows(NamedTuple):
    """A matrix that is never held whole."""

    sources: list[np.ndarray]
    """Those of each block."""
    block: Callable[[np.ndarray], Block]

    def changed(self, change: Callable[[Block], Block]) -> "Rows":
        block = self.block
        return Rows(self.sources, lambda sources: change(block(sources)))


def is_dense(sources: int, items: int, entries: int) -> bool:
    """Whether to compute every link, and not only those of a source and item that share a user.

    That is more accurate, but too slow for large data, and wasted on very sparse data.
    """
    return sources * items <= min(DENSE_CELLS, max(_FEW_CELLS, _CELLS_AN_ENTRY * entries))


def dense_rows(design: Design, values: Callable[[np.ndarray, sp.csr_array], Tensor]) -> Rows:
    """Whole rows, whose `values` come from some sources and their rows of `X^T`."""
    transpose = design.transpose

    def block(sources: np.ndarray) -> Block:
        rows = row_range(transpose, sources[0], sources[-1] + 1)
        return Block(torch.tensor(sources), values(sources, rows))

    return Rows(np.split(np.arange(design.sources), range(BLOCK, design.sources, BLOCK)), block)


def gram_rows(design: Design, candidates: int, seed: int, needed: np.ndarray | None = None) -> Rows:
    """The rows of `X^T X`: whole if `is_dense`, or else the largest `candidates` of each.

    Those of sources that are not `needed` may be left out.
    """
    if not is_dense(*design.sizes[1:]):
        return _sparse_gram_rows(design, candidates, seed, needed)
    of_items = design.of_items
    return dense_rows(design, lambda _, rows: dense_product(rows, of_items))


def dense_product(left: sp.csr_array, right: sp.csr_array) -> Tensor:
    product = np.zeros((left.shape[0], right.shape[1]), np.float32)
    add_product(product, left, right)
    return torch.from_numpy(product)


def _sparse_gram_rows(
    design: Design, candidates: int, seed: int, needed: np.ndarray | None
) -> Rows:
    whole, holders, items = design.of_items, design.transpose, design.items
    walked = capped(whole, _LONGEST_WALK, np.random.default_rng(seed))
    walked = scale_rows(walked, np.maximum(row_sizes(whole) / _LONGEST_WALK, 1))
    steps = with_data(holders, np.ones(holders.nnz, np.float32)) @ row_sizes(walked)
    widths = steps.clip(1, candidates).astype(int)
    order = np.argsort(widths, kind="stable")  # rows of like length share a block, and pad little
    order = order if needed is None or not len(needed) else order[np.isin(order, needed)]
    load = np.cumsum((steps / _BLOCK_STEPS + widths / _BLOCK_CELLS)[order]).astype(int)
    left, right = ((positions(m.indptr), positions(m.indices), m.data) for m in (holders, walked))

    def block(sources: np.ndarray) -> Block:
        shape = len(sources), widths[sources[-1]]
        values, columns = np.zeros(shape, np.float32), np.zeros(shape, np.int64)
        largest_of_product(sources, left, right, items, values, columns)
        return Block(torch.tensor(sources), torch.from_numpy(values), torch.from_numpy(columns))

    return Rows(np.split(order, np.flatnonzero(np.diff(load)) + 1), block)


def strongest(
    rows: Rows, design: Design, count: int, item_scale: Tensor
) -> tuple[sp.csr_array, Tensor]:
    """For each source, the `count` other items with the largest `|value| * item_scale[item]`.

    The entries kept are multiplied by `item_scale`. Then comes the diagonal, of whole rows only.
    """
    items, count, block_of = design.items, min(count, design.items), rows.block

    def of_block(sources: np.ndarray) -> tuple[np.ndarray, ...]:
        block, diagonal = block_of(sources), torch.zeros(len(sources))
        if block.columns is None:
            own = block.sources[block.sources < items]
            at = torch.arange(len(own)), own
            diagonal[: len(own)], block.values[at] = block.values[at], 0
        else:
            block.values.mul_(block.columns != block.sources[:, None])
        weighted = block.values.mul_(block.at(item_scale))
        top = largest(weighted.abs(), count)
        found = top if block.columns is None else block.columns.gather(1, top)
        return weighted.gather(1, top).numpy(), found.int().numpy(), diagonal.numpy()

    present = np.bincount(np.concatenate(rows.sources), minlength=design.sources)
    starts = np.append(0, np.cumsum(present))
    shape, diagonal = (int(starts[-1]), count), np.zeros(design.sources, np.float32)
    values, columns = np.zeros(shape, np.float32), np.zeros(shape, np.int32)
    for sources, found in zip(rows.sources, map_stage(of_block, rows.sources), strict=True):
        at = starts[sources], slice(found[0].shape[1])
        values[at], columns[at], diagonal[sources] = found
    indptr = starts.astype(np.min_scalar_type(-values.size - 1)) * count
    links = sp.csr_array((values.ravel(), columns.ravel(), indptr), (design.sources, items))
    return links, torch.from_numpy(diagonal[:items])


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
