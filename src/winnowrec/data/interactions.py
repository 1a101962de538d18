"""Who did what with which item: the one table that travels from the reader to the server."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from enum import IntEnum
from functools import cached_property
from typing import Self

import numpy as np
from scipy.sparse import csr_array

from winnowrec.core.sparse import firsts, of_arrays, pair_keys, row_entries, with_data


class Role(IntEnum):
    """What an event means for the user's lists."""

    TAKEN = 0
    """Bought, played or rated well. A like, listed again only if repeats are asked for."""
    INTEREST = 1
    """Viewed or put in the cart. A like, and the item may still be listed."""
    SHOWN = 2
    """Only put in front of the user. No like, and the item may still be listed."""
    REJECTED = 3
    """Disliked, returned or rated badly. No like, and never listed."""


SIGNAL = "signal "
"""Starts the name of each column that says how strong events were."""

# What a row holds in a column that its own table lacked, where that is not NaN.
_ABSENT = {"event": -1, "role": 0, "row": 0, "update": 0, "undated": 0, "weight": 1, "trust": 1}
_ABSENT["session"] = -1
_ORDERING = {"time", "order", "event", "update"}  # what decides the latest opinion
_IDENTITY = ("rating", "role", "event", "order", "time")  # what tells the events of a pair apart


