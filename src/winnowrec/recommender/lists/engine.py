"""The one maker of lists. The library, the command, the server and evaluation all call it."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from winnowrec.core.metrics import Lists
from winnowrec.core.sparse import has_entries, ones_at, row_starts
from winnowrec.data.interactions import Role
from winnowrec.recommender.lists.audiences import Audiences
from winnowrec.recommender.lists.people import People
from winnowrec.recommender.lists.ranking import rank, score_pairs
from winnowrec.recommender.lists.reasons import Reason, reasons_for
from winnowrec.recommender.lists.request import Audience, Filters, Request, Reserve
from winnowrec.recommender.lists.routing import SOURCES, Router
from winnowrec.recommender.lists.segments import Segments
from winnowrec.recommender.lists.shelves import Shelves
from winnowrec.recommender.lists.similarity import Space
from winnowrec.recommender.scorer import Scorer

MARKS = (*SOURCES, "seen", "unknown", "unavailable", "rejected")
"""What `Engine.order` says of a candidate: its user's source, or why no list holds it."""
_SEEN, _UNKNOWN, _UNAVAILABLE, _REJECTED = range(len(SOURCES), len(MARKS))
_BLOCK_USERS = 20_000


class OneList(NamedTuple):
    source: int
    items: np.ndarray
    scores: np.ndarray


class Ordered(NamedTuple):
    """Candidates by user and then by rank, as parallel arrays."""

    given: np.ndarray
    """The candidate's place among those that were given."""
    rank: np.ndarray
    """From 0."""
    score: np.ndarray
    """NaN for an item that is unknown, unavailable or rejected."""
    mark: np.ndarray
    """A position in `MARKS`."""


class Explained(NamedTuple):
    score: float
    source: int
    seen: bool
    reasons: list[Reason]


