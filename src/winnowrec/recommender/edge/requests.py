"""The one resolver of requests: ids to positions, for the library and the server alike."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from scipy.sparse import csr_array

from winnowrec.core.errors import DataError, SettingsError
from winnowrec.core.sparse import ones_at
from winnowrec.data.ids import Ids
from winnowrec.data.interactions import Interactions
from winnowrec.data.io.columns import listed
from winnowrec.data.pairs import Pairs
from winnowrec.recommender.edge.records import Entry, as_latest, history_pairs
from winnowrec.recommender.lists.caps import Caps
from winnowrec.recommender.lists.shelf import MaxPer, Where

if TYPE_CHECKING:
    from winnowrec.recommender.fitted import Recommender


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

    def __len__(self) -> int:
        return len(self.labels)

    def select(self, rows: slice) -> "Audience":
        if rows.stop - rows.start == len(self):
            return self
        history = self.history.of_users(np.arange(rows.start, rows.stop)) if self.history else None
        friends = None if self.friends is None else self.friends[rows]
        return Audience(self.labels[rows], self.known[rows], history or None, friends)


@dataclass(frozen=True, eq=False)
class Filters:
    """What the lists of an audience may hold."""

    banned: np.ndarray | None = None
    """The positions that nobody gets."""
    denied: csr_array | None = None
    """The audience by items: what each user must not get."""
    allowed: csr_array | None = None
    """The audience by items. A user who has entries gets only those items."""
    closed: np.ndarray | None = None
    """Marks the users whose own allow list has no known item, and who so get nothing."""
    caps: Caps | None = None
    repeats: bool = False

    def select(self, rows: slice) -> "Filters":
        names = [n for n in ("denied", "allowed", "closed") if getattr(self, n) is not None]
        return replace(self, **{name: getattr(self, name)[rows] for name in names})


@dataclass(frozen=True, eq=False)
class Resolver:
    """Looks up the ids of one request. The library warns of `unknown`, and the server counts it."""

    model: "Recommender"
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

    def history(self, entries: Mapping[str, Iterable[Entry]]) -> Pairs:
        """Each user's items, or records with `item` and any of `time`, `event` and `rating`."""
        return history_pairs(entries, self.model.reading)

    def audience(self, named: list[str], history: Pairs | None, friends: Pairs | None) -> Audience:
        """Everyone who is named, or who has rows in `history` or `friends`."""
        users, items = self.model.users, self.model.items
        tables = [table for table in (history, friends) if table is not None]
        everyone = [*named, *(user for table in tables for user in table.users)]
        labels = list(dict.fromkeys(spelled(users, everyone)))
        known = users.find(labels)
        events = ties = None
        if history is not None:
            item = self.find(items, history.items, "history", history.events.item)
            shape = len(labels), len(items)
            events = as_latest(history.events, self.model).without("row")
            events = events.reindexed(places(history.users, labels), item, shape)
        if friends is not None:
            first, second = friends.events.user, friends.events.item
            user = places(friends.users, labels)[first]
            friend = self.find(users, friends.items, "friends", second)[second]
            if not self.model.directed:
                user = np.concatenate([user, places(friends.items, labels)[second]])
                friend = np.concatenate([friend, users.find(friends.users)[first]])
            friend[friend == known[user]] = -1
            ties = ones_at(user, friend, (len(labels), len(users)))
        return Audience(labels, known, events, ties)

    def filters(
        self,
        labels: list[str],
        *,
        allow: list[str] | Pairs | None = None,
        deny: list[str] | Pairs | None = None,
        where: Where | None = None,
        max_per: MaxPer | None = None,
        repeats: bool = False,
        what: str = "item",
    ) -> Filters:
        """The filters for the lists of these users.

        Args:
            labels: Who gets lists, in the order of the audience.
            allow: The only ids to list, for everyone or, as pairs, for the users named.
            deny: The ids never to list, in the same forms.
            where: Conditions on the items' attributes.
            max_per: Limits on how many items of a list share a value.
            repeats: Whether lists may hold what a user has already taken.
            what: What the lists hold: "item" or "user".
        """
        model = self.model
        ids = model.items if what == "item" else model.users
        if what != "item" and (where or max_per):
            raise SettingsError("--where and --max-per apply to lists of items, not of users.")
        if not isinstance(repeats, bool | np.bool_):
            raise SettingsError(f"repeats is True or False, not {repeats!r}.")
        banned = model.shelf("--where").failing(where) if where else None
        if isinstance(allow, list) or isinstance(deny, list):
            out = np.full(len(ids) + 1, isinstance(allow, list))  # the last entry takes unknown ids
            for name, given in (("allow", allow), ("deny", deny)):
                if isinstance(given, list):
                    out[self.find(ids, given, name)] = name == "deny"
            if banned is not None:
                out[banned] = True
            banned = np.flatnonzero(out[:-1])
        denied = self._by_user(ids, deny, labels, "deny") if isinstance(deny, Pairs) else None
        allowed = closed = None
        if isinstance(allow, Pairs):
            allowed = self._by_user(ids, allow, labels, "allow")
            closed = (places(labels, allow.users) >= 0) & (np.diff(allowed.indptr) == 0)
        if what == "item" and model.router.own_items is not None:  # new users can be items too
            own = ones_at(np.arange(len(labels)), ids.find(labels), (len(labels), len(ids)))
            denied = own if denied is None else denied.maximum(own)
        caps = model.shelf("--max-per").caps(max_per) if max_per else None
        return Filters(banned, denied, allowed, closed, caps, bool(repeats))

    def _by_user(self, ids: Ids, pairs: Pairs, labels: list[str], name: str) -> csr_array:
        user, events = places(pairs.users, labels), pairs.events
        strangers = [pairs.users[at] for at in np.flatnonzero(user < 0)]
        self.find(self.model.users, strangers, f"{name} users")
        item = self.find(ids, pairs.items, name, events.item)
        return ones_at(user[events.user], item[events.item], (len(labels), len(ids)))


def places(labels: list[str], among: list[str]) -> np.ndarray:
    """The place of each label in a list, or -1."""
    return np.arange(len(labels)) if labels == among else Ids(among).find(labels)


def spelled(ids: Ids, labels: list[str]) -> list[str]:
    """The labels, with the model's own `7` in place of a `7.0` that finds it."""
    if not (dotted := [label for label in labels if "." in label]):
        return labels
    found = zip(dotted, ids.find(dotted).tolist(), strict=True)
    own = {label: ids.labels[at] for label, at in found if at >= 0 and label.endswith("0")}
    return [own.get(label, label) for label in labels] if own else labels


def positions(ids: Ids, labels: list[str], what: str) -> np.ndarray:
    """Where these ids are in the model. An unknown one is an error."""
    labels = list(dict.fromkeys(labels))
    found = ids.find(labels)
    if (found < 0).any():
        unknown = [labels[at] for at in np.flatnonzero(found < 0)[:13]]
        raise UnknownIdError(f"The model has no {what} {listed(unknown)}.")
    return found