@dataclass(frozen=True, eq=False)
class Interactions:
    """Events by position, sorted by user and then by item. A pair may occur more than once.

    Users are laid out as the rows of a CSR matrix. Every method carries all of `columns` along,
    so a new column needs no code here beyond its value for a missing cell.

    | Column | Meaning |
    |---|---|
    | `time` | Seconds since 1970, or NaN |
    | `order` | The place in the user's history, where there is no clock |
    | `session` | A hash of its session or basket, which tells one user's apart, or -1 |
    | `rating` | A rating or an amount, or NaN |
    | `signal NAME` | How strong the event was, as by dwell time, or NaN |
    | `event` | The position of the event's type among the data set's types, or -1 |
    | `role` | A `Role`. Without the column, all are `TAKEN`. `role` has those that hold |
    | `row` | The table's data row, counted from 1, or 0 for a generated event |
    | `weight` | What the defence and a model's settings leave of its weight. Without it, 1 |
    | `trust` | The probability that it is no stray. Without the column, 1 |
    | `update` | In a model: the update that brought it, 0 for the fit, -1 if the fit left it out |
    | `undated` | In a model: 1 if it came without a time, and was given that of its update |
    """

    indptr: np.ndarray
    """Where each user's events start, and then where the last user's end."""
    item: np.ndarray
    n_items: int
    columns: Mapping[str, np.ndarray] = field(default_factory=dict)

    @classmethod
    def of(
        cls,
        user: np.ndarray,
        item: np.ndarray,
        shape: tuple[int, int],
        **columns: np.ndarray | None,
    ) -> Self:
        """Events from parallel arrays in any order. Those with a position of -1 are left out.

        The events of one pair keep the order in which they are given.
        """
        given = {name: values for name, values in columns.items() if values is not None}
        keys = pair_keys(user, item)
        if (keys < 0).any() or (keys[1:] < keys[:-1]).any():
            at = np.argsort(keys, kind="stable")[np.count_nonzero(keys < 0) :]
            user, item, given = user[at], item[at], {n: values[at] for n, values in given.items()}
        indptr = np.searchsorted(user, np.arange(shape[0] + 1, dtype=user.dtype)).astype(np.int32)
        return cls(indptr, item.astype(np.int32, copy=False), shape[1], given)

    @classmethod
    def from_matrix(cls, matrix: csr_array) -> Self:
        """One event for each stored entry of a matrix of users by items."""
        matrix = matrix if matrix.has_sorted_indices else matrix.sorted_indices()
        return cls(matrix.indptr, matrix.indices, matrix.shape[1])

    def __len__(self) -> int:
        return len(self.item)

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.indptr) - 1, self.n_items

    @cached_property
    def user(self) -> np.ndarray:
        return np.repeat(np.arange(self.shape[0], dtype=np.int32), np.diff(self.indptr))

    @property
    def time(self) -> np.ndarray | None:
        return self.columns.get("time")

    @property
    def has_clock(self) -> bool:
        """Whether the events have a column of times or of their order."""
        return "time" in self.columns or "order" in self.columns

    @property
    def rating(self) -> np.ndarray | None:
        return self.columns.get("rating")

    @property
    def signals(self) -> list[str]:
        """The names of the columns of signals."""
        return [name for name in self.columns if name.startswith(SIGNAL)]

    @property
    def weight(self) -> np.ndarray:
        """What each event counts for: the product of the columns `weight` and `trust`."""
        return self.column("weight") * self.column("trust")

    @property
    def has_weights(self) -> bool:
        return "weight" in self.columns or "trust" in self.columns

    def column(self, name: str) -> np.ndarray:
        """A column, with every cell missing if these events do not have it."""
        if name in self.columns:
            return self.columns[name]
        return np.full(len(self), _ABSENT.get(name, np.nan), np.int8 if name in _ABSENT else None)

    @cached_property
    def role(self) -> np.ndarray:
        """Each event's role, now that the latest opinion of its pair holds.

        A pair whose latest opinion is a rejection has no likes, and any other has no rejections:
        the overruled events count as only shown. Of two at one moment, the rejection holds, as a
        return does. Ratings with no clock are in the order of their rows.
        """
        role = self.column("role")
        if not (rejected := role == Role.REJECTED).any():
            return role
        pair = np.cumsum(self.first_of_pair) - 1
        against = np.bincount(pair, rejected) > 0
        at = np.flatnonzero(against[pair] & (rejected | (role == Role.TAKEN)))
        clocks = [self.columns[n][at] for n in ("update", "order", "time") if n in self.columns]
        tie = rejected[at] if self.columns.keys() & {"time", "order", "event"} else at
        keys = [tie, *(np.nan_to_num(clock, nan=-np.inf) for clock in clocks), pair[at]]
        latest = at[np.lexsort(keys)][np.roll(firsts(pair[at]), -1)]
        against[pair[latest]] = rejected[latest]
        return np.where(rejected == against[pair], role, np.int8(Role.SHOWN))

    @property
    def liked(self) -> np.ndarray:
        """Which events are likes that hold."""
        return self.role <= Role.INTEREST

    @cached_property
    def matrix(self) -> csr_array:
        """Users by items, with a one for each pair that has a like, in the order of `pairs`."""
        return self.ones(self.liked if "role" in self.columns else None)

    def ones(self, mask: np.ndarray | None = None) -> csr_array:
        """Users by items, with a one for each pair that has an event where `mask` is true."""
        some = self if mask is None else self.only().select(mask)
        if not (first := some.first_of_pair).all():
            some = some.only().select(first)
        return of_arrays(np.ones(len(some), np.float32), some.item, some.indptr, self.n_items)

    def heaviest(self, mask: np.ndarray) -> csr_array:
        """`ones`, with the highest weight among those events of each pair."""
        if not self.has_weights:
            return self.ones(mask)
        some = self.only("weight", "trust").select(mask)
        highest = np.maximum.reduceat(some.weight, np.flatnonzero(some.first_of_pair))
        return with_data(some.ones(), highest.astype(np.float32))

    @property
    def first_of_pair(self) -> np.ndarray:
        """Marks the first event of each pair."""
        first = firsts(self.item)
        first[self.indptr[self.indptr < len(first)]] = True
        return first

    def pairs(self) -> Self:
        """One event for each pair that has a like: its highest rating, earliest time and row."""
        likes = self if (liked := self.liked).all() else self.select(liked)
        if (first := likes.first_of_pair).all():
            return likes
        starts, pairs = np.flatnonzero(first), likes.select(first)
        highest = {"rating", *self.signals}
        merged = {
            name: (np.fmax if name in highest else np.fmin).reduceat(values, starts)
            for name, values in likes.columns.items()
            if name != "event"
        }
        return replace(pairs, columns=merged)

    def only(self, *names: str) -> Self:
        """The same events with only these columns. Roles are settled if their order is lost."""
        columns = {name: values for name, values in self.columns.items() if name in names}
        if "role" in columns and (self.columns.keys() - columns.keys()) & _ORDERING:
            columns["role"] = self.role
        return self._with(columns)

    def without(self, *names: str) -> Self:
        """The same events without these columns."""
        return self.only(*(self.columns.keys() - set(names)))

    def with_columns(self, **columns: np.ndarray) -> Self:
        """The same events with these columns added or replaced."""
        return self._with({**self.columns, **columns})

    def _with(self, columns: Mapping[str, np.ndarray]) -> Self:
        """Other columns for the same events, which share `user` rather than hold it twice."""
        events = type(self)(self.indptr, self.item, self.n_items, columns)
        if "user" in vars(self):
            vars(events)["user"] = self.user
        return events

    def weighted(self, weights: np.ndarray | None) -> Self:
        """The same events with these weights, which need no column if they are all 1."""
        if weights is None or (weights == 1).all():
            return self.without("weight")
        return self.with_columns(weight=weights.astype(np.float32))

    def trusting(self) -> Self:
        """The same events, with none doubted as a stray."""
        return self.without("trust") if "trust" in self.columns else self

    def select(self, mask: np.ndarray) -> Self:
        """The events where `mask` is true. Users and items keep their positions."""
        if len(at := np.flatnonzero(mask)) == len(self):
            return self
        return self._take(at, np.searchsorted(at, self.indptr).astype(np.int32))

    def of_users(self, users: np.ndarray) -> Self:
        """These users' events, as users 0, 1, 2 and so on. A user at -1 has none."""
        return self._take(*row_entries(self.indptr, users))

    def _take(self, at: np.ndarray, indptr: np.ndarray) -> Self:
        columns = {name: values[at] for name, values in self.columns.items()}
        return type(self)(indptr, self.item[at], self.n_items, columns)

    def reindexed(self, users: np.ndarray, items: np.ndarray, shape: tuple[int, int]) -> Self:
        """The events with user u at `users[u]` and item i at `items[i]`. -1 drops an event."""
        return self.of(users[self.user], items[self.item], shape, **self.columns)

    def union(self, other: Self) -> Self:
        """These events, and those of `other` that they do not hold."""
        return self.joined(other.select(~self.holds(other)))

    def joined(self, other: Self) -> Self:
        """The events of both, in the larger of the two shapes, with each pair's in time order."""
        shape = max(self.shape[0], other.shape[0]), max(self.n_items, other.n_items)
        at = np.searchsorted(self._keys(), other._keys(), side="right")

        def both(own: np.ndarray, new: np.ndarray) -> np.ndarray:
            return np.insert(own.astype(np.result_type(own, new), copy=False), at, new)

        names = dict.fromkeys([*self.columns, *other.columns])
        columns = {name: both(self.column(name), other.column(name)) for name in names}
        events = self.of(both(self.user, other.user), both(self.item, other.item), shape, **columns)
        if events.has_clock:
            keys = events._keys()
            touched = _positions_of(keys, other._keys())
            cells = [
                np.nan_to_num(columns[n][touched], nan=np.inf) for n in _IDENTITY if n in names
            ]
            ordered = touched[np.lexsort([*cells, keys[touched]])]
            for values in events.columns.values():
                values[touched] = values[ordered]
        return events

    def shares_pair_with(self, other: Self) -> np.ndarray:
        """Marks the events whose pair `other` has too."""
        shared = np.zeros(len(self), bool)
        shared[_positions_of(self._keys(), other._keys())] = True
        return shared

    def holds(self, other: Self) -> np.ndarray:
        """For each event of `other`, whether an equal event here is matched with it.

        Events are equal if they agree in every column that both sides have. Each event here is
        matched at most once.
        """
        own_keys, new_keys = self._keys(), other._keys()
        own = _positions_of(own_keys, new_keys)
        cells = [np.concatenate([own_keys[own], new_keys])]
        for name in _IDENTITY:
            # A column that one side lacks cannot tell events apart, but a missing role is TAKEN.
            if name == "role" or (name in self.columns and name in other.columns):
                both = np.concatenate([self.column(name)[own], other.column(name)])
                cells.append(np.nan_to_num(both, nan=-np.inf))
        order = np.lexsort(cells)  # stable, so our events come first among equal ones
        group = np.cumsum(np.any([firsts(values[order]) for values in cells], axis=0)) - 1
        sizes, ours = np.bincount(group), np.bincount(group, order < len(own))
        place = np.arange(len(order)) - (np.cumsum(sizes) - sizes)[group]
        held = np.empty(len(order), bool)
        held[order] = place < 2 * ours[group]
        return held[len(own) :]

    def _keys(self) -> np.ndarray:
        return pair_keys(self.user, self.item)


def _positions_of(keys: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    """The positions of the sorted `keys` that are among the sorted `wanted`."""
    wanted = wanted[firsts(wanted)]
    bounds = np.stack([np.searchsorted(keys, wanted, side) for side in ("left", "right")], 1)
    return row_entries(bounds.ravel(), np.arange(0, bounds.size, 2))[0]