@dataclass(frozen=True, eq=False)
class Engine:
    """Turns requests by position into lists. Threads may share one."""

    scorer: Scorer
    shelves: Shelves
    directed: bool = False
    segments: Segments | None = None

    @cached_property
    def router(self) -> Router:
        return Router(self.scorer, self.segments)

    @cached_property
    def not_new(self) -> np.ndarray:
        """The positions of all items but those that still wait for their chance."""
        return np.flatnonzero(~self.shelves.new | (self.scorer.graphs.popularity > 0))

    @cached_property
    def usual_reserve(self) -> Reserve | None:
        """The places of new items, where a request reserves none itself."""
        if any(part.scores_new_items for part in self.scorer.parts) and self.shelves.new_share:
            return Reserve(self.shelves.new_share, self.not_new, if_suited=True)
        return None

    def filters_for(self, request: Request) -> Filters:
        """The request's filters, and those that hold for every list of this model."""
        filters, own = request.filters.banning(self.scorer.hidden), request.audience.as_items
        if own is None:
            return filters
        shape = len(own), self.scorer.graphs.shape[1]
        return filters.denying(ones_at(np.arange(len(own)), own, shape))

    def recommend(self, request: Request, scorer: Scorer | None = None) -> tuple[Lists, np.ndarray]:
        """The lists, and each user's `Route`. A given `scorer`, such as a baseline, serves all."""
        query, source = self.router.resolve(request.audience, request.repeats or request.again)
        k, filters = min(request.k, self.scorer.graphs.shape[1]), self.filters_for(request)
        if request.again:
            filters = filters.allowing(query.events.ones(query.events.role == Role.TAKEN))
        pieces, reserve = [], request.reserve or (None if scorer else self.usual_reserve)
        for serving, rows in [(scorer, slice(None))] if scorer else self.router.groups(source):
            lists = rank(serving, query.select(rows), k, filters.select(rows), reserve=reserve)
            if isinstance(rows, slice):
                return lists, source
            pieces.append(lists._replace(row=rows[lists.row]))
        lists = Lists.joined(pieces)
        order = np.argsort(lists.row, kind="stable")
        return Lists(*(column[order] for column in lists)), source

    def recommend_each(self, requests: Sequence[Request]) -> list[OneList]:
        """The list of each request for one user, which is the one that it would get alone.

        Most of one user's time goes to steps that a block takes only once.
        """
        found = {}
        for places in _by_kind(requests):
            group = [requests[place] for place in places]
            lists, source = self.recommend(Request.stacked(group, self.scorer.graphs.shape[1]))
            starts = lists.row.searchsorted(np.arange(len(group) + 1)).tolist()
            for row, place in enumerate(places):
                top = slice(starts[row], min(starts[row + 1], starts[row] + group[row].k))
                found[place] = OneList(source[row], lists.item[top], lists.score[top])
        return [found[place] for place in range(len(requests))]

    def order(self, audience: Audience, row: np.ndarray, item: np.ndarray) -> Ordered:
        """Each user's own candidates by score, and then those without a score.

        `row` is a place in the audience. An `item` of -1 is unknown.
        """
        score, mark = np.zeros(len(row), np.float32), np.full(len(row), _UNKNOWN)
        by_row = row.argsort(kind="stable")
        row, item = row[by_row], item[by_row]
        for rows in self.scorer.blocks(len(audience), _BLOCK_USERS):
            first, last = row.searchsorted((rows.start, rows.stop)).tolist()
            at = first + (item[first:last] >= 0).nonzero()[0]
            some = audience.select(rows)
            score[at], mark[at] = self._scored(some, row[at] - rows.start, item[at])
        scored = mark < _UNKNOWN
        popularity = self.scorer.graphs.popularity[item] * scored
        keys = item, -popularity, np.where(scored, -score, 0), np.maximum(mark, _SEEN), row
        order, ranks = np.lexsort(keys), np.arange(len(row)) - row.searchsorted(row)
        score[~scored] = np.nan
        return Ordered(by_row[order], ranks, score[order], mark[order])

    def order_each(self, users: Sequence[Audience], items: Sequence[np.ndarray]) -> list[Ordered]:
        """`order` for each audience of one user and their candidates, done together."""
        found = {}
        for places in _by_kind(users):
            own = [items[place] for place in places]
            row, starts = np.arange(len(own)).repeat([*map(len, own)]), row_starts(own).tolist()
            audience = Audience.stacked([users[place] for place in places])
            given, *others = self.order(audience, row, np.concatenate(own))
            for place, (start, stop) in zip(places, pairwise(starts), strict=True):
                found[place] = Ordered(given[start:stop] - start, *(c[start:stop] for c in others))
        return [found[place] for place in range(len(users))]

    def _scored(
        self, audience: Audience, row: np.ndarray, item: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """The score and the mark of each pair."""
        query, source = self.router.resolve(audience)
        score, mark = np.empty(len(row), np.float32), source[row]
        for scorer, rows in self.router.groups(source):
            if isinstance(rows, slice):
                score = score_pairs(scorer, query, row, item)
            else:
                at = mark == source[rows[0]]
                place = rows.searchsorted(row[at])
                score[at] = score_pairs(scorer, query.select(rows), place, item[at])
        mark[has_entries(query.excluded, row, item)] = _SEEN
        if audience.as_items is not None:
            mark[item == audience.as_items[row]] = _SEEN
        mark[self._unlisted[item]] = _UNAVAILABLE
        if "role" in query.events.columns:
            rejected = query.events.ones(query.events.role == Role.REJECTED)
            mark[has_entries(rejected, row, item)] = _REJECTED
        return score, mark

    def explain(self, audience: Audience, item: int, k: int, repeats: bool = False) -> Explained:
        """One user's score for an item, with at most `k` reasons of each kind."""
        query, (source,) = self.router.resolve(audience, repeats)
        score, reasons = reasons_for(self.router.scorer_for(source), query, item, k)
        themselves = audience.as_items is not None and item in audience.as_items
        return Explained(score, source, themselves or item in query.excluded.indices, reasons)

    def similar(self, what: str, targets: np.ndarray, k: int, filters: Filters) -> Lists:
        """The others most like the "item" or "user" at each of these positions.

        With "together", the items that most share its baskets.
        """
        if what == "together":
            return self.shelves.together.nearest(targets, k, filters.banning(self.scorer.hidden))
        return (self._items if what == "item" else self._users).nearest(targets, k, filters)

    def audience(self, items: np.ndarray, k: int, filters: Filters, repeats: bool = False) -> Lists:
        """The known users who are likeliest to take each item."""
        return self._audiences.of(items, k, filters, repeats)

    def people(self, users: np.ndarray, k: int, filters: Filters) -> Lists:
        """Whom each of these known users may want to follow."""
        return self._people.suggest(users, min(k, self.scorer.graphs.shape[0]), filters.banned)

    @cached_property
    def _unlisted(self) -> np.ndarray:
        unlisted, items = self.scorer.graphs.unlisted, self.scorer.graphs.shape[1]
        return np.isin(np.arange(items), [] if unlisted is None else unlisted)

    @cached_property
    def _audiences(self) -> Audiences:
        return Audiences(self.scorer)

    @cached_property
    def _items(self) -> Space:
        table = self.shelves.table
        return Space.of(self.scorer, "item", table and table.features())

    @cached_property
    def _users(self) -> Space:
        return Space.of(self.scorer, "user")

    @cached_property
    def _people(self) -> People:
        return People(self.scorer.graphs, self.directed)


def _by_kind(asked: Iterable[Request | Audience]) -> Iterable[list[int]]:
    """The places of those that can be stacked."""
    groups = defaultdict(list)
    for place, one in enumerate(asked):
        groups[one.kind].append(place)
    return groups.values()
