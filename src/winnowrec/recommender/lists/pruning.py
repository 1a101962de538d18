"""Candidates for exact lists, found without scoring most items.

An item's score is at most its links' score plus the product of the user's length and its own. For
each user, a compiled loop adds up the links, and then scores an item only if that bound reaches the
k-th best score so far. The items that no link touches are taken longest first, so the search ends
at the first that falls short. Most users need the longest items anyway. Those form the *head*,
which one matrix product scores for a whole block of users. A copy of the vectors in 8 bits, with a
known error, rules out most of the other items at a quarter of the reading.
"""

from functools import cached_property
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
from scipy.sparse import csr_array

from winnowrec.core.kernels import NO_SCALE, Product, arrays_of, positions, use_loops
from winnowrec.core.sparse import row_starts, select_entries
from winnowrec.recommender.lists.request import Filters, Reserve
from winnowrec.recommender.lists.selection import ROUNDING
from winnowrec.recommender.scorer import Block, Scorer

_FEW_ITEMS = 1000  # with fewer, scoring them all is as fast
_SCORE_SECONDS, _IDLE_ROWS = 6e-9, 4  # unpruned: one score, and the rows that reading items adds
_TRIED_USERS, _TRIED_ITEMS, _TRIED_K = 32, 2000, 20
_SERVED = 75  # percent of users who need no more than the head; an item in it costs a quarter
_SHORTEST = 1e-20  # some processors multiply smaller numbers slowly
_HEAD_FLOATS = 1 << 25
_BLOCK_SCORES, _BLOCK_ROWS = 1 << 20, (64, 1024)
_FEW_OPEN = 32  # with under one item in so many not banned, those are simply tried in turn
_CODING_DOTS, _CODED_FROM = 20, 32  # what coding a vector costs, and the dimensions for it to pay
_COPIED_LINKS = 32  # for each item
_NO_CODES = np.empty((0, 0), np.int8), NO_SCALE
_NO_SPANS, _NO_POSITIONS = np.empty((0, 2), np.int64), np.empty(0, np.uint32)

Candidates = tuple[np.ndarray, np.ndarray, np.ndarray]
"""Rows, items, and each pair's score from the links."""

_indexes: WeakKeyDictionary[Scorer, "Index"] = WeakKeyDictionary()


def index_for(scorer: Scorer, users: int) -> "Index | None":
    """The scorer's index, unless scoring every item is the faster way to so many users' lists."""
    if (index := _indexes.get(scorer)) is None:
        items = scorer.graphs.shape[1]
        if items < _FEW_ITEMS or not use_loops((users + _IDLE_ROWS) * items * _SCORE_SECONDS):
            return None
        index = _indexes[scorer] = Index(scorer)
    return index if index.prunes else None


class _Reserved(NamedTuple):
    """New items' vectors are nearly equal, so their links alone can find the candidates."""

    others: np.ndarray
    box: np.ndarray
    """For each dimension, the most by which the vectors of all but `others` differ."""
    links: Any


