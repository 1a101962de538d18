"""The one resolver of requests: ids to positions, for the library and the server alike."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from winnowrec.core.errors import DataError
from winnowrec.core.sparse import ones_at
from winnowrec.data.ids import Ids
from winnowrec.data.interactions import Interactions
from winnowrec.data.io.columns import listed
from winnowrec.data.pairs import Pairs


class UnknownIdError(DataError):
    """The model has no such user or item."""


class Unknown(NamedTuple):
    """The ids in one field of a request that the model does not have."""

    labels: list[str]
    rows: int
    """How many of the field's rows name them."""
    given: int
    """How many rows the field has."""


@dataclass(frozen=True, eq=False)
class Audience:
    """The users who get lists, and the rows that the caller gave for them."""

    labels: list[str]
    known: np.ndarray
    """Each user's position in the model, or -1."""
    history: Interactions | None = None
    friends: csr_array | None = None

    def block(self, rows: slice) -> tuple[np.ndarray, Interactions | None, csr_array | None]:
        """The arguments of `Router.resolve` for some of the users."""
        history = self.history and self.history.of_users(np.arange(rows.start, rows.stop))
        return (
            self.known[rows],
            history or None,
            None if self.friends is None else self.friends[rows],
        )


@dataclass(frozen=True, eq=False)
class Resolver:
    """Looks up the ids of one request. The library warns of `unknown`, and the server counts it."""

    users: Ids
    items: Ids
    directed: bool = False
    unknown: dict[str, Unknown] = field(default_factory=dict)

    def find(
        self, ids: Ids, labels: list[str], name: str, rows: np.ndarray | None = None
    ) -> np.ndarray:
        """The position of each label, or -1. `rows` gives the label of each row of the field."""
        found = ids.find(labels)
        if (missing := found < 0).any():
            of_rows = missing if rows is None else missing[rows]
            names = list(dict.fromkeys(labels[at] for at in np.flatnonzero(missing)))
            self.unknown[name] = Unknown(names, int(of_rows.sum()), len(of_rows))
        return found

    def audience(self, named: list[str], history: Pairs | None, friends: Pairs | None) -> Audience:
        """Everyone who is named, or who has rows in `history` or `friends`."""
        tables = [table for table in (history, friends) if table is not None]
        labels = list(dict.fromkeys([*named, *(user for table in tables for user in table.users)]))
        row, known = dict(zip(labels, range(len(labels)), strict=True)), self.users.find(labels)

        def rows(users: list[str]) -> np.ndarray:
            return np.fromiter((row.get(user, -1) for user in users), np.int64)

        events = ties = None
        if history is not None:
            item = self.find(self.items, history.items, "history", history.events.item)
            shape = len(labels), len(self.items)
            events = history.events.reindexed(rows(history.users), item, shape)
        if friends is not None:
            first, second = friends.events.user, friends.events.item
            user = rows(friends.users)[first]
            friend = self.find(self.users, friends.items, "friends", second)[second]
            if not self.directed:
                user = np.concatenate([user, rows(friends.items)[second]])
                friend = np.concatenate([friend, self.users.find(friends.users)[first]])
            friend[friend == known[user]] = -1
            ties = ones_at(user, friend, (len(labels), len(self.users)))
        return Audience(labels, known, events, ties)

    def banned(
        self, ids: Ids, allow: list[str] | None, deny: list[str] | None
    ) -> np.ndarray | None:
        """The positions outside `allow` or inside `deny`."""
        if allow is None and deny is None:
            return None
        out = np.full(len(ids), allow is not None)
        for name, labels, value in (("allow", allow, False), ("deny", deny, True)):
            found = self.find(ids, labels or [], name)
            out[found[found >= 0]] = value
        return np.flatnonzero(out)


def positions(ids: Ids, labels: list[str], what: str) -> np.ndarray:
    """Where these ids are in the model. An unknown one is an error."""
    labels = list(dict.fromkeys(labels))
    found = ids.find(labels)
    if (found < 0).any():
        unknown = [labels[at] for at in np.flatnonzero(found < 0)[:13]]
        raise UnknownIdError(f"The model has no {what} {listed(unknown)}.")
    return found
