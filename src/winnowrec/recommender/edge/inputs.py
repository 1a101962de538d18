"""The forms in which Python callers give ids and rows, and warnings about those left unused."""

import os
import warnings
from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np

from winnowrec.core.errors import DataError, SettingsError, WinnowWarning
from winnowrec.core.files import PathLike
from winnowrec.data.catalogue import Catalogue
from winnowrec.data.dataset import Dataset
from winnowrec.data.ids import id_text
from winnowrec.data.interactions import Interactions
from winnowrec.data.io.columns import Options, ReadOptions, id_parts, listed
from winnowrec.data.io.reading import Table, filter_columns, read_ids, read_pairs
from winnowrec.data.pairs import Pairs, with_distrust
from winnowrec.recommender.edge.records import Entry, history_pairs
from winnowrec.recommender.edge.resolver import Resolver, Rules
from winnowrec.recommender.lists.item_table import Where
from winnowrec.recommender.lists.request import Audience, Filters
from winnowrec.recommender.snapshot import Snapshot

Id: TypeAlias = str | int
IdList: TypeAlias = Id | Iterable[Id] | Table
"""One id, several, or a table with a column of them."""
IdFilter: TypeAlias = PathLike | Iterable[Id] | Table | Mapping[Id, Iterable[Id]]
"""A file with one id on each line, a list of ids, or a table with a column of them.

For `recommend`, a dict of each user's items or a table of users and items gives each their own.
"""
UserRows: TypeAlias = Table | Dataset | Mapping[Id, Iterable[Entry]]
"""A path, a table, a `Dataset`, or a dict such as `{"ann": ["dune", "emma"]}`."""

_PLAIN = Options()
_FIELDS = {
    "history": "items in the history",
    "friends": "friends",
    "attributes": "attributes",
    "allow users": "other users in the allow list",
    "deny users": "other users in the deny list",
}
_IDS_ONLY: dict[str, Any] = {
    **dict.fromkeys(("rating_col", "time_col", "event_col", "order_col", "session_col"), ""),
    **dict.fromkeys(("min_rating", "date_format")),
}


def check_k(k: object) -> int:
    if isinstance(k, bool) or not isinstance(k, int | np.integer) or k < 1:
        raise SettingsError(f"k must be a whole number, 1 or more, not {k!r}.")
    return int(k)


def check_repeats(repeats: object, name: str = "repeats") -> bool:
    if not isinstance(repeats, bool | np.bool_):
        raise SettingsError(f"{name} is True or False, not {repeats!r}.")
    return bool(repeats)


def texts(values: Any, what: str) -> list[str]:
    """One id or several, as text."""
    if isinstance(values, Mapping) and what not in values:
        raise SettingsError(f"Give the {what}s as a list, not as a dict.")
    if _is_table(values) or isinstance(values, Mapping | os.PathLike):
        return read_ids(values, "user" if what == "friend" else what)
    found = []
    for value in _entries(values):
        if not (text := None if isinstance(value, tuple | set) else id_text(value)):
            raise DataError(f"{listed([value])} is not an id, so it names no {what}.")
        found.append(text)
    return found


def _is_table(values: object) -> bool:
    return hasattr(type(values), "columns")


def _entries(values: Any) -> Iterable[Any]:
    """One value or a collection of any kind, as a collection of Python values."""
    for convert in ("to_pylist", "tolist"):
        if hasattr(values, convert):
            values = getattr(values, convert)()
    single = isinstance(values, str | bytes | Mapping) or not isinstance(values, Iterable)
    return [values] if single else values


def id_list(given: IdFilter, what: str) -> list[str]:
    """The ids of a list for which a string is a path."""
    return read_ids(given, what) if isinstance(given, str) else texts(given, what)


def accounts(*given: IdFilter | None) -> list[list[str]]:
    """The ids of each of these lists of users, which may be absent."""
    return [[] if one is None else id_list(one, "user") for one in given]


def _by_user(given: object, kind: str) -> bool:
    """Whether this is a dict of each user's ids, and not a table given as a dict of columns."""
    return isinstance(given, Mapping) and not set(id_parts(kind)) <= set(given)


def _pairs_by_user(given: Mapping[Any, Any], what: str) -> Pairs:
    """A dict of each user's ids as pairs. A user with an empty list is among their users."""
    users, columns = texts(list(given), "user"), [texts(ids, what) for ids in given.values()]
    repeated = [user for user, column in zip(users, columns, strict=True) for _ in column]
    return _with_users(Pairs.of(repeated, [label for c in columns for label in c]), users)


def _with_users(pairs: Pairs, users: list[str]) -> Pairs:
    labels = list(dict.fromkeys([*pairs.users, *users]))
    indptr = np.pad(pairs.events.indptr, (0, len(labels) - len(pairs.users)), mode="edge")
    return Pairs(labels, pairs.items, replace(pairs.events, indptr=indptr))


