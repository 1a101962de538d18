"""The one resolver of requests: ids to positions, for the library and the server alike."""

import re
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csr_array

from winnowrec.core.errors import DataError, SettingsError
from winnowrec.core.sparse import ones_at
from winnowrec.data.ids import Ids
from winnowrec.data.io.columns import listed
from winnowrec.data.pairs import Pairs
from winnowrec.recommender.changes.merging import as_latest
from winnowrec.recommender.explanation import Explanation
from winnowrec.recommender.lists.engine import Explained
from winnowrec.recommender.lists.item_table import MaxPer, Where, values_by_column
from winnowrec.recommender.lists.request import NO_FILTERS, Audience, Filters, Reserve
from winnowrec.recommender.lists.routing import SOURCES
from winnowrec.recommender.snapshot import Snapshot

_RESERVE = re.compile(r"\s*([0-9]{1,9})\s*(%?)\s*:(.+)", re.DOTALL)


class UnknownIdError(DataError):
    """The model has no such user or item."""


class Unknown(NamedTuple):
    """The ids in one field of a request that the model does not have."""

    labels: list[str]
    rows: int
    """How many of the field's rows name them."""
    given: int
    """How many rows the field has."""


class Rules(NamedTuple):
    """What lists may hold, by id."""

    allow: Any = None
    """The only ids to list: a list for everyone, or `Pairs` for the users named."""
    deny: Any = None
    """The ids never to list, in the same forms."""
    where: Where | None = None
    max_per: MaxPer | None = None
    reserve: str | None = None
    again: bool = False


