"""A model's scores, by position: the sum of its parts."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from winnowrec.core.sparse import row_counts
from winnowrec.recommender.features.trends import users_lately
from winnowrec.recommender.graphs import Graphs
from winnowrec.recommender.parts import Bias, DensePart, Part, SparsePart
from winnowrec.recommender.query import Query

_BLOCK_SCORES = 1 << 22  # scores held at a time
_MIN_ROWS = 64  # with fewer, the product waits on memory
_MAX_SCORES = 1 << 24  # which a huge catalogue keeps to all the same
_NOISE = 1e-6  # of the largest possible dot product; a score nearer to zero is only rounding
_GATHERED = 1 << 17  # floats gathered at a time
_SAMPLE = 64  # users


@dataclass(frozen=True, eq=False)
class Scorer:
    """A sum of parts, with the graphs that it was fitted on."""

    parts: Sequence[Part]
    graphs: Graphs
    visitors: Bias | None = None
    """What the model learned to offer users of whom it knows nothing."""

    def with_parts(self, parts: Sequence[Part]) -> "Scorer":
        return replace(self, parts=parts)

    @cached_property
    def popular(self) -> "Scorer":
        """The scorer that counts each item's users over all time."""
        return self.with_parts([Bias(values=self.graphs.popularity)])

    @cached_property
    def popular_lately(self) -> "Scorer":
        """The scorer that counts each item's users among the latest events."""
        return self.with_parts([Bias(values=users_lately(self.graphs.counted))])

    @cached_property
    def for_visitors(self) -> "Scorer":
        """The scorer for users without items or friends: what is popular now."""
        return self.popular_lately if self.visitors is None else self.with_parts([self.visitors])

    @cached_property
    def for_fresh(self) -> "Scorer":
        """The scorer for users whose latest events are known, which aims at their next one."""
        if not any(part.fresh for part in self.parts):
            return self
        parts = [fresh for part in self.parts if (fresh := part.for_fresh).weight]
        return replace(self, parts=parts, visitors=self.visitors and self.visitors.for_fresh)

    @cached_property
    def hidden(self) -> np.ndarray:
        """The positions that no list holds: `unlisted`, and items whose events are all no likes."""
        graphs, hidden = self.graphs, np.zeros(self.graphs.shape[1], bool)
        if "role" in graphs.events.columns or graphs.discounted is not None:
            hidden[graphs.events.item] = not any(part.scores_new_items for part in self.parts)
            hidden &= graphs.popularity == 0
        if graphs.unlisted is not None:
            hidden[graphs.unlisted] = True
        return np.flatnonzero(hidden)

    def query(self, users: np.ndarray, repeats: bool = False) -> Query:
        return Query.of(self.graphs, users, repeats)

    @property
    def _counting(self) -> list[Part]:
        """The parts but those that only `for_fresh` uses."""
        return [part for part in self.parts if part.weight or not part.fresh]

    @cached_property
    def dense_parts(self) -> list[DensePart]:
        return [part for part in self._counting if isinstance(part, DensePart)]

    @cached_property
    def sparse_parts(self) -> list[SparsePart]:
        return [part for part in self._counting if isinstance(part, SparsePart)]

    @property
    def item_vectors(self) -> np.ndarray:
        """With `user_vectors`, these give the score of the dense parts. It may be a new copy."""
        return self.vectors_of(slice(None))

    def vectors_of(self, items: np.ndarray | slice) -> np.ndarray:
        """Some of `item_vectors`."""
        count = len(range(self.graphs.shape[1])[items] if isinstance(items, slice) else items)
        return _side_by_side([part.vectors_of(items) for part in self.dense_parts], count)

    @cached_property
    def longest_item(self) -> float:
        squares = np.zeros(self.graphs.shape[1])
        for part in self.dense_parts:
            own = np.einsum("ij,ij->i", part.table, part.table)
            squares += own if part.scale is None else own * np.square(part.scale, dtype=np.float64)
        return float(np.sqrt(squares.max(initial=0)))

    def user_vectors(self, query: Query) -> np.ndarray:
        return _side_by_side([part.user_vectors(query) for part in self.dense_parts], len(query))

    def scores(self, query: Query) -> np.ndarray:
        """Users by items, seen ones included. Pass one of `blocks` at a time."""
        return Block(self, query).all()

    def sample(self, count: int) -> Query:
        """At most so many users who have items."""
        active = np.flatnonzero(row_counts(self.graphs.seen))
        return self.query(active[:: max(1, len(active) // count)][:count])

    def sample_scores(self) -> np.ndarray:
        """The `scores` of a few users who have items, which show how large the model's are."""
        return self.scores(self.sample(_SAMPLE))

    def blocks(self, count: int, size: int | None = None) -> list[slice]:
        """Cut `count` users into blocks whose scores take bounded memory. There is at least one."""
        if not size:
            items = max(1, self.graphs.shape[1])
            size = max(_BLOCK_SCORES // items, min(_MIN_ROWS, _MAX_SCORES // items), 1)
        return [slice(start, min(start + size, count)) for start in range(0, max(1, count), size)]


class Block:
    """The scores of one block of users: roughly for all items, or exactly for some."""

    def __init__(self, scorer: Scorer, query: Query) -> None:
        self.scorer, self.query = scorer, query
        self.users = users = scorer.user_vectors(query)
        self.products = [part.product(query) for part in scorer.sparse_parts]
        self.bounds = scorer.longest_item * np.sqrt(np.einsum("ij,ij->i", users, users))
        """The largest dot product that each user's vector can have with an item's."""

    @cached_property
    def sparse(self) -> np.ndarray:
        """Users by items: the exact sum of the sparse parts."""
        scores = np.zeros(self.query.events.shape, np.float32)
        for product in self.products:
            product.add_to(scores)
        return scores

    def all(self) -> np.ndarray:
        """Users by items. A matrix product rounds by its shape, so these depend on the block."""
        total, start = None, 0
        for part in self.scorer.dense_parts:
            columns = part.table.T
            users, start = self.users[:, start : start + len(columns)], start + len(columns)
            # With one dimension NumPy's matrix product is slow.
            scores = users * columns if len(columns) == 1 else users @ columns
            if part.scale is not None:
                scores *= part.scale
            total = scores if total is None else np.add(total, scores, out=total)
        if total is None:
            return self.sparse.copy()
        return np.add(total, self.sparse, out=total) if self.products else total

    def of_pairs(
        self, row: np.ndarray, item: np.ndarray, sparse: np.ndarray | None = None
    ) -> np.ndarray:
        """The scores of these pairs, which are the same in any block.

        `sparse` is their share from the sparse parts. Without it, `row` must be ascending.
        """
        if sparse is None:
            sparse = np.zeros(len(row), np.float32)
            for product in self.products:
                product.add_at(sparse, row, item)
        users, scorer = self.users, self.scorer
        scores, step = np.empty(len(row), np.float32), max(1, _GATHERED // max(1, users.shape[1]))
        for start in range(0, len(row), step):
            some = slice(start, start + step)
            left, right = users.take(row[some], axis=0), scorer.vectors_of(item[some])
            np.einsum("ij,ij->i", left, right, out=scores[some])
        scores += sparse
        scores[np.abs(scores) < _NOISE * self.bounds[row]] = 0
        return scores


def _side_by_side(blocks: list[np.ndarray], height: int) -> np.ndarray:
    if len(blocks) == 1:
        return blocks[0]
    return np.concatenate([np.empty((height, 0), np.float32), *blocks], axis=1)
