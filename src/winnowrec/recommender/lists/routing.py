"""Which scorer serves each user: the model, their friends, both, their segment or popularity."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from enum import IntEnum
from functools import cached_property

import numpy as np
from scipy.sparse import csr_array

from winnowrec.core.errors import NotSupportedError
from winnowrec.core.sparse import row_counts, row_sizes
from winnowrec.data.interactions import Role
from winnowrec.recommender.lists.request import Audience
from winnowrec.recommender.lists.segments import Segments
from winnowrec.recommender.lists.social_walk import SocialWalk, popularity_weight
from winnowrec.recommender.parts import Bias
from winnowrec.recommender.query import Query
from winnowrec.recommender.scorer import Scorer

_TOP = 20  # the items of a list from which the size of a model's scores is judged


class Route(IntEnum):
    MODEL, HISTORY, FRIENDS, BOTH, POPULAR, SEGMENT = range(6)


SOURCES = ("model", "history", "friends", "history+friends", "popular", "segment")


@dataclass(frozen=True, eq=False)
class Router:
    """Chooses a scorer for each user: the model's, or one built on friends or popularity."""

    scorer: Scorer
    segments: Segments | None = None

    @cached_property
    def _reads_history(self) -> bool:
        return any(part.reads_history for part in self.scorer.parts)

    def require_fold_in(self, task: str) -> None:
        """Refuse a model whose users are nothing but vectors from training."""
        if not self._reads_history and any(part.needs_training for part in self.scorer.parts):
            raise NotSupportedError(
                f"This model cannot {task}: it has no rule that turns a user's items into a "
                "vector. Fit it again with the new rows, or use a model such as auto."
            )

    def resolve(self, audience: Audience, repeats: bool = False) -> tuple[Query, np.ndarray]:
        """These users with the given rows added to their own, and each one's `Route`."""
        query = stored = self.scorer.query(audience.known, repeats)
        history, friends = audience.history, audience.friends
        if not history and friends is None and all(self._by_model[audience.known].tolist()):
            return query, np.zeros(len(query), np.int8)
        trained = row_counts(stored.history) > 0
        source = np.where(trained, Route.MODEL, Route.POPULAR).astype(np.int8)
        if history:
            query = replace(query, events=query.events.union(history))
            if self._reads_history or repeats:
                told = (np.diff(history.indptr) > 0) & (row_counts(query.history) > 0)
                source[told] = Route.HISTORY
        if friends is not None and friends.nnz:
            query = replace(query, friends=query.friends.maximum(friends).sorted_indices())
        if self._shared_with_others is not None and not repeats:
            source[self._without_evidence(query, stored)] = Route.POPULAR
        social = ~trained if friends is None else ~trained | (row_counts(friends) > 0)
        if social.any() and query.friends.nnz:
            social &= query.friends @ self._leads_to_items > 0
            source[social] = np.where(source[social] == Route.POPULAR, Route.FRIENDS, Route.BOTH)
        if audience.segments is not None:
            source[(source == Route.POPULAR) & (row_counts(audience.segments) > 0)] = Route.SEGMENT
            query = replace(query, segments=audience.segments)
        return query, source

    @cached_property
    def _by_model(self) -> np.ndarray:
        """Marks users whose own items alone settle that the model serves them. The last is -1's."""
        seen = self.scorer.graphs.seen
        served = (own := row_counts(seen)) > 0
        if self._shared_with_others is not None:
            served &= self._joined(seen, own)
        return np.append(served, False)

    def _joined(self, history: csr_array, own: np.ndarray) -> np.ndarray:
        """Whether another user joins each history to more items. `own` counts the stored ones."""
        return history @ self._shared_with_others > np.where(own > 1, own, 0)

    @cached_property
    def _shared_with_others(self) -> np.ndarray | None:
        """For each item, how many of its users have another item. None if that does not matter."""
        parts, seen = self.scorer.parts, self.scorer.graphs.seen
        personal = any(part.personal and not part.for_repeats for part in parts)
        if not personal or any(part.scores_new_items for part in parts):
            return None
        return (row_sizes(seen) > 1).astype(np.float64) @ seen

    def _without_evidence(self, query: Query, stored: Query) -> np.ndarray:
        """Marks the users whose scores would be noise: nothing joins them to any other item."""
        own, alone = row_counts(stored.history), row_counts(stored.friends) == 0
        if alone.any():
            alone &= ~self._joined(query.history, own)
        if alone.any():  # an item that was only viewed is itself a candidate
            alone[query.events.user[query.events.role == Role.INTEREST]] = False
        return alone

    def scorer_for(self, source: int) -> Scorer:
        if source == Route.POPULAR:
            return self.scorer.for_visitors
        if source == Route.SEGMENT:
            return self._by_segments
        if source == Route.FRIENDS:
            return self._by_friends
        if source == Route.HISTORY:
            return self.scorer.for_fresh
        return self._with_friends if source == Route.BOTH else self.scorer

    def groups(self, source: np.ndarray) -> Iterator[tuple[Scorer, np.ndarray | slice]]:
        """Each scorer that serves some of these users, with their rows."""
        present = np.bincount(source).nonzero()[0].tolist() or [Route.MODEL]
        for route in present:
            rows = slice(None) if len(present) == 1 else np.flatnonzero(source == route)
            yield self.scorer_for(route), rows

    @cached_property
    def _by_segments(self) -> Scorer:
        """What is popular now, raised or lowered by how the user's segments differ from all."""
        visitors = self.scorer.for_visitors
        if self.segments is None:
            return visitors
        return visitors.with_parts([*visitors.parts, self.segments.part(visitors.dense_parts[0])])

    @cached_property
    def _walk(self) -> SocialWalk:
        return SocialWalk.of(self.scorer.graphs)

    @cached_property
    def prior(self) -> float:
        """The weight of popularity beside the friends' votes. It is high if they predict little."""
        return popularity_weight(self._walk, self.scorer.graphs)

    @cached_property
    def _by_friends(self) -> Scorer:
        """The friends' votes, plus what is popular now on the scale of a share of all users."""
        now, graphs = self.scorer.for_visitors.item_vectors[:, 0], self.scorer.graphs
        scale = graphs.popularity.sum() / (now.sum(dtype=np.float64) or 1)
        prior = Bias(values=now).scaled(self.prior * scale / graphs.shape[0])
        return self.scorer.with_parts([self._walk, prior])

    @cached_property
    def _with_friends(self) -> Scorer:
        """The friends' votes, in the units of the model's scores, fading as the history grows."""
        scores = self.scorer.sample_scores()
        top = max(1, min(_TOP, scores.shape[1] // 4))
        spread = np.partition(scores, -top, axis=1)[:, -top:].mean() - scores.mean()
        weight = (float(spread) or 1.0) / (1 + self.prior)
        walk = self._walk.scaled(weight, activity_power=0.5)
        return self.scorer.with_parts([*self.scorer.parts, walk])

    @cached_property
    def _leads_to_items(self) -> np.ndarray:
        """Positive for each user who has items, or whose friends do."""
        sizes, social = row_sizes(self.scorer.graphs.seen), self.scorer.graphs.social
        return sizes if social is None else sizes + social @ sizes
