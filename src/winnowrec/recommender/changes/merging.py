"""Which given events a model has already, and what the others count as where they have gaps."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from winnowrec.data.interactions import Interactions, Role
from winnowrec.recommender.graphs import Graphs

_CLOCKS = ("time", "order")
_AFTER_ALL_UPDATES = 1 << 30


def as_latest(
    events: Interactions, graphs: Graphs, reading: Mapping[str, Any] | None, in_order: bool = False
) -> Interactions:
    """New events, with what they lack of the columns that the model has.

    One without a time happened just now, and one without a type has the goal's. If `in_order`,
    the column `row` orders those without a time. Events of one given time have no order.
    """
    columns, stored = dict(events.columns), graphs.events.columns
    time, order = events.column("time"), events.column("order")
    undated = np.isnan(time)
    if graphs.now is not None:
        columns["time"] = np.where(undated, np.nanmax(time, initial=graphs.now), time)
    if "order" in stored or (in_order and graphs.now is not None and "row" in columns):
        place = np.maximum(events.column("row") * undated, 1) + undated
        after = np.nanmax(order, initial=graphs.last_order) + place
        columns["order"] = np.where(np.isnan(order), after, order)
    if in_order and ("role" in stored or "role" in columns):  # its opinions are the latest
        columns["update"] = _AFTER_ALL_UPDATES + events.column("row").astype(np.int32) * undated
    if "event" in stored and reading and reading.get("goal"):
        event, goal = events.column("event"), reading["event_types"].index(reading["goal"][0])
        untyped = (event < 0) & (events.column("role") == Role.TAKEN)
        columns["event"] = np.where(untyped, goal, event).astype(stored["event"].dtype)
    return replace(events, columns=columns)


def with_events(
    graphs: Graphs, new: Interactions, reading: Mapping[str, Any] | None
) -> Interactions:
    """The model's events and these new ones, which the column `update` tells from earlier ones."""
    stored = graphs.events
    if "update" not in stored.columns:
        left_out = (
            np.zeros(stored.shape[0], bool) if graphs.discounted is None else graphs.discounted
        )
        stored = stored.with_columns(update=-left_out[stored.user].astype(np.int8))
    number = int(stored.columns["update"].max(initial=0)) + 1
    marks = {"update": np.full(len(new), number, np.min_scalar_type(-number - 1))}
    if (undated := _undated(new)).any() and stored.columns.keys() & _CLOCKS:
        marks["undated"] = undated.astype(np.int8)
    return stored.joined(as_latest(new, graphs, reading).without("row").with_columns(**marks))


def new_events(stored: Interactions, given: Interactions) -> Interactions:
    """The given events that the model lacks. A log without times or repeats has each pair once."""
    once = not stored.only(*_CLOCKS).columns and stored.first_of_pair.all()
    return given.select(~(stored.holds(given) if once else known_events(stored, given)))


def known_events(stored: Interactions, given: Interactions) -> np.ndarray:
    """Marks the given events that the model has already.

    An event with a time is known by all its cells. One without cannot be told from a repeat, so
    it is known only if it comes again with the whole table that first brought it, as when a job
    runs twice or a file has grown.
    """
    if (filled := stored.column("undated") > 0).any():
        gaps = {n: np.where(filled, np.nan, v) for n, v in stored.only(*_CLOCKS).columns.items()}
        stored = stored.with_columns(**gaps)
    known, clocks = stored.holds(given), stored.only(*_CLOCKS).columns
    doubtful = known & _undated(given)
    if not doubtful.any():
        return known
    table = np.maximum(stored.column("update"), 0)
    # Rows with times are known one by one, so only the others must all come again.
    needed = _undated(stored) | (not given.columns.keys() & clocks.keys())
    again = np.zeros(len(stored), bool)
    for number in np.unique(table[needed & stored.shares_pair_with(given)]):
        own = needed & (table == number)
        if own.sum() <= len(given) and given.holds(stored.select(own)).all():
            again |= own
    return np.where(doubtful, stored.select(again).holds(given), known)


def _undated(events: Interactions) -> np.ndarray:
    return np.isnan(events.column("time")) & np.isnan(events.column("order"))