class Index:
    """The items by length. Making it reads each vector once, and copies only the head's."""

    def __init__(self, scorer: Scorer) -> None:
        from winnowrec.recommender.lists import scan

        self._loops, self._popularity = scan, scorer.graphs.popularity
        self._reserved: _Reserved | None = None
        self._codes, self._dots = _NO_CODES, 0
        tried = Block(scorer, scorer.sample(_TRIED_USERS))
        count = len(self._popularity)
        some = scorer.vectors_of(np.arange(0, count, count // _TRIED_ITEMS + 1))
        self._weights = _balance(tried.users, some)
        self._tables, squares, start = scan.no_tables(), np.zeros(count), 0
        for part in scorer.dense_parts:
            table = np.ascontiguousarray(part.table).reshape(count, -1)
            scale = (
                NO_SCALE if part.scale is None else np.ascontiguousarray(part.scale.reshape(count))
            )
            scan.append_table(self._tables, (table, scale))
            scan.add_squares(squares, table, 1 / self._weights[start:][: table.shape[1]], scale)
            start += table.shape[1]
        self._links = self._links_of(tried.products)
        self._sources = [product.right.shape[0] for product in tried.products]
        # Rounded up to 16 bits, the lengths allow for rounding errors and sort in linear time.
        bits = (np.sqrt(squares) * (1 + ROUNDING) + _SHORTEST).astype(np.float32).view(np.uint32)
        keys = ((bits >> 16) + 1).astype(np.uint16)
        self._lengths = self._tail_lengths = (keys.astype(np.uint32) << 16).view(np.float32)
        self._order, self._head = positions(np.argsort(~keys, kind="stable")), some[:0].T

        filters, rows = Filters(denied=tried.query.excluded), np.arange(len(tried.users))
        needed = self._search(tried, rows, min(_TRIED_K, count), filters)[1]
        depths = count - self._lengths[self._order[::-1]].searchsorted(needed)
        size = int(np.percentile(depths, _SERVED)) if len(depths) and start else 0
        self.prunes = size * start <= _HEAD_FLOATS
        """False if the bound rules out too few items of a huge catalogue."""
        if self.prunes:
            head = self._order[:size]
            self._head = np.ascontiguousarray(scorer.vectors_of(head).T)
            self._tail_lengths = self._lengths.copy()
            self._tail_lengths[head] = -np.inf

    def block_size(self, k: int) -> int:
        fewest, most = _BLOCK_ROWS
        return min(max(fewest, _BLOCK_SCORES // max(self._head.shape[1], 4 * k, 1)), most)

    def candidates(
        self, block: Block, rows: np.ndarray, k: int, filters: Filters, suited: Reserve | None
    ) -> list[Candidates]:
        """A few more than the best `k` items of some rows of a block. Caps are not applied.

        They come in pieces, so that many equal scores cannot exhaust the memory. With `suited`,
        the filters leave only its items, and each needs a link.
        """
        reserved = None if suited is None else self._reserving(block, suited.others)
        worth = self._dots > _CODING_DOTS * len(self._order) and len(self._weights) >= _CODED_FROM
        if worth and self._codes is _NO_CODES:
            self._dots = 0  # so that other threads do not make them too
            self._codes = _in_8_bits(block.scorer, self._weights)
        return self._search(block, rows, min(k, len(self._order)), filters, reserved)[0]

    def _links_of(self, products: list[Product]) -> Any:
        links = self._loops.no_links()
        for product in products:
            shape = product.left.shape[0], len(self._popularity)
            self._loops.append_links(links, product.arrays(shape)[3:])
        return links

    def _reserving(self, block: Block, others: np.ndarray) -> _Reserved:
        if (reserved := self._reserved) is None or reserved.others is not others:
            marks = np.ones(len(self._order), bool)
            marks[others] = False
            items = np.flatnonzero(marks)
            low = high = block.scorer.vectors_of(items[:1]).sum(axis=0)
            for start in range(0, len(items), _TRIED_ITEMS):
                vectors = block.scorer.vectors_of(items[start : start + _TRIED_ITEMS])
                low, high = np.minimum(low, vectors.min(0)), np.maximum(high, vectors.max(0))
            products = [p._replace(right=_narrowed(p.right, marks)) for p in block.products]
            self._reserved = reserved = _Reserved(others, high - low, self._links_of(products))
        return reserved

    @cached_property
    def _by_popularity(self) -> np.ndarray:
        return positions(np.argsort(-self._popularity, kind="stable"))

    def _search(
        self,
        block: Block,
        rows: np.ndarray,
        k: int,
        filters: Filters,
        reserved: _Reserved | None = None,
    ) -> tuple[list[Candidates], np.ndarray]:
        """`candidates`, and for each user the length below which an item needed a link."""
        loops, users = self._loops, np.ascontiguousarray(block.users)
        shape = height, width = len(users), len(self._order)
        votes = [product.left for product in block.products]
        assert [own.shape for own in votes] == [(height, size) for size in self._sources]
        if reserved is None:
            head = users * self._head if users.shape[1] == 1 else users @ self._head
            links, spread = self._links, NO_SCALE
        else:
            head, links = np.empty((height, 0), np.float32), reserved.links
            spread = np.abs(users) @ reserved.box * np.float32(1 + ROUNDING)
        by_popularity = _NO_POSITIONS if all(block.bounds.tolist()) else self._by_popularity
        arguments = (
            *(k, users, self._weights, block.bounds, spread, head, _end_to_end(votes)),
            *(links, self._tables, self._codes),
            *(self._order, self._lengths, self._tail_lengths, by_popularity),
            *_filter_arrays(filters, shape, 0 if len(spread) else _FEW_OPEN),
        )
        pieces: list[Candidates] = []
        rows, needed = positions(rows), np.empty(height, np.float32)
        while len(rows) or not pieces:
            room = 2 * width + 2 * k * len(rows)
            pairs, sparse = np.empty((2, room), np.int64), np.empty(room, np.float32)
            done, total, dots = loops.scan(rows, *arguments, pairs, sparse, needed)
            self._dots += dots
            pieces.append((pairs[0, :total], pairs[1, :total], sparse[:total]))
            rows = rows[done:]
        return pieces, needed


def _narrowed(links: csr_array, marks: np.ndarray) -> csr_array:
    """The links to the marked items, if they are few enough to copy, as those of attributes are."""
    if links.nnz > _COPIED_LINKS * len(marks):
        return links
    return select_entries(links, marks[links.indices])


def _in_8_bits(scorer: Scorer, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The items' vectors over `weights`, rounded to multiples of a step, and each item's step."""
    count, factors = scorer.graphs.shape[1], (1 / weights).astype(np.float32)
    codes, steps = np.empty((count, len(weights)), np.int8), np.empty(count, np.float32)
    for start in range(0, count, _TRIED_ITEMS):
        some = slice(start, start + _TRIED_ITEMS)
        vectors = scorer.vectors_of(some) * factors
        steps[some] = np.abs(vectors).max(axis=1) / 127 + _SHORTEST
        codes[some] = np.rint(vectors / steps[some, None])
    return codes, steps


def _end_to_end(matrices: list[csr_array]) -> tuple[np.ndarray, ...]:
    """A row of starts for each matrix, and then all their columns and all their values."""
    if len(matrices) == 1:
        starts, *entries = arrays_of(matrices[0])
        return starts[None], *entries
    if not matrices:
        return _NO_POSITIONS.reshape(0, 0), _NO_POSITIONS, NO_SCALE
    indptrs, columns, values = zip(*map(arrays_of, matrices), strict=True)
    firsts = positions(row_starts(columns)[:-1, None])
    return np.array(indptrs) + firsts, np.concatenate(columns), np.concatenate(values)


def _filter_arrays(filters: Filters, shape: tuple[int, int], few: int) -> list[np.ndarray]:
    """The marks of banned items, each row's denied ones, and the span of its allowed ones.

    If under one item in `few` is not banned, those count as allowed.
    """
    (height, width), denied, allowed = shape, filters.denied, filters.allowed
    assert denied is not None and denied.shape == shape
    banned, spans, listed = np.zeros(width, bool), _NO_SPANS, _NO_POSITIONS
    if filters.banned is not None:
        banned[filters.banned] = True
    if allowed is not None:
        assert filters.restricted is not None and allowed.shape == shape
        spans = np.stack([allowed.indptr[:-1], allowed.indptr[1:]], axis=1, dtype=np.int64)
        spans[~filters.restricted], listed = -1, positions(allowed.indices)
    elif filters.banned is not None and (width - len(filters.banned)) * few < width:
        listed = positions(np.flatnonzero(~banned))
        spans = np.tile(np.array([0, len(listed)], np.int64), (height, 1))
    return [banned, positions(denied.indptr), positions(denied.indices), spans, listed]


def _balance(users: np.ndarray, items: np.ndarray) -> np.ndarray:
    """A factor for each dimension, for users to be multiplied and items to be divided by.

    That leaves their products alone, and the bound is tightest if both sides then spread alike.
    """

    def spread(vectors: np.ndarray) -> np.ndarray:
        squares = np.square(vectors, dtype=np.float64)
        sums = squares.sum(axis=1, keepdims=True)
        return (squares / np.where(sums > 0, sums, 1)).sum(axis=0) / max(1, len(vectors))

    of_users, of_items = spread(users), spread(items)
    known = (of_users > 0) & (of_items > 0)
    return np.divide(of_items, of_users, out=np.ones(len(known)), where=known) ** 0.25
