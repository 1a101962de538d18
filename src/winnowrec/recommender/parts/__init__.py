"""The terms whose sum is a model's score."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import ClassVar, Self

import numpy as np
from scipy.sparse import csr_array, eye_array, issparse

from winnowrec.core.sparse import row_sizes, scale_columns, scale_rows, with_data
from winnowrec.data.interactions import Interactions, Role
from winnowrec.recommender.features.history import halved
from winnowrec.recommender.features.scales import Scales
from winnowrec.recommender.features.transitions import transition_links
from winnowrec.recommender.query import Query

IDLE_OFFSET = 1 / 16


@dataclass(frozen=True, eq=False, kw_only=True)
class Part:
    """One term of the score.

    For a user with n items, whose latest event is `idle` periods old, the term counts

        weight * n ** -activity_power * (idle + 1/16) ** -idle_power

    times, and its score for each item is multiplied by that item's `scale`.
    """

    weight: float = 1.0
    activity_power: float = 0.0
    idle_power: float = 0.0
    event_weights: np.ndarray | None = None
    """What the user's events count for, as `History` applies it. Without it, each like is 1."""
    trend: np.ndarray | None = None
    """The weights of the item features that give `scale`, so that an update can renew it."""
    scale: np.ndarray | None = None

    def __post_init__(self) -> None:
        """Hold numbers as ranking and the model file expect them, however a model made them."""
        for name, value in vars(self).items():
            if isinstance(value, np.ndarray):
                vars(self)[name] = value.astype(np.float32, copy=False)
            elif isinstance(value, np.generic):
                vars(self)[name] = value.item()
            elif issparse(value) and not (type(value) is csr_array and value.dtype == np.float32):
                vars(self)[name] = csr_array(value, dtype=np.float32)

    def strength(self, query: Query) -> np.ndarray:
        """How many times the term counts for each user."""
        strength = np.full(len(query), self.weight, np.float32)
        if self.activity_power:
            strength *= np.maximum(row_sizes(query.history), 1) ** -self.activity_power
        if self.idle_power:
            strength *= (query.described.idle + IDLE_OFFSET) ** -self.idle_power
        return strength

    def history(self, query: Query) -> csr_array:
        """These users by items: what each of their items counts for in this term."""
        if self.event_weights is None:
            return query.history
        return query.described.weighed(self.event_weights)

    def _scaled_rows(self, of_items: np.ndarray) -> np.ndarray:
        return of_items if self.scale is None else of_items * self.scale[:, None]

    def scaled(self, weight: float, activity_power: float = 0.0) -> Self:
        return replace(
            self,
            weight=float(self.weight * weight),
            activity_power=float(self.activity_power + activity_power),
        )


@dataclass(frozen=True, eq=False, kw_only=True)
class Factors(Part):
    """The dot product of a user's vector and an item's.

    A user with n items and f friends has the vector

        own + (n + friend_weight * f) ** -power * (sum of `inputs` over their items
                                                   + sum of `friend_inputs` over their friends)

    so that new users and new events need no training. Absent arrays count as zero.
    """

    items: np.ndarray
    own: np.ndarray | None = None
    inputs: np.ndarray | None = None
    friend_inputs: np.ndarray | None = None
    friend_weight: float = 0.0
    power: float = 0.0
    estimated: bool = False
    """The rule was fitted to the known users' vectors afterwards; it did not make them."""

    @property
    def item_vectors(self) -> np.ndarray:
        return self._scaled_rows(self.items)

    def damping(self, query: Query) -> np.ndarray:
        """The factor on each user's summed inputs."""
        degree = row_sizes(query.history) + self.friend_weight * row_sizes(query.friends)
        return np.where(degree > 0, degree, np.float32(1)) ** -self.power

    def folded(self, query: Query) -> np.ndarray:
        """The share of each user's vector that their items and friends give."""
        if self.inputs is None:
            return np.zeros((len(query), self.items.shape[1]), np.float32)
        total = self.history(query) @ self.inputs
        if self.friend_inputs is not None:
            total += query.friends @ self.friend_inputs
        return total * self.damping(query)[:, None] if self.power else total

    def user_vectors(self, query: Query) -> np.ndarray:
        vectors = self.folded(query)
        if self.own is not None:
            known = query.known >= 0
            vectors[known] += self.own[query.known[known]]
        return vectors * self.strength(query)[:, None]


@dataclass(frozen=True, eq=False, kw_only=True)
class Bias(Part):
    """A number for each item, the same for every user."""

    values: np.ndarray

    @property
    def item_vectors(self) -> np.ndarray:
        return self._scaled_rows(self.values[:, None])

    def user_vectors(self, query: Query) -> np.ndarray:
        return self.strength(query)[:, None]


