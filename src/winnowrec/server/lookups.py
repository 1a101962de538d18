"""What the console reads from a model that no route gives: matches, titles and histories."""

import time
from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

import numpy as np
import pyarrow.compute as pc

from winnowrec.data.catalogue import Catalogue
from winnowrec.data.ids import Ids
from winnowrec.data.interactions import Interactions, Role
from winnowrec.recommender import Recommender

_MATCHES, _EVENTS, _WORDS = 20, 50, 10


class Some(NamedTuple):
    first: list[Any]
    total: int


def describer(table: Catalogue | None) -> Callable[[object], tuple[str, dict[str, Any]]]:
    """A function from an id to its title, or else the id, and its other filled cells."""

    @cache
    def describe(item: object) -> tuple[str, dict[str, Any]]:
        if table is None:
            return str(item), {}
        row = table.ids.find([item])
        cells = {name: table.cells(name, row)[0].as_py() for name in table.columns}
        title = table.title and cells.pop(table.title)
        return title or str(item), {name: cell for name, cell in cells.items() if cell is not None}

    return describe


def search(model: Recommender, text: str, names_users: bool) -> dict[str, Any]:
    """The users and items that have each word in their id or title. None where that is closed."""
    users = items = None
    if names_users:
        users = _matches(model.users, model.user_table, text, np.diff(model.graphs.events.indptr))
    if names_users or not model.items_are_users:
        items = _matches(model.items, model.catalogue, text, model.graphs.popularity)
    return {"users": users, "items": items}


def _matches(ids: Ids, table: Catalogue | None, text: str, counts: np.ndarray) -> Some:
    """Ids with their counts: the exact one first, and then by count."""
    at = np.arange(len(ids))
    titles = [table.cells(table.title, table.ids.find(ids.labels))] if table and table.title else []
    for word in text.split()[:_WORDS]:
        found = [
            pc.match_substring(c.take(at), word, ignore_case=True) for c in (ids.arrow, *titles)
        ]
        at = at[np.any([np.asarray(one.fill_null(False)) for one in found], axis=0)]
    best = at[np.lexsort((-counts[at], at != ids.find([text.strip()])[0]))[:_MATCHES]]
    return Some(list(zip(ids.labels[best], counts[best].tolist(), strict=True)), len(at))


def latest(model: Recommender, events: Interactions, of_item: bool = False) -> Some:
    """The last events of one user or item, newest first: the other's id, type, rating and time."""
    column, types = events.column, (model.reading or {}).get("event_types") or []
    at = np.lexsort([np.nan_to_num(column(name)) for name in ("update", "order", "time")])
    at = at[::-1][:_EVENTS]
    others = model.users.take(events.user[at]) if of_item else model.items.take(events.item[at])
    kinds = [
        types[kind] if 0 <= kind < len(types) else Role(role).name.lower()
        for kind, role in zip(column("event")[at], column("role")[at], strict=True)
    ]
    ratings = ["" if np.isnan(rating) else f"{rating:g}" for rating in column("rating")[at]]
    times = map(when, np.where(column("undated") == 1, np.nan, column("time"))[at])
    return Some(list(zip(others.tolist(), kinds, ratings, times, strict=True)), len(events))


def when(seconds: float) -> str:
    return "" if np.isnan(seconds) else time.strftime("%Y-%m-%d %H:%M", time.gmtime(seconds))
