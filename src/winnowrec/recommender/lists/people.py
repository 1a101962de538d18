"""Whom a user may know or want to follow, from their ties and their taste together.

A few sparse walks from the user find the candidates. The weights of those walks are learned from
the model's own ties, by hiding some and finding them again.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.sparse import csr_array, triu

from winnowrec.core.metrics import Lists
from winnowrec.core.sparse import largest_in_rows, row_sizes, scale_columns, scale_rows, take_rows
from winnowrec.recommender.graphs import Graphs

_FAN_OUT = 500  # a walk leaves a hub or a popular item by at most this many edges
_CLOSEST = 30  # users from whom a walk takes one more step
_CANDIDATES = 60  # from each walk
_BLOCK = 128  # users
_HIDDEN, _EXAMPLES, _NEWTON_STEPS = 0.15, 1000, 8
_PRIOR = 3.0  # how strongly the weights are held to their start


@dataclass(frozen=True, eq=False)
class Walks:
    """The graphs that lead from a user to other people. No walk visits a discounted account."""

    ties: csr_array
    seen: csr_array
    counts: np.ndarray
    """1 for each account, or 0 if it is discounted."""
    directed: bool
    distrust: csr_array | None = None

    @cached_property
    def _barred(self) -> csr_array:
        """Whom each user is never offered: present friends, and either side of a distrust."""
        return self.ties if self.distrust is None else self.ties + self.distrust + self.distrust.T

    @cached_property
    def _followers(self) -> csr_array:
        return scale_columns(self.ties.T.tocsr(), self.counts)

    @cached_property
    def _friends(self) -> csr_array:
        """Ties in either direction."""
        return scale_columns(self.ties, self.counts).maximum(self._followers)

    @cached_property
    def degrees(self) -> np.ndarray:
        """Each user's followers."""
        return self._followers.sum(axis=1)

    @cached_property
    def _onward(self) -> tuple[csr_array, csr_array]:
        """One step along a tie in either direction, and one step to someone who is followed."""
        degrees = self._friends.sum(axis=1) + 1

        def step(ties: csr_array) -> csr_array:
            kept = largest_in_rows(scale_columns(ties, degrees * self.counts), _FAN_OUT)
            return scale_columns(kept, 1 / degrees)

        return step(self._friends), step(self.ties)

    @cached_property
    def _tastes(self) -> tuple[csr_array, csr_array]:
        """Users' idf-weighted histories of unit length, and the same by item."""
        popularity = self.counts @ self.seen
        tastes = scale_columns(self.seen, np.log((self.counts.sum() + 2) / (popularity + 1)))
        tastes = scale_rows(tastes, np.maximum(tastes.power(2).sum(axis=1), 1e-9) ** -0.5)
        return tastes, largest_in_rows(scale_rows(tastes, self.counts).T.tocsr(), _FAN_OUT)

    def reach(self, users: np.ndarray) -> list[csr_array]:
        """For each kind of walk, these users by all users: how strongly it leads there."""
        (either, forward), (tastes, holders) = self._onward, self._tastes
        friends, degrees = take_rows(self._friends, users), row_sizes(self._friends) + 1
        shared = scale_columns(friends, 1 / degrees) @ either
        alike = take_rows(tastes, users) @ holders
        walks = [shared, alike, scale_columns(friends, degrees**-0.25) @ either]
        for walk in (shared, alike):
            closest = largest_in_rows(_without_self(walk, users), _CLOSEST)
            walks.append(scale_columns(closest, degrees**-0.5) @ forward)
        if self.directed:
            followed = scale_columns(take_rows(self.ties, users), self.counts * degrees**-0.5)
            walks += [followed @ forward, take_rows(self._followers, users)]
        return walks

    def candidates(
        self, users: np.ndarray, count: int, closed: np.ndarray
    ) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """For each user, the best `count` strangers of each walk, and their features as rows.

        Nobody who is `closed` is among them.
        """
        popular = np.argsort(-(self.degrees * ~closed), kind="stable")[:count]
        popular = popular[self.degrees[popular] > 0]
        is_open, spare = ~closed, np.zeros(len(closed), np.float32)
        sizes = np.log1p([self.degrees, row_sizes(self.seen)])
        for start in range(0, len(users), _BLOCK):
            walks = self.reach(block := users[start : start + _BLOCK])
            for row, user in enumerate(block.tolist()):
                known = np.append(_row(self._barred, user)[0], user)
                is_open[known] = False
                rows = [_row(walk, row) for walk in walks]
                tops = [_strongest(at, values * is_open[at], count) for at, values in rows]
                people = np.unique(np.concatenate([popular[is_open[popular]], *tops]))
                is_open[known] = ~closed[known]
                strengths = np.empty((len(rows), len(people)), np.float32)
                for strength, (at, values) in zip(strengths, rows, strict=True):
                    spare[at] = values
                    strength[:] = spare[people]
                    spare[at] = 0
                yield people, _features(strengths, sizes[:, people], sizes[:, user, None])


