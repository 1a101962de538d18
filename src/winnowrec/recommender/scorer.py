"""Scoring and ranking by position. Ids are the `Recommender`'s concern."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.sparse import csr_array

from winnowrec.core.kernels import add_product
from winnowrec.core.metrics import Lists
from winnowrec.core.sparse import entry_rows, row_counts, row_sizes, take_rows
from winnowrec.core.threads import map_blocks
from winnowrec.data.interactions import Interactions
from winnowrec.recommender.features.scales import Scales
from winnowrec.recommender.features.trends import users_lately
from winnowrec.recommender.parts import AnyPart, Attributes, Bias, Factors, Friends, Neighbours
from winnowrec.recommender.query import Query

_BLOCK_SCORES = 1 << 22  # scores held at a time
_MIN_ROWS = 64  # with fewer, the product waits on memory
_GROUPS = 8  # for each wanted item: their best scores bound the k-th best from below
_MIN_GROUPS = 512
_FEW_SCORES, _FEW_CONTENDERS = 1 << 16, 128  # up to these, the way with the fewest calls is fastest
_SLACK = 1e-5  # relative rounding of a float32 dot product
_NOISE = 1e-6  # of the largest possible dot product; a score nearer to zero is only rounding
_RESCORED = 1 << 17  # floats gathered at a time
_SAMPLE = 64  # users


@dataclass(frozen=True, eq=False)
class Scorer:
    """A sum of parts, with the graphs that it was fitted on."""

    parts: Sequence[AnyPart]
    events: Interactions
    social: csr_array | None = None
    """Users by users."""
    period: float | None = None
    """How many events make one period of age, if any part weighs histories or follows trends."""
    visitors: Bias | None = None
    """What the model learned to offer users of whom it knows nothing."""
    discounted: np.ndarray | None = None
    """True for each suspect account. It gets lists, but counts for nobody else's."""
    trusted: np.ndarray | None = None
    """True for each account that is never to be discounted."""
    unlisted: np.ndarray | None = None
    """The positions of items that no list holds, such as those that are not available."""

    @property
    def seen(self) -> csr_array:
        """Users by items, with a one for each item that a user liked."""
        return self.events.matrix

    @cached_property
    def counted(self) -> Interactions:
        """The events of the accounts that are not discounted."""
        if self.discounted is None:
            return self.events
        return self.events.select(~self.discounted[self.events.user])

    @cached_property
    def scales(self) -> Scales | None:
        return None if self.period is None else Scales.of(self.counted, self.period)

    @cached_property
    def now(self) -> float | None:
        """The time of the latest event, if there are times."""
        time = self.events.time
        return None if time is None or np.isnan(time).all() else float(np.nanmax(time))

    @cached_property
    def hidden(self) -> np.ndarray:
        """The positions that no list holds: `unlisted`, and items whose events are all no likes."""
        hidden = np.zeros(self.events.n_items, bool)
        if "role" in self.events.columns or self.discounted is not None:
            hidden[self.events.item] = not any(isinstance(p, Attributes) for p in self.parts)
            hidden &= self.popularity == 0
        if self.unlisted is not None:
            hidden[self.unlisted] = True
        return np.flatnonzero(hidden)

    def with_parts(self, parts: Sequence[AnyPart]) -> "Scorer":
        """A scorer with other parts, which shares what this one has derived from its events."""
        scorer = replace(self, parts=parts)
        shared = ("counted", "scales", "popularity", "hidden")
        vars(scorer).update({name: getattr(self, name) for name in shared})
        return scorer

    @cached_property
    def popular_lately(self) -> "Scorer":
        """The scorer that counts each item's users among the latest events."""
        return self.with_parts([Bias(values=users_lately(self.counted))])

    @cached_property
    def for_visitors(self) -> "Scorer":
        """The scorer for users without items or friends: what is popular now."""
        return self.popular_lately if self.visitors is None else self.with_parts([self.visitors])

    def query(self, users: np.ndarray) -> Query:
        """The query for the users at these positions. One at -1 has no items and no friends."""
        users = np.asarray(users, np.int64)
        if self.social is None:
            friends = csr_array((len(users), self.seen.shape[0]), dtype=np.float32)
        else:
            friends = take_rows(self.social, users)
        return Query(users, self.events.of_users(users), friends, self.scales)

    def plus(self, part: AnyPart) -> "Scorer":
        """This scorer with one more part. A sparse one leaves the item vectors shared."""
        scorer = self.with_parts([*self.parts, part])
        if not isinstance(part, Factors | Bias):
            vars(scorer).update(item_vectors=self.item_vectors, _item_columns=self._item_columns)
        return scorer

    @cached_property
    def holders(self) -> csr_array:
        """Items by users."""
        return self.counted.matrix.T.tocsr()

    @cached_property
    def popularity(self) -> np.ndarray:
        """How many users have each item."""
        return np.bincount(self.counted.matrix.indices, minlength=self.seen.shape[1])

    @cached_property
    def _dense_parts(self) -> list[Factors | Bias]:
        return [part for part in self.parts if isinstance(part, Factors | Bias)]

    @cached_property
    def _sparse_parts(self) -> list[Neighbours | Friends]:
        return [part for part in self.parts if not isinstance(part, Factors | Bias)]

    @cached_property
    def item_vectors(self) -> np.ndarray:
        """With `user_vectors`, these give the score, less `sparse_scores`."""
        return _side_by_side([part.item_vectors for part in self._dense_parts], self.seen.shape[1])

    @cached_property
    def _item_columns(self) -> np.ndarray:
        """`item_vectors` transposed in memory too, which halves the time of one user's product."""
        return np.ascontiguousarray(self.item_vectors.T)

    def user_vectors(self, query: Query) -> np.ndarray:
        return _side_by_side([part.user_vectors(query) for part in self._dense_parts], len(query))

    def sparse_scores(self, query: Query) -> csr_array | None:
        """The share of the scores that is no dot product, if the model has one."""
        terms = [part.sparse_scores(query, self.counted.matrix) for part in self._sparse_parts]
        return sum(terms[1:], terms[0]) if terms else None

    def _extra_scores(self, query: Query) -> np.ndarray | None:
        """`sparse_scores` as an array."""
        if not self._sparse_parts:
            return None
        scores, seen = np.zeros((len(query), self.events.n_items), np.float32), self.counted.matrix
        for part in self._sparse_parts:
            if isinstance(part, Friends):
                add_product(scores, part.votes(query, seen), seen, part.scaled_values)
            else:
                add_product(scores, part.votes(query, seen), part.scaled_links)
        return scores

    def scores(self, query: Query) -> np.ndarray:
        """Users by items, seen ones included. Pass one of `blocks` at a time."""
        scores = _product(self.user_vectors(query), self._item_columns)
        if (extra := self._extra_scores(query)) is not None:
            scores += extra
        return scores

    def sample_scores(self) -> np.ndarray:
        """The `scores` of a few users who have items, which show how large the model's are."""
        active = np.flatnonzero(row_sizes(self.seen))
        return self.scores(self.query(active[:: max(1, len(active) // _SAMPLE)][:_SAMPLE]))

    def listable_scores(self, query: Query, banned: np.ndarray | None = None) -> np.ndarray:
        """`scores`, with minus infinity for each item that `rank` would not list."""
        users = self.user_vectors(query)
        scores = self._listable(users, self._extra_scores(query), query, banned)
        scores[np.abs(scores) < _NOISE * self._bounds(users)[:, None]] = 0
        return scores

    def pair_scores(self, query: Query, row: np.ndarray, item: np.ndarray) -> np.ndarray:
        """The scores that `rank` gives these pairs. `row` counts the query's users, ascending."""
        scores = np.empty(len(row), np.float32)
        for rows in self.blocks(len(query)):
            some, at = query.select(rows), slice(*np.searchsorted(row, [rows.start, rows.stop]))
            terms = self.user_vectors(some), self._extra_scores(some)
            scores[at] = self._rescored(*terms, row[at] - rows.start, item[at])
        return scores

    @property
    def _block_size(self) -> int:
        return max(_MIN_ROWS, _BLOCK_SCORES // max(1, self.seen.shape[1]))

    def blocks(self, count: int, size: int | None = None) -> Iterator[slice]:
        """Cut `count` users into blocks whose scores take bounded memory."""
        size = size or self._block_size
        return (slice(start, min(start + size, count)) for start in range(0, count, size))

    def rank(
        self, query: Query, k: int, banned: np.ndarray | None = None, block: int | None = None
    ) -> Lists:
        """Each user's best `k` items but those that the query excludes or that are `banned`.

        Equal scores go to the more popular item. Lists do not depend on `block`.
        """
        size = block or self._block_size
        if len(query) <= size:
            return self._rank_block(query, k, banned)
        _ = self._longest_item, self._item_columns, self.popularity  # once, not in each thread

        def rank_rows(rows: slice) -> Lists:
            lists = self._rank_block(query.select(rows), k, banned)
            return lists._replace(row=lists.row + rows.start)

        return Lists.joined(map_blocks(rank_rows, self.blocks(len(query), size)))

    @cached_property
    def _longest_item(self) -> float:
        squares = np.einsum("ij,ij->i", self.item_vectors, self.item_vectors)
        return float(np.sqrt(squares.max(initial=0)))

    def _bounds(self, users: np.ndarray) -> np.ndarray:
        """The largest dot product that each user's vector can have with an item's."""
        return self._longest_item * np.sqrt(np.einsum("ij,ij->i", users, users))

    def _listable(
        self, users: np.ndarray, extra: np.ndarray | None, query: Query, banned: np.ndarray | None
    ) -> np.ndarray:
        scores = _product(users, self._item_columns)
        if extra is not None:
            scores += extra
        exclude(scores, query)
        ban(scores, banned)
        ban(scores, self.hidden)
        return scores

    def _rescored(
        self, users: np.ndarray, extra: np.ndarray | None, row: np.ndarray, item: np.ndarray
    ) -> np.ndarray:
        """Pairs' scores, whatever their block: a matrix product rounds by its shape."""
        score = _dots(users, self.item_vectors, row, item)
        if extra is not None:
            score += extra[row, item]
        score[np.abs(score) < _NOISE * self._bounds(users)[row]] = 0
        return score

    def _rank_block(self, query: Query, k: int, banned: np.ndarray | None) -> Lists:
        users, extra = self.user_vectors(query), self._extra_scores(query)
        scores = self._listable(users, extra, query, banned)
        row, item = contenders(scores, k, _SLACK * self._bounds(users))
        return best(row, item, self._rescored(users, extra, row, item), k, self.popularity)


def exclude(scores: np.ndarray, query: Query) -> None:
    """Take out of the running what each user must not get."""
    if (allowed := query.allowed) is not None:
        kept = scores[entry_rows(allowed), allowed.indices]
        scores[row_counts(allowed) > 0] = -np.inf
        scores[entry_rows(allowed), allowed.indices] = kept
    excluded = query.excluded
    scores[entry_rows(excluded), excluded.indices] = -np.inf


def ban(scores: np.ndarray, banned: np.ndarray | None) -> None:
    """Take these columns out of the running."""
    if banned is None or not len(banned):
        return
    if len(banned) * _GROUPS < scores.shape[1]:
        scores[:, banned] = -np.inf
    else:  # one pass is cheaper than so many scattered writes
        penalty = np.zeros(scores.shape[1], scores.dtype)
        penalty[banned] = -np.inf
        scores += penalty


def contenders(scores: np.ndarray, k: int, slack: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Rows and columns of a few more than the `k` best finite scores of each row.

    The k-th highest of many groups' maxima is at most the k-th highest score. One pass finds the
    maxima, and only the groups that reach it are read again.
    """
    count, width = scores.shape
    groups, lowest = max(_MIN_GROUPS, _GROUPS * k), np.finfo(np.float32).min
    if k >= width:
        return np.divmod(np.flatnonzero(scores >= lowest), width)
    groups = min(groups, width)
    depth, spare = divmod(width, groups)  # group g holds columns g, g + groups, ...
    maxima = scores[:, : width - spare].reshape(count, depth, groups).max(axis=1)
    np.maximum(maxima[:, :spare], scores[:, width - spare :], out=maxima[:, :spare])
    floor = np.partition(maxima, groups - k, axis=1)[:, groups - k]
    floor = np.maximum(floor - slack - _SLACK * np.abs(floor), lowest).astype(np.float32)
    if scores.size <= _FEW_SCORES:
        return np.divmod((scores >= floor[:, None]).ravel().nonzero()[0], width)
    row, group = np.divmod(np.flatnonzero(maxima >= floor[:, None]), groups)
    steps = np.arange(depth + 1) * groups
    reached = scores.take((row * width + group)[:, None] + steps, mode="clip") >= floor[row, None]
    reached[:, depth] &= group < spare
    at, step = np.divmod(np.flatnonzero(reached), depth + 1)
    return row[at], group[at] + steps[step]


def best(
    row: np.ndarray, item: np.ndarray, score: np.ndarray, k: int, popularity: np.ndarray
) -> Lists:
    """The top `k` of each row's contenders: by score, then popularity, then position."""
    order = _ordered(row, item, score, popularity)
    row, sizes = row[order], np.bincount(row)
    rank = np.arange(len(row)) - (sizes.cumsum() - sizes)[row]
    kept = rank < k
    order = order[kept]
    return Lists(row[kept], item[order], rank[kept], score[order])


def _ordered(
    row: np.ndarray, item: np.ndarray, score: np.ndarray, popularity: np.ndarray
) -> np.ndarray:
    if len(row) <= _FEW_CONTENDERS:
        return np.lexsort((item, -popularity[item], -score, row))
    bits = (score + np.float32(0)).view(np.int32)  # adding zero turns -0 into 0
    by_score = (row << 32) - np.where(bits < 0, bits ^ 0x7FFFFFFF, bits)  # rises as scores fall
    order = np.argsort(by_score)
    ordered = by_score[order]
    if len(equal := np.flatnonzero(ordered[1:] == ordered[:-1])):
        places = np.zeros(len(order), bool)
        places[equal] = places[equal + 1] = True
        tied = order[places]
        order[places] = tied[np.lexsort((item[tied], -popularity[item[tied]], by_score[tied]))]
    return order


def _product(users: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """`users @ columns`. With one dimension NumPy's product is slow, and this is not."""
    return users * columns if len(columns) == 1 else users @ columns


def _dots(left: np.ndarray, right: np.ndarray, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    dots, step = np.empty(len(rows), np.float32), max(1, _RESCORED // max(1, left.shape[1]))
    for start in range(0, len(rows), step):
        some = slice(start, start + step)
        np.einsum("ij,ij->i", left[rows[some]], right[columns[some]], out=dots[some])
    return dots


def _side_by_side(blocks: list[np.ndarray], height: int) -> np.ndarray:
    if len(blocks) == 1:
        return blocks[0]
    return np.concatenate([np.empty((height, 0), np.float32), *blocks], axis=1)