@dataclass(frozen=True, eq=False)
class Resolver:
    """Looks up the ids of one request. The library warns of `unknown`, and the server counts it."""

    model: Snapshot
    unknown: dict[str, Unknown] = field(default_factory=dict)

    def ids(self, what: str) -> Ids:
        return self.model.items if what == "item" else self.model.users

    def positions(self, what: str, labels: list[str]) -> np.ndarray:
        """Where these distinct items or users are in the model. An unknown one is an error."""
        labels = list(dict.fromkeys(labels))
        found = self.ids(what).find(labels)
        if (found < 0).any():
            unknown = [labels[at] for at in np.flatnonzero(found < 0)[:13]]
            raise UnknownIdError(f"The model has no {what} {listed(unknown)}.")
        return found

    def find(
        self, what: str, labels: list[str], name: str, rows: np.ndarray | None = None
    ) -> np.ndarray:
        """The position of each label, or -1. `rows` gives the label of each row of the field."""
        found = self.ids(what).find(labels)
        if (missing := found < 0).any():
            of_rows = missing if rows is None else missing[rows]
            names = list(dict.fromkeys(labels[at] for at in np.flatnonzero(missing)))
            self.unknown[name] = Unknown(names, int(of_rows.sum()), len(of_rows))
        return found

    def audience(
        self,
        named: list[str],
        history: Pairs | None = None,
        friends: Pairs | None = None,
        attributes: Where | None = None,
    ) -> tuple[list[str], Audience]:
        """Everyone who is named, or who has rows in `history` or `friends`, with their ids."""
        model, users = self.model, self.model.users
        tables = [table for table in (history, friends) if table is not None]
        everyone = [*named, *(user for table in tables for user in table.users)]
        labels = list(dict.fromkeys(users.spelled(everyone)))
        audience = model.audience_at(known := users.find(labels), labels)
        if history is not None:
            model.router.require_fold_in("recommend from a history")
            item = self.find("item", history.items, "history", history.events.item)
            events = as_latest(history.events, model.graphs, model.reading, in_order=True)
            shape = len(labels), len(model.items)
            events = events.without("row").reindexed(places(history.users, labels), item, shape)
            audience = replace(audience, history=events)
        if friends is not None:
            ties = friends.events.select(friends.events.liked)
            first, second = ties.user, ties.item
            user = places(friends.users, labels)[first]
            friend = self.find("user", friends.items, "friends", second)[second]
            if not model.directed:
                user = np.concatenate([user, places(friends.items, labels)[second]])
                friend = np.concatenate([friend, users.find(friends.users)[first]])
            friend[friend == known[user]] = -1
            audience = replace(audience, friends=ones_at(user, friend, (len(labels), len(users))))
        return labels, self._described(audience, attributes) if attributes else audience

    def _described(self, audience: Audience, attributes: Where) -> Audience:
        """The audience, each of whom has these attributes in place of their own."""
        if (table := self.model.user_table) is None:
            raise SettingsError(
                "--attributes needs a users table, and this model has none. "
                "Give one to fit or update with --users."
            )
        given: dict[str, list[str]] = {}
        for name, cell in values_by_column(attributes):
            given.setdefault(table.column_named(name), []).extend(filter(None, cell.split("|")))
        if self.model.segments is None or audience.segments is None or not len(audience):
            return audience
        segments, unknown = self.model.segments.told(audience.segments, given)
        if unknown:
            count = sum(map(len, given.values()))
            self.unknown["attributes"] = Unknown(unknown, len(unknown), count)
        return replace(audience, segments=segments)

    def filters(self, rules: Rules, labels: list[str] | None = None, what: str = "item") -> Filters:
        """The rules by position, for lists of items or users.

        `labels` are the audience's. Without them, the rules must be the same for every list.
        """
        (allow, deny, where, max_per, *_), model = rules, self.model
        if allow is None and deny is None and not where and not max_per:
            return NO_FILTERS
        if what != "item" and (where or max_per):
            raise SettingsError("--where and --max-per apply to lists of items, not of users.")
        banned = model.item_table("--where").failing(where) if where else None
        if isinstance(allow, list) or isinstance(deny, list):
            out = np.full(len(self.ids(what)) + 1, isinstance(allow, list))  # -1 is the spare one
            for name, given in (("allow", allow), ("deny", deny)):
                if isinstance(given, list):
                    out[self.find(what, given, name)] = name == "deny"
            if banned is not None:
                out[banned] = True
            banned = np.flatnonzero(out[:-1])
        caps = model.item_table("--max-per").caps(max_per) if max_per else None
        filters = Filters(banned, caps=caps)
        if not isinstance(allow, Pairs) and not isinstance(deny, Pairs):
            return filters
        if labels is None:
            raise SettingsError(
                f"Only recommend takes a filter for each user. Give a plain list of {what}s."
            )
        if isinstance(deny, Pairs):
            filters = filters.denying(self._by_user(deny, labels, "deny"))
        if isinstance(allow, Pairs):
            restricted = places(labels, allow.users) >= 0
            allowed = self._by_user(allow, labels, "allow")
            filters = replace(filters, restricted=restricted, allowed=allowed)
        return filters

    def reserve(self, rule: str | None, k: int) -> Reserve | None:
        """A rule such as `2:promo=yes` or `10%:new`, for lists of `k` places."""
        if rule is None:
            return None
        match = _RESERVE.fullmatch(rule) if isinstance(rule, str) else None
        if not match or ((condition := match[3].strip()) != "new" and not {*"=<>"} & {*condition}):
            raise SettingsError(
                "--reserve takes PLACES:CONDITION, as in 2:promo=yes, 20%:price<10 or 1:new; "
                f"not {str(rule)[:80]!r}."
            )
        if (share := int(match[1]) / (100 if match[2] else k)) > 1:
            raise SettingsError(f"--reserve asks for more than all {k:,} places of a list.")
        if not share:
            return Reserve(0, np.empty(0, np.int64))
        table = self.model.item_table("--reserve")
        others = self.model.engine.not_new if condition == "new" else table.failing(condition)
        return Reserve(share, others)

    def _by_user(self, pairs: Pairs, labels: list[str], name: str) -> csr_array:
        user, events = places(pairs.users, labels), pairs.events
        self.find("user", [pairs.users[at] for at in np.flatnonzero(user < 0)], f"{name} users")
        item = self.find("item", pairs.items, name, events.item)
        return ones_at(user[events.user], item[events.item], (len(labels), len(self.model.items)))

    def explanation(self, user: object, item: int, found: Explained) -> Explanation:
        """The engine's explanation in the caller's ids."""
        ids = {"item": self.model.items, "friend": self.model.users}
        reasons = [
            reason._replace(id=ids[reason.kind].take([reason.id]).item())
            if reason.kind in ids
            else reason
            for reason in found.reasons
        ]
        name = self.model.items.take([item]).item()
        return Explanation(user, name, found.score, SOURCES[found.source], found.seen, reasons)


def places(labels: list[str], among: list[str]) -> np.ndarray:
    """The place of each label in a list, or -1."""
    return np.arange(len(labels)) if labels == among else Ids(among).find(labels)
