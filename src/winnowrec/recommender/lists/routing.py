"""Which scorer serves each user: the model, their friends, both, or popularity."""

from dataclasses import dataclass, replace
from enum import IntEnum
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
from scipy.sparse import csr_array

from winnowrec.core.errors import NotSupportedError
from winnowrec.core.metrics import Lists
from winnowrec.core.sparse import ones_at, row_counts, row_sizes
from winnowrec.core.threads import map_blocks
from winnowrec.data.interactions import Interactions, Role
from winnowrec.recommender.lists.caps import Caps, capped
from winnowrec.recommender.lists.social_walk import SocialWalk, popularity_weight
from winnowrec.recommender.parts import AnyPart, Attributes, Bias, Factors, Neighbours, OwnItems
from winnowrec.recommender.query import Query
from winnowrec.recommender.scorer import Scorer

if TYPE_CHECKING:
    from winnowrec.recommender.edge.requests import Audience, Filters

_TOP = 20  # the items of a list from which the size of a model's scores is judged


class Route(IntEnum):
    MODEL, HISTORY, FRIENDS, BOTH, POPULAR = range(5)


SOURCES = ("model", "history", "friends", "history+friends", "popular")


@dataclass(frozen=True, eq=False)
class Router:
    """Chooses a scorer for each user: the model's, or one built on friends or popularity."""

    scorer: Scorer
    own_items: np.ndarray | None = None
    """Where the items are the users: each user's own position among the items, or -1."""
    needs_evidence: bool = False
    """Whether a user whose items lead to no other item counts as a user without items."""

    @cached_property
    def _parts(self) -> list[AnyPart]:
        """The parts that score new items, which the one for repeats does not."""
        return [p for p in self.scorer.parts if not (isinstance(p, OwnItems) and p.taken)]

    @cached_property
    def reads_history(self) -> bool:
        """Whether a user's items move their scores with no training."""
        return any(
            (isinstance(part, Neighbours) and not part.of_friends)
            or (isinstance(part, Factors) and part.inputs is not None)
            for part in self._parts
        )

    def require_fold_in(self, task: str) -> None:
        """Refuse a model whose users are nothing but vectors from training."""
        if not self.reads_history and any(isinstance(p, Factors) for p in self.scorer.parts):
            raise NotSupportedError(
                f"This model cannot {task}: it has no rule that turns a user's items into a "
                "vector. Fit it again with the new rows, or use a model such as auto."
            )

    def resolve(
        self,
        known: np.ndarray,
        history: Interactions | None = None,
        friends: csr_array | None = None,
        repeats: bool = False,
    ) -> tuple[Query, np.ndarray]:
        """These users with the given rows added to their own, and each one's `Route`."""
        query = stored = self.scorer.query(known)
        if history or friends is not None or repeats or self.own_items is not None:
            query = replace(
                stored,
                events=stored.events.union(history) if history else stored.events,
                friends=_union(stored.friends, friends),
                repeats=repeats,
                denied=self._themselves(known),
            )
        trained = row_counts(stored.history) > 0
        source = np.where(trained, Route.MODEL, Route.POPULAR).astype(np.int8)
        if history:
            if history.liked.any():
                self.require_fold_in("recommend from a history")
            if self.reads_history or repeats:
                told = (np.diff(history.indptr) > 0) & (row_counts(query.history) > 0)
                source[told] = Route.HISTORY
        if self._shared_with_others is not None and not repeats:
            source[self._without_evidence(query, stored)] = Route.POPULAR
        social = ~trained if friends is None else ~trained | (row_counts(friends) > 0)
        if social.any() and query.friends.nnz:
            social &= query.friends @ self._leads_to_items > 0
            source[social] = np.where(source[social] == Route.POPULAR, Route.FRIENDS, Route.BOTH)
        return query, source

    def _themselves(self, known: np.ndarray) -> csr_array | None:
        if self.own_items is None:
            return None
        own = np.where(known >= 0, self.own_items[known], -1)
        return ones_at(np.arange(len(known)), own, (len(known), self.scorer.events.n_items))

    @cached_property
    def _shared_with_others(self) -> np.ndarray | None:
        """For each item, how many of its users have another item. None if that does not matter."""
        parts = self._parts
        personal = any(not isinstance(part, Bias) for part in parts)
        if not (self.needs_evidence and personal) or any(isinstance(p, Attributes) for p in parts):
            return None
        return (row_sizes(self.scorer.seen) > 1).astype(np.float64) @ self.scorer.seen

    def _without_evidence(self, query: Query, stored: Query) -> np.ndarray:
        """Marks the users whose scores would be noise: nothing joins them to any other item."""
        own, alone = row_counts(stored.history), row_counts(stored.friends) == 0
        if alone.any():
            alone &= query.history @ self._shared_with_others <= np.where(own > 1, own, 0)
        if alone.any():  # an item that was only viewed is itself a candidate
            alone[query.events.user[query.events.column("role") == Role.INTEREST]] = False
        return alone

    def scorer_for(self, source: int) -> Scorer:
        if source == Route.POPULAR:
            return self.scorer.for_visitors
        if source == Route.FRIENDS:
            return self._by_friends
        return self._with_friends if source == Route.BOTH else self.scorer

    def by_source(self, query: Query, source: np.ndarray) -> list[tuple[Scorer, Query, np.ndarray]]:
        """Each scorer that serves some of these users, with their query and their rows."""
        if (source == source[:1]).all():
            return [(self.scorer_for(source.max(initial=0)), query, np.arange(len(source)))]
        groups = {code: np.flatnonzero(source == code) for code in np.unique(source)}
        return [(self.scorer_for(code), query.select(rows), rows) for code, rows in groups.items()]

    def lists(self, asked: "Audience", k: int, filters: "Filters") -> tuple[Lists, np.ndarray]:
        """The best `k` items for each of an audience within the filters, and each one's `Route`."""
        query, source = self.resolve(asked.known, asked.history, asked.friends, filters.repeats)
        if filters.denied is not None or filters.allowed is not None:
            query = replace(query, denied=filters.denied, allowed=filters.allowed)
        lists = self.rank(query, source, k, filters.banned, filters.caps)
        if filters.closed is not None:
            lists = Lists(*(column[~filters.closed[lists.row]] for column in lists))
        return lists, source

    def rank(
        self,
        query: Query,
        source: np.ndarray,
        k: int,
        banned: np.ndarray | None = None,
        caps: Caps | None = None,
    ) -> Lists:
        """`Scorer.rank`, each user by the scorer of their source."""
        pieces = []
        for scorer, some, rows in self.by_source(query, source):
            if caps is None:
                lists = scorer.rank(some, k, banned)
            else:
                lists = _rank_capped(scorer, some, k, banned, caps)
            pieces.append(lists._replace(row=rows[lists.row]))
        if len(pieces) == 1:
            return pieces[0]
        lists = Lists.joined(pieces)
        order = np.argsort(lists.row, kind="stable")
        return Lists(*(column[order] for column in lists))

    @cached_property
    def by_popularity(self) -> Scorer:
        """The plain baseline, which counts each item's users over all time."""
        return self.scorer.with_parts([Bias(values=self.scorer.popularity.astype(np.float32))])

    @cached_property
    def _walk(self) -> SocialWalk:
        return SocialWalk.of(self.scorer)

    @cached_property
    def prior(self) -> float:
        """The weight of popularity beside the friends' votes. It is high if they predict little."""
        return popularity_weight(self._walk, self.scorer)

    @cached_property
    def _by_friends(self) -> Scorer:
        """The friends' votes, plus what is popular now on the scale of a share of all users."""
        now = self.scorer.for_visitors.item_vectors[:, 0]
        scale = self.scorer.popularity.sum() / (now.sum(dtype=np.float64) or 1)
        prior = Bias(values=now).scaled(self.prior * scale / self.scorer.seen.shape[0])
        return self.scorer.with_parts([self._walk, prior])

    @cached_property
    def _with_friends(self) -> Scorer:
        """The friends' votes, in the units of the model's scores, fading as the history grows."""
        scores = self.scorer.sample_scores()
        top = max(1, min(_TOP, scores.shape[1] // 4))
        spread = np.partition(scores, -top, axis=1)[:, -top:].mean() - scores.mean()
        weight = (float(spread) or 1.0) / (1 + self.prior)
        return self.scorer.plus(self._walk.scaled(weight, activity_power=0.5))

    @cached_property
    def _leads_to_items(self) -> np.ndarray:
        """Positive for each user who has items, or whose friends do."""
        sizes, social = row_sizes(self.scorer.seen), self.scorer.social
        return sizes if social is None else sizes + social @ sizes


def _rank_capped(
    scorer: Scorer, query: Query, k: int, banned: np.ndarray | None, caps: Caps
) -> Lists:
    def rank_rows(rows: slice) -> Lists:
        some = query if rows.stop - rows.start == len(query) else query.select(rows)
        lists = capped(scorer.listable_scores(some, banned), k, caps, scorer.popularity)
        return lists._replace(row=lists.row + rows.start)

    blocks = list(scorer.blocks(len(query))) or [slice(0, 0)]
    return rank_rows(blocks[0]) if len(blocks) == 1 else Lists.joined(map_blocks(rank_rows, blocks))


def _union(stored: csr_array, given: csr_array | None) -> csr_array:
    return stored if given is None or not given.nnz else stored.maximum(given).sorted_indices()
