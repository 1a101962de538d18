"""The forms in which Python callers give ids and rows, and warnings about those left unused."""

import os
import warnings
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from winnowrec.core.errors import DataError, SettingsError, WinnowWarning
from winnowrec.core.files import PathLike
from winnowrec.data.dataset import Dataset
from winnowrec.data.ids import Ids, id_text
from winnowrec.data.interactions import Interactions
from winnowrec.data.io.columns import Options, id_parts, listed
from winnowrec.data.io.reading import Table, read_ids, read_pairs
from winnowrec.data.pairs import Pairs
from winnowrec.recommender.requests import Audience, Resolver

Id: TypeAlias = str | int
IdList: TypeAlias = Id | Iterable[Id] | Table
"""One id, several, or a table with a column of them."""
IdFilter: TypeAlias = PathLike | Iterable[Id] | Table
"""A file with one id on each line, a list of ids, or a table with a column of them."""
UserRows: TypeAlias = Table | Dataset | Mapping[Id, Iterable[Id]]
"""A path, a table, a `Dataset`, or a dict such as `{"ann": ["dune", "emma"]}`."""

_FIELDS = {"history": "items in the history", "friends": "friends"}


def check_k(k: object) -> int:
    if isinstance(k, bool) or not isinstance(k, int | np.integer) or k < 1:
        raise SettingsError(f"k must be a whole number, 1 or more, not {k!r}.")
    return int(k)


def texts(values: Any, what: str) -> list[str]:
    """One id or several, as text."""
    if hasattr(values, "columns"):
        return read_ids(values, "user" if what == "friend" else what)
    for convert in ("to_pylist", "tolist"):
        if hasattr(values, convert):
            values = getattr(values, convert)()
    if isinstance(values, str | bytes) or not isinstance(values, Iterable):
        values = [values]
    found = []
    for value in values:
        if not (text := id_text(value)):
            raise DataError(f"{listed([value])} is not an id, so it names no {what}.")
        found.append(text)
    return found


def filter_ids(given: IdFilter | None, what: str) -> list[str] | None:
    """The ids of an allow or deny list."""
    if given is None:
        return None
    return read_ids(given, what) if isinstance(given, str | os.PathLike) else texts(given, what)


def _by_user(given: object, kind: str) -> bool:
    """Whether this is a dict of each user's ids, and not a table given as a dict of columns."""
    return isinstance(given, Mapping) and not set(id_parts(kind)) <= set(given)


def pairs(given: Any, kind: str, options: Options) -> Pairs | None:
    """The "events" or "social" rows of any of the forms of `UserRows`."""
    if given is None:
        return None
    if isinstance(given, Dataset):
        if kind == "events":
            return Pairs.among(given.users, given.items, given.events)
        if given.ties is None:
            return None
        square = len(given.users), len(given.users)
        ties = Interactions.of(given.ties.source, given.ties.target, square)
        return Pairs.among(given.users, given.users, ties)
    if _by_user(given, kind):
        columns = [texts(values, id_parts(kind)[1]) for values in given.values()]
        users = np.repeat(np.array(texts(list(given), "user"), object), list(map(len, columns)))
        return Pairs.of(users.tolist(), [value for column in columns for value in column])
    if kind == "social" and options.format != "no-header":
        options = replace(options, format=None)
    return read_pairs(given, kind, options)


def audience(
    resolver: Resolver,
    users: IdList | None,
    history: UserRows | None,
    friends: UserRows | None,
    options: Options,
) -> Audience:
    """Everyone named in `users`, `history` or `friends`; with none of them, every known user."""
    if users is None and history is None and friends is None:
        return Audience(resolver.users.labels.tolist(), np.arange(len(resolver.users)))
    named = [] if users is None else texts(users, "user")
    for given, kind in ((history, "events"), (friends, "social")):
        if isinstance(given, Mapping) and _by_user(given, kind):
            named += texts(list(given), "user")  # also those with an empty list
    tables = pairs(history, "events", options), pairs(friends, "social", options)
    asked = resolver.audience(named, *tables)
    blank = asked.known < 0
    for rows in (asked.history, asked.friends):
        if rows is not None:
            blank &= np.diff(rows.indptr) == 0
    warn_of_unknown(resolver)
    if len(at := np.flatnonzero(blank)):
        _warn(
            f"{len(at):,} of {len(blank):,} users are new and have no known item or friend, "
            f"so they get popular items: {listed([asked.labels[user] for user in at[:13]])}."
        )
    return asked


def warn_of_unknown(resolver: Resolver, what: str = "item") -> None:
    """Count, once, the ids that the resolver has skipped."""
    for name, unknown in resolver.unknown.items():
        field = _FIELDS.get(name, f"{what}s in the {name} list")
        _warn(
            f"{unknown.rows:,} of {unknown.given:,} {field} are unknown to the model and were "
            f"skipped: {listed(unknown.labels)}."
        )
    resolver.unknown.clear()


def id_column(ids: Ids, at: np.ndarray) -> np.ndarray | pd.Index:
    """`ids.take` for a table: text stays in pandas' own storage, which is much the faster."""
    return ids.take(at) if ids.integer else ids.labels.take(at)


def _warn(message: str) -> None:
    warnings.warn(message, WinnowWarning, stacklevel=5)
