"""Histories given as lists of items or of records, and events that come without a time."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from winnowrec.core.errors import DataError
from winnowrec.data.ids import id_text
from winnowrec.data.interactions import Interactions, Role
from winnowrec.data.io.columns import listed
from winnowrec.data.pairs import Pairs
from winnowrec.data.values import event_columns

if TYPE_CHECKING:
    from winnowrec.recommender.fitted import Recommender

Entry: TypeAlias = str | int | Mapping[str, object]
"""An item, or a record with `item` and any of `time`, `event` and `rating`."""

_FIELDS = {"time": "times", "event": "types", "rating": "ratings"}


def history_pairs(
    entries: Mapping[str, Iterable[Entry]], reading: Mapping[str, Any] | None
) -> Pairs:
    """Each user's entries as events. `row` holds an entry's place in its list, from 1."""
    users, items, rows, records = [], [], [], []
    for user, own in entries.items():
        for row, entry in enumerate(own, 1):
            record = entry if isinstance(entry, Mapping) else {"item": entry}
            if extra := [key for key in record if key != "item" and key not in _FIELDS]:
                raise DataError(
                    f"A record of a history has 'item' and any of {listed(list(_FIELDS))}; "
                    f"not {listed(extra)}."
                )
            if not (item := id_text(record.get("item"))):
                raise DataError(f"{listed([entry])} is not an id, so it names no item.")
            users.append(user)
            items.append(item)
            rows.append(row)
            records.append(record)
    raw = {word: [record.get(key) for record in records] for key, word in _FIELDS.items()}
    raw = {word: cells for word, cells in raw.items() if any(c is not None for c in cells)}
    columns = event_columns(reading, **raw) if raw else {}
    return Pairs.of(users, items, row=np.array(rows, np.int32), **columns)


def as_latest(
    events: Interactions, model: "Recommender", fresh: np.ndarray | bool = True
) -> Interactions:
    """The events with what the `fresh` ones lack, of the columns that the model has.

    One without a time happened just now, and one without a type has the goal's. If `row` gives a
    place in a list, it orders the events of that moment.
    """
    columns, stored = dict(events.columns), model.scorer.events.columns
    if (now := model.scorer.now) is not None:
        time = events.column("time")
        columns["time"] = np.where(fresh & np.isnan(time), np.nanmax(time, initial=now), time)
    if "order" in stored or (now is not None and fresh is True and "row" in columns):
        order = events.column("order")
        after = np.nanmax(order, initial=model.last_order) + np.maximum(events.column("row"), 1)
        columns["order"] = np.where(fresh & np.isnan(order), after, order)
    if "event" in stored and (reading := model.reading) and reading.get("goal"):
        event, goal = events.column("event"), reading["event_types"].index(reading["goal"][0])
        untyped = fresh & (event < 0) & (events.column("role") == Role.TAKEN)
        columns["event"] = np.where(untyped, goal, event).astype(stored["event"].dtype)
    return replace(events, columns=columns)
