"""Which scorer serves each user: the model, their friends, both, or popularity."""

from dataclasses import dataclass
from enum import IntEnum
from functools import cached_property

import numpy as np
from scipy.sparse import csr_array

from winnowrec.core.errors import NotSupportedError
from winnowrec.core.metrics import Lists
from winnowrec.core.sparse import row_sizes
from winnowrec.data.interactions import Interactions
from winnowrec.recommender.parts import Bias, Factors, Neighbours
from winnowrec.recommender.query import Query
from winnowrec.recommender.scorer import Scorer
from winnowrec.recommender.social_walk import SocialWalk, popularity_weight

_SAMPLE, _TOP = 64, 20  # users and items from which the size of a model's scores is judged


class Route(IntEnum):
    MODEL, HISTORY, FRIENDS, BOTH, POPULAR = range(5)


SOURCES = ("model", "history", "friends", "history+friends", "popular")


@dataclass(frozen=True, eq=False)
class Router:
    """Chooses a scorer for each user: the model's, or one built on friends or popularity."""

    scorer: Scorer

    @cached_property
    def reads_history(self) -> bool:
        """Whether a user's items move their scores with no training."""
        return any(
            (isinstance(part, Neighbours) and not part.of_friends)
            or (isinstance(part, Factors) and part.inputs is not None)
            for part in self.scorer.parts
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
    ) -> tuple[Query, np.ndarray]:
        """These users with the given rows added to their own, and each one's `Route`."""
        stored = self.scorer.query(known)
        trained = row_sizes(stored.history) > 0
        told = _has_rows(history.matrix if history else None, len(known))
        befriended = _has_rows(friends, len(known))
        if told.any():
            self.require_fold_in("recommend from a history")
        source = np.where(trained, Route.MODEL, Route.POPULAR).astype(np.int8)
        events = stored.events.union(history) if history else stored.events
        query = Query(known, events, _union(stored.friends, friends))
        if self.reads_history:
            source[told] = Route.HISTORY
        if (social := befriended | ~trained).any():
            social &= query.friends @ self._leads_to_items > 0
            source[social] = np.where(source[social] == Route.POPULAR, Route.FRIENDS, Route.BOTH)
        return query, source

    def scorer_for(self, source: int) -> Scorer:
        if source == Route.POPULAR:
            return self.by_popularity
        if source == Route.FRIENDS:
            return self._by_friends
        return self._with_friends if source == Route.BOTH else self.scorer

    def rank(
        self, query: Query, source: np.ndarray, k: int, banned: np.ndarray | None = None
    ) -> Lists:
        """`Scorer.rank`, each user by the scorer of their source."""
        sources = np.unique(source)
        if len(sources) < 2:
            return self.scorer_for(source.max(initial=0)).rank(query, k, banned)
        pieces = []
        for code in sources:
            rows = np.flatnonzero(source == code)
            lists = self.scorer_for(code).rank(query.select(rows), k, banned)
            pieces.append(lists._replace(row=rows[lists.row]))
        lists = Lists.joined(pieces)
        order = np.argsort(lists.row, kind="stable")
        return Lists(*(column[order] for column in lists))

    @cached_property
    def by_popularity(self) -> Scorer:
        counts = Bias(values=self.scorer.popularity.astype(np.float32))
        return Scorer([counts], self.scorer.events, self.scorer.social)

    @cached_property
    def _walk(self) -> SocialWalk:
        values = np.ones(self.scorer.seen.shape[1], np.float32)
        return SocialWalk(values=values, social=self.scorer.social)

    @cached_property
    def prior(self) -> float:
        """The weight of popularity beside the friends' votes. It is high if they predict little."""
        return popularity_weight(self._walk, self.scorer)

    @cached_property
    def _by_friends(self) -> Scorer:
        prior = self.by_popularity.parts[0].scaled(self.prior / self.scorer.seen.shape[0])
        return Scorer([self._walk, prior], self.scorer.events, self.scorer.social)

    @cached_property
    def _with_friends(self) -> Scorer:
        """The friends' votes, in the units of the model's scores, fading as the history grows."""
        active = np.flatnonzero(row_sizes(self.scorer.seen))
        sample = active[:: max(1, len(active) // _SAMPLE)][:_SAMPLE]
        scores = self.scorer.scores(self.scorer.query(sample))
        top = max(1, min(_TOP, scores.shape[1] // 4))
        spread = np.partition(scores, -top, axis=1)[:, -top:].mean() - scores.mean()
        weight = (float(spread) or 1.0) / (1 + self.prior)
        return self.scorer.plus(self._walk.scaled(weight, activity_power=0.5))

    @cached_property
    def _leads_to_items(self) -> np.ndarray:
        """Positive for each user who has items, or whose friends do."""
        sizes, social = row_sizes(self.scorer.seen), self.scorer.social
        return sizes if social is None else sizes + social @ sizes


def _has_rows(matrix: csr_array | None, count: int) -> np.ndarray:
    return np.zeros(count, bool) if matrix is None else row_sizes(matrix) > 0


def _union(stored: csr_array, given: csr_array | None) -> csr_array:
    return stored if given is None or not given.nnz else stored.maximum(given).sorted_indices()