def _features(strengths: np.ndarray, theirs: np.ndarray, own: np.ndarray) -> np.ndarray:
    """Candidates by features: their sizes, how those differ from the user's, and each walk."""
    relative = strengths / (strengths.max(axis=1, keepdims=True, initial=0) + 1e-9)
    sizes = [theirs, np.abs(theirs - own)]
    return np.concatenate([*sizes, np.sqrt(relative), relative, np.log(strengths + 0.01)]).T


def _start(width: int) -> np.ndarray:
    """The weights before any learning: every walk counts alike, and followers break ties."""
    weights = np.zeros(width)
    weights[0], weights[4 : 4 + (width - 4) // 3] = 0.1, 1
    return weights


@dataclass(frozen=True, eq=False)
class People:
    """Suggests friends to a model's users."""

    graphs: Graphs
    directed: bool = False

    @cached_property
    def _suspect(self) -> np.ndarray:
        discounted = self.graphs.discounted
        return np.zeros(self.graphs.seen.shape[0], bool) if discounted is None else discounted

    def _walks_on(self, ties: csr_array) -> Walks:
        graphs, counts = self.graphs, (~self._suspect).astype(np.float32)
        return Walks(ties, graphs.seen, counts, self.directed, graphs.distrust)

    @cached_property
    def _walks(self) -> Walks:
        ties, users = self.graphs.social, len(self._suspect)
        return self._walks_on(csr_array((users, users), dtype=np.float32) if ties is None else ties)

    @cached_property
    def _weights(self) -> np.ndarray:
        """The weights under which the hidden ties of a sample of users are the most likely."""
        random, ties = np.random.default_rng(0), self._walks.ties
        hidden = csr_array(ties if self.directed else triu(ties), copy=True)
        hidden.data *= random.random(hidden.nnz) < _HIDDEN
        hidden = hidden if self.directed else hidden + hidden.T
        hidden.eliminate_zeros()
        users = np.flatnonzero((row_sizes(hidden) > 0) & ~self._suspect)
        users = random.permutation(users)[:_EXAMPLES]
        found = self._walks_on(ties - hidden).candidates(users, _CANDIDATES, self._suspect)
        examples = [
            (features, wanted / wanted.sum())
            for user, (people, features) in zip(users.tolist(), found, strict=True)
            if (wanted := np.isin(people, _row(hidden, user)[0])).any()
        ]
        return _softmax_regression(examples, _start(4 + 3 * (7 if self.directed else 5)))

    def suggest(self, users: np.ndarray, k: int, banned: np.ndarray | None = None) -> Lists:
        """The best `k` people for each of these users, all by position.

        A list never holds the user, someone they are tied to already or at odds with, a discounted
        account or one that is `banned`. A score is the estimated chance that the user's next tie
        is to that person.
        """
        closed = self._suspect.copy()
        if banned is not None:
            closed[banned] = True
        none = np.empty(0, np.int64)
        pieces = [Lists(none, none, none, np.empty(0, np.float32))]
        found = self._walks.candidates(users, max(k, _CANDIDATES), closed)
        for row, (people, features) in enumerate(found):
            chances = _softmax(features @ self._weights).astype(np.float32)
            top = np.argsort(-chances, kind="stable")[:k]
            pieces.append(
                Lists(np.full(len(top), row), people[top], np.arange(len(top)), chances[top])
            )
        return Lists.joined(pieces)


def _softmax_regression(
    examples: list[tuple[np.ndarray, np.ndarray]], start: np.ndarray
) -> np.ndarray:
    """Newton's method. Each example has candidates' features, and a distribution over them."""

    def loss(weights: np.ndarray) -> float:
        logs = (wanted @ np.log(_softmax(rows @ weights) + 1e-30) for rows, wanted in examples)
        return _PRIOR / 2 * np.square(weights - start).sum() - sum(logs)

    weights, least = start, loss(start)
    for _ in range(_NEWTON_STEPS):
        gradient, hessian = _PRIOR * (weights - start), _PRIOR * np.eye(len(start))
        for rows, wanted in examples:
            chances = _softmax(rows @ weights)
            centred = rows - chances @ rows
            gradient -= wanted @ centred
            hessian += centred.T * chances @ centred
        step = np.linalg.solve(hessian, gradient)
        while (reached := loss(weights - step)) > least:
            step /= 2
        weights, least = weights - step, reached
    return weights


def _softmax(logits: np.ndarray) -> np.ndarray:
    powers = np.exp(logits - logits.max(initial=-np.inf))
    return powers / powers.sum()


def _row(matrix: csr_array, row: int) -> tuple[np.ndarray, np.ndarray]:
    span = slice(matrix.indptr[row], matrix.indptr[row + 1])
    return matrix.indices[span], matrix.data[span]


def _strongest(at: np.ndarray, values: np.ndarray, count: int) -> np.ndarray:
    """The places of the `count` largest positive values."""
    if len(at) > count:
        top = np.argpartition(values, -count)[-count:]
        at, values = at[top], values[top]
    return at[values > 0]


def _without_self(walk: csr_array, users: np.ndarray) -> csr_array:
    others = walk.indices != np.repeat(users, np.diff(walk.indptr))
    return csr_array((walk.data * others, walk.indices, walk.indptr), walk.shape)
