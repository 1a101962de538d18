"""What the engine is asked for, all by position."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
from scipy.sparse import csr_array, vstack

from winnowrec.core.sparse import entry_rows, ones_in_rows, row_starts, scale_rows, take_rows
from winnowrec.data.interactions import Interactions

_FEW = 8  # with under one item in so many banned, scattered writes are cheaper than a whole pass


@dataclass(frozen=True, eq=False)
class Audience:
    """The users who get lists, and the rows that the caller gave for them."""

    known: np.ndarray
    """Each user's position in the model, or -1."""
    history: Interactions | None = None
    friends: csr_array | None = None
    as_items: np.ndarray | None = None
    """Where the items are the users: each one's own position among the items, or -1."""
    segments: csr_array | None = None
    """The users by segments, if the model has any."""

    def __len__(self) -> int:
        return len(self.known)

    def select(self, rows: slice) -> "Audience":
        if len(range(len(self))[rows]) == len(self):
            return self
        at = np.arange(len(self))[rows]
        return Audience(
            self.known[at],
            self.history.of_users(at) or None if self.history else None,
            None if self.friends is None else take_rows(self.friends, at),
            None if self.as_items is None else self.as_items[at],
            None if self.segments is None else take_rows(self.segments, at),
        )

    @property
    def kind(self) -> tuple[object, ...]:
        """Equal for the audiences that can be `stacked`."""
        return frozenset(self.history.columns) if self.history else None, self.friends is None

    @classmethod
    def stacked(cls, singles: Sequence[Self]) -> Self:
        """One audience from some of one `kind`, each of one user."""
        if len(singles) == 1:
            return singles[0]
        first, history, friends, as_items, segments = singles[0], None, None, None, None
        if first.history:
            told = [single.history for single in singles if single.history]
            items = [own.item for own in told]
            columns = {n: np.concatenate([own.columns[n] for own in told]) for n in told[0].columns}
            history = Interactions(
                row_starts(items), np.concatenate(items), told[0].n_items, columns
            )
        if first.friends is not None:
            friends = csr_array(vstack([single.friends for single in singles], format="csr"))
        if first.as_items is not None:
            as_items = np.concatenate([single.as_items for single in singles])
        if first.segments is not None:
            own = [one.segments.indices for one in singles if one.segments is not None]
            segments = ones_in_rows(own, first.segments.shape[1])
        known = np.concatenate([single.known for single in singles])
        return cls(known, history, friends, as_items, segments)


class Caps(NamedTuple):
    """Groups of items, and how many of each group a list may hold."""

    of_items: csr_array
    """Items by groups. An item may be in several groups, or in none."""
    members: csr_array
    """Groups by items."""
    limits: np.ndarray


class Reserve(NamedTuple):
    """Of a list's first n places, at least `share * n`, rounded, hold the reserved items."""

    share: float
    others: np.ndarray
    """The positions of the items that are not reserved."""
    if_suited: bool = False
    """Whether an item needs a link with the user's own, such as an attribute in common."""


@dataclass(frozen=True, eq=False)
class Filters:
    """What the lists of an audience may hold."""

    banned: np.ndarray | None = None
    """The positions that nobody gets."""
    denied: csr_array | None = None
    """The audience by items: what each user must not get."""
    restricted: np.ndarray | None = None
    """Marks the users who get only what their row of `allowed` has."""
    allowed: csr_array | None = None
    caps: Caps | None = None

    def select(self, rows: np.ndarray | slice) -> "Filters":
        if self.denied is None and self.allowed is None:
            return self
        own = {name: getattr(self, name) for name in ("denied", "restricted", "allowed")}
        own = {name: value[rows] for name, value in own.items() if value is not None}
        return replace(self, **own)

    def banning(self, more: np.ndarray | None) -> "Filters":
        """These filters, with more positions that nobody gets."""
        if more is None or not len(more):
            return self
        return replace(self, banned=more if self.banned is None else np.append(self.banned, more))

    def denying(self, more: csr_array | None) -> "Filters":
        """These filters, with more that each user must not get."""
        if more is None:
            return self
        denied = more if self.denied is None else self.denied.maximum(more)
        return Filters(self.banned, denied, self.restricted, self.allowed, self.caps)

    def allowing(self, only: csr_array) -> "Filters":
        """These filters, with each user held to their row of `only` too."""
        if self.allowed is not None and self.restricted is not None:
            only = scale_rows(only, ~self.restricted) + only.multiply(self.allowed)
        return replace(self, restricted=np.ones(only.shape[0], bool), allowed=only)

    def apply(self, scores: np.ndarray) -> None:
        """Give minus infinity to whatever a list must not hold. The caps are not applied."""
        if self.allowed is not None:
            at = entry_rows(self.allowed), self.allowed.indices
            kept = scores[at]
            scores[self.restricted] = -np.inf
            scores[at] = kept
        if self.denied is not None:
            scores[entry_rows(self.denied), self.denied.indices] = -np.inf
        if self.banned is not None and len(self.banned) * _FEW < scores.shape[1]:
            scores[:, self.banned] = -np.inf
        elif self.banned is not None:
            penalty = np.zeros(scores.shape[1], scores.dtype)
            penalty[self.banned] = -np.inf
            scores += penalty


NO_FILTERS = Filters()


@dataclass(frozen=True, eq=False)
class Request:
    """The best `k` items for each of an audience."""

    audience: Audience
    k: int
    filters: Filters = NO_FILTERS
    repeats: bool = False
    """Whether lists may hold what a user has already taken."""
    again: bool = False
    """Whether they hold nothing else."""
    reserve: Reserve | None = None
    """Without one, new items get the model's own share."""

    def select(self, rows: slice) -> "Request":
        if rows.stop - rows.start == len(self.audience):
            return self
        return replace(self, audience=self.audience.select(rows), filters=self.filters.select(rows))

    @property
    def kind(self) -> tuple[object, ...]:
        """Equal for the requests that can be `stacked`."""
        caps = self.filters.caps
        limits = caps and (id(caps.of_items), caps.limits.tobytes())
        reserve = self.reserve and (self.reserve.share, id(self.reserve.others))
        return self.audience.kind, self.repeats, self.again, limits, reserve

    @classmethod
    def stacked(cls, singles: Sequence[Self], items: int) -> Self:
        """One request from some of one `kind`, each for one user and with no filter by user."""
        if len(singles) == 1:
            return singles[0]
        none = np.empty(0, np.int32)
        banned = [none if one.filters.banned is None else one.filters.banned for one in singles]
        denied = ones_in_rows(banned, items)
        filters = Filters(denied=denied if denied.nnz else None, caps=singles[0].filters.caps)
        audience = Audience.stacked([one.audience for one in singles])
        return replace(singles[0], audience=audience, k=max(r.k for r in singles), filters=filters)