@dataclass(frozen=True, eq=False, kw_only=True)
class Neighbours(Part):
    """The sum of `links[h, item]` over the items h in the user's history."""

    links: csr_array
    of_friends: bool = False
    """The rows of `links` are users, and the sum is over the user's friends."""

    @cached_property
    def scaled_links(self) -> csr_array:
        return self.links if self.scale is None else scale_columns(self.links, self.scale)

    def votes(self, query: Query, seen: csr_array) -> csr_array:
        """These users by the rows of `links`: what each weighs."""
        sources = query.friends if self.of_friends else self.history(query)
        return scale_rows(sources, self.strength(query))

    def sparse_scores(self, query: Query, seen: csr_array) -> csr_array:
        return self.votes(query, seen) @ self.scaled_links


@dataclass(frozen=True, eq=False, kw_only=True)
class Transitions(Neighbours):
    """Links from each item to those that users took around it. An update counts them again."""

    window: ClassVar[int] = 10
    backward: ClassVar[float] = 0.5

    @classmethod
    def of(cls, events: Interactions, scales: Scales) -> Self:
        return cls(links=transition_links(events, scales, cls.window, cls.backward))


@dataclass(frozen=True, eq=False, kw_only=True)
class NextItems(Transitions):
    """Links from each item to those that users took right after it."""

    window: ClassVar[int] = 2
    backward: ClassVar[float] = 0.2


@dataclass(frozen=True, eq=False, kw_only=True)
class OwnItems(Neighbours):
    """The user's own items, for repeats and for what was only viewed: each links to itself."""

    taken: bool = False
    """The term is for the items that the user has taken, and counts only in lists with repeats."""

    def history(self, query: Query) -> csr_array:
        if not self.taken:
            return super().history(query)
        if not query.repeats:
            return csr_array(query.history.shape, dtype=np.float32)
        taken = query.events.ones(query.events.column("role") == Role.TAKEN)
        return csr_array(super().history(query).multiply(taken))

    @classmethod
    def of(cls, events: Interactions, scales: Scales) -> Self:
        return cls(links=eye_array(events.n_items, dtype=np.float32, format="csr"))


@dataclass(frozen=True, eq=False, kw_only=True)
class FriendsLately(Neighbours):
    """What the user's friends took lately: links from each user to their recent items."""

    of_friends: bool = True

    @classmethod
    def of(cls, events: Interactions, scales: Scales) -> Self:
        recent = events.select(events.liked & (scales.age(events) < 4))
        entries = halved(scales.age(recent), 1), (recent.user, recent.item)
        links = csr_array(entries, events.shape, dtype=np.float32)
        return cls(links=scale_rows(links, (1 + links.sum(axis=1)) ** -0.5))

    def votes(self, query: Query, seen: csr_array) -> csr_array:
        damping = np.maximum(row_sizes(query.friends), 1) ** -0.5
        return scale_rows(query.friends, self.strength(query) * damping)


@dataclass(frozen=True, eq=False, kw_only=True)
class Attributes(Neighbours):
    """The dot product of an item's attributes with the sum of those of the user's items.

    The rows of `links` are the attributes.
    """

    names: Sequence[str]

    @cached_property
    def of_items(self) -> csr_array:
        """Items by attributes."""
        return self.links.T.tocsr()

    @cached_property
    def inputs(self) -> csr_array:
        """What each item adds to its user's attributes. A rare attribute says more of a taste."""
        shares = np.maximum(row_sizes(self.links), 1) / self.links.shape[1]
        return scale_columns(self.of_items, shares**-0.25)

    @cached_property
    def lengths(self) -> np.ndarray:
        """Each item's factor, which offsets a cosine's bias towards items with few attributes."""
        return (1 + row_sizes(self.of_items)) ** np.float32(0.2)

    @cached_property
    def scaled_links(self) -> csr_array:
        return scale_columns(self.links, self.lengths * (1 if self.scale is None else self.scale))

    def votes(self, query: Query, seen: csr_array) -> csr_array:
        return scale_rows(self.history(query) @ self.inputs, self.strength(query))


@dataclass(frozen=True, eq=False, kw_only=True)
class Friends(Part):
    """The votes of the user's f friends for the items that they have.

    A friend with m items gives each `m ** -friend_power`; the sum is multiplied by
    `f ** -power` and by the item's entry in `values`.
    """

    values: np.ndarray
    power: float = 0.5
    friend_power: float = 0.5

    def votes(self, query: Query, seen: csr_array) -> csr_array:
        """These users by the model's users: what each friend's vote weighs."""
        friends = query.friends
        sizes = seen.indptr[friends.indices + 1] - seen.indptr[friends.indices]
        weights = friends.data * np.maximum(sizes, 1).astype(np.float32) ** -self.friend_power
        damping = np.maximum(row_sizes(friends), 1) ** -self.power
        votes = with_data(friends, weights)
        return scale_rows(votes, self.strength(query) * damping)

    @property
    def scaled_values(self) -> np.ndarray:
        return self.values if self.scale is None else self.values * self.scale

    def sparse_scores(self, query: Query, seen: csr_array) -> csr_array:
        return scale_columns(self.votes(query, seen) @ seen, self.scaled_values)


AnyPart = Factors | Bias | Neighbours | Friends
Counted = Transitions | OwnItems | FriendsLately
"""The parts whose links are counted from the events, and so counted again by an update."""