class Inputs:
    """Reads the arguments of one call. Tables are read as the fit's were, or as `keywords` say."""

    def __init__(self, model: Snapshot, keywords: ReadOptions) -> None:
        self.model, self.resolver, self.keywords = model, Resolver(model), keywords
        self._options, self.used = Options.of(keywords) if keywords else _PLAIN, False

    @cached_property
    def options(self) -> Options:
        return self._options.after(self.model.reading)

    def audience(
        self,
        users: IdList | None,
        history: UserRows | None,
        friends: UserRows | None,
        attributes: Where | None = None,
    ) -> tuple[list[str], Audience]:
        """Everyone named in `users`, `history` or `friends`.

        With none, it is one visitor who has the `attributes`, or else all but the anonymous.
        """
        nobody = users is None and history is None and friends is None
        if nobody and attributes is None:
            known = np.flatnonzero(~self.model.anonymous)
            return self.model.users.labels[known].tolist(), self.model.audience_at(known)
        named = [""] * nobody if users is None else texts(users, "user")  # No real id is empty.
        for rows, kind in ((history, "events"), (friends, "social")):
            if isinstance(rows, Mapping) and _by_user(rows, kind):
                named += texts(list(rows), "user")  # also those with an empty list
        labels, audience = self.resolver.audience(
            named, self.events(history), self.ties(friends), attributes
        )
        blank = audience.known < 0
        for table in (audience.history, audience.friends, audience.segments):
            if table is not None:
                blank &= np.diff(table.indptr) == 0
        self._warn_of_unknown("item")
        if len(at := blank.nonzero()[0]) and not nobody:
            _warn(
                f"{len(at):,} of {len(blank):,} users are new and have no known item or friend, "
                f"so they get popular items: {listed([labels[user] for user in at[:13]])}."
            )
        return labels, audience

    def filters(self, rules: Rules, labels: list[str] | None = None, what: str = "item") -> Filters:
        """`Resolver.filters`, for rules whose `allow` and `deny` may be any `IdFilter`."""
        allow, deny = self._filter(rules.allow, what), self._filter(rules.deny, what)
        filters = self.resolver.filters(rules._replace(allow=allow, deny=deny), labels, what)
        self._warn_of_unknown(what)
        return filters

    def events(self, given: Any, strict: bool = False) -> Pairs | None:
        """The rows of a history or an update, in any of the forms of `UserRows`.

        If `strict`, a table must have the columns that the model's rules need.
        """
        if given is None:
            return None
        reading = self.options.earlier
        if isinstance(given, Dataset):
            return Pairs.among(given.users, given.items, _retyped(given, reading))
        self.used = True
        if not _by_user(given, "events"):
            return read_pairs(given, "events", self.options, strict=strict)
        users = texts(list(given), "user")
        entries: dict[str, list[Entry]] = {user: [] for user in users}
        for user, own in zip(users, given.values(), strict=True):
            entries[user] += texts(own, "item") if _is_table(own) else _entries(own)
        return history_pairs(entries, self.options.rules)

    def ties(self, given: Any) -> Pairs | None:
        """Users and their friends, in the same forms."""
        if given is None:
            return None
        if isinstance(given, Dataset):
            if given.ties is None:
                return None
            square = len(given.users), len(given.users)
            ties = Interactions.of(given.ties.source, given.ties.target, square)
            if given.distrust is not None:
                ties = with_distrust(ties, given.distrust.placed(given.users, given.users))
            return Pairs.among(given.users, given.users, ties)
        if _by_user(given, "social"):
            return _pairs_by_user(given, "friend")
        self.used = True
        return read_pairs(given, "social", self.options.beside())

    def catalogue(self, given: Table | Catalogue | None, what: str = "item") -> Catalogue | None:
        """An items table, or a users table."""
        self.used |= given is not None
        return None if given is None else Catalogue.read(given, self.options, what)

    def candidates(self, given: Any, options: Options | None = None) -> Pairs:
        """Pairs of a user and an item, every one of which counts whatever else its row says."""
        if isinstance(given, Dataset):
            return Pairs.among(given.users, given.items, given.events.only("row"))
        if _by_user(given, "events"):
            return _pairs_by_user(given, "item")
        self.used = True
        return read_pairs(given, "events", replace(options or self.options, **_IDS_ONLY))

    def _filter(self, given: Any, what: str) -> list[str] | Pairs | None:
        """An `IdFilter`: ids for everyone or, if it has users beside items, pairs for each user."""
        if given is None:
            return None
        if isinstance(given, Dataset) or (isinstance(given, Mapping) and what not in given):
            return self.candidates(given)
        if not (isinstance(given, str | os.PathLike | Mapping) or _is_table(given)):
            return texts(given, what)
        self.used = True
        options = replace(self.options.beside(), format=None, item_col=None)
        if what == "item":
            user_col, item_col = filter_columns(given, options, self.model.users)
            if user_col is not None:
                return self.candidates(
                    given, replace(options, user_col=user_col, item_col=item_col)
                )
        return read_ids(given, what, replace(options, user_col=None))

    def _warn_of_unknown(self, what: str) -> None:
        """Count, once, the ids that the resolver has skipped."""
        for name, unknown in self.resolver.unknown.items():
            field = _FIELDS.get(name, f"{what}s in the {name} list")
            _warn(
                f"{unknown.rows:,} of {unknown.given:,} {field} are unknown to the model and were "
                f"skipped: {listed(unknown.labels)}."
            )
        self.resolver.unknown.clear()

    def warn_if_unused(self) -> None:
        if not self.used and (names := [n for n, v in self.keywords.items() if v is not None]):
            flags = ", ".join("--" + name.replace("_", "-") for name in names)
            _warn(f"{flags} had no effect: no table was given to read.")


def _retyped(data: Dataset, reading: Mapping[str, Any]) -> Interactions:
    """A data set's events, with their types numbered as the model numbers them."""
    if "event" not in data.events.columns:
        return data.events
    known = list(reading.get("event_types", []))
    codes = np.array([*(known.index(n) if n in known else -1 for n in data.event_types), -1])
    event = data.events.columns["event"]
    return replace(
        data.events, columns={**data.events.columns, "event": codes[event].astype(event.dtype)}
    )


def _warn(message: str) -> None:
    warnings.warn(message, WinnowWarning, stacklevel=5)
