"""A store's events in a model or a data set, and a model's erasures in a store."""

import json
import logging
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import compress
from typing import TYPE_CHECKING, Any

import numpy as np

from winnowrec.core.errors import WinnowWarning
from winnowrec.core.files import PathLike
from winnowrec.data import roles
from winnowrec.data.dataset import Dataset
from winnowrec.data.ids import Ids
from winnowrec.data.io.columns import listed
from winnowrec.data.pairs import Pairs
from winnowrec.data.values import event_columns
from winnowrec.recommender.changes.erasures import ERASED, Erasures
from winnowrec.recommender.changes.forgetting import FORGOTTEN
from winnowrec.recommender.changes.lasting import data_without_erased, with_erasures_of
from winnowrec.recommender.changes.merging import as_latest, new_events
from winnowrec.recommender.changes.updating import with_rows
from winnowrec.recommender.graphs import Graphs
from winnowrec.recommender.snapshot import Model
from winnowrec.store import opened
from winnowrec.store.rows import Row

if TYPE_CHECKING:
    from winnowrec.store.log import Store

log = logging.getLogger(__name__)

TAKEN = "stores"
"""The key of `info` that holds, by each store's id, the number of the last event taken from it."""


def taken(info: Mapping[str, Any], store: "Store") -> int:
    return info.get(TAKEN, {}).get(store.id, 0)


def pairs_of(rows: Sequence[Row], reading: Mapping[str, Any] | None, timed: bool) -> Pairs:
    """Stored rows by a model's rules. `row` holds their order. A log without times gets none."""
    if not rows:
        return Pairs.of([], [])
    reading = reading or {}
    users, items, received, times, types, ratings, signals, *_, sessions = zip(*rows, strict=True)
    names = [name for name in set(types) if name]
    unknown = roles.type_roles(names, reading)[1][:-1]
    unknown &= roles.positions_among(names, reading.get("event_types", [])) < 0
    if odd := sorted(compress(names, unknown)):  # Another model took them.
        message = f"Skipped the store's events of types that this model lacks: {listed(odd)}."
        warnings.warn(message, WinnowWarning, stacklevel=2)
        return pairs_of([row for row in rows if row.event not in odd], reading, timed)
    raw: dict[str, Any] = {"types": types, "ratings": ratings}
    if reading.get("signals") and any(signals):
        cells: list[Any] = [json.loads(text) if text else {} for text in signals]
        raw["signals"] = {name: [own.get(name) for own in cells] for name in reading["signals"]}
    columns = event_columns(reading, **raw)
    if any(session is not None for session in sessions):
        columns["session"] = np.array([-1 if own is None else own for own in sessions], np.int32)
    if timed:
        columns["time"] = time = np.array(times, float)
        if reading.get("dated", True):  # Nothing can have happened after it was received.
            columns["time"] = np.fmin(time, received)
    return Pairs.of(users, items, row=np.arange(1, len(rows) + 1, dtype=np.int32), **columns)


def _lacking(store: "Store", info: Mapping[str, Any]) -> tuple[list[Row], dict[str, Any]]:
    """The rows that a model lacks, and the entry of `info` for when it has them."""
    after, state = taken(info, store), store.state()
    if state.dropped > after:
        warnings.warn(
            f"{store.database.name} has dropped its events up to number {state.dropped:,} as old, "
            f"and this model has taken only those up to {after:,}. It lacks the others, unless its "
            "own tables held them.",
            WinnowWarning,
            stacklevel=3,
        )
    marks = info.get(TAKEN, {}) | {store.id: max(after, state.last)}
    return store.read(after, state.last), {TAKEN: marks}


def with_store(model: Model, store: "Store") -> Model:
    """The model with the store's erasures, and the events that it has not taken yet."""
    model.router.require_fold_in("take events from a store")
    erase(store, model.info)
    model = with_erasures_of(model, store.erased())
    rows, entry = _lacking(store, model.info)
    if rows:
        events = pairs_of(rows, model.reading, model.graphs.now is not None)
        model = with_rows(model, events, None, None, [])
    return replace(model, info=model.info | entry, private=True)


def marked(model: Model, entries: dict[str, Any]) -> Model:
    return replace(model, info=model.info | entries) if entries else model


def data_with_store(data: Dataset, location: PathLike | None) -> tuple[Dataset, dict[str, Any]]:
    """The data with the events of any store that it lacks, and what the model is to be `marked`."""
    if location is None:
        return data, {}
    with opened(location) as store:
        (rows, entry), erased = _lacking(store, {}), store.erased()
    old = Graphs((data := data_without_erased(data, erased)).events)
    pairs = pairs_of(rows, data.reading, old.now is not None)
    pairs = pairs.select(~np.isin(pairs.items, erased.get(FORGOTTEN, []))[pairs.events.item])
    users, items = data.users.union(Ids(pairs.users)), data.items.union(Ids(pairs.items))
    fresh = new_events(data.events, pairs.placed(users, items))
    log.info("Took %s events from the store, of its %s.", f"{len(fresh):,}", f"{len(rows):,}")
    events = data.events.joined(as_latest(fresh, old, data.reading).without("row"))
    data = Dataset.from_edges(users, items, events, data.ties, data.directed, like=data)
    data.private = True
    return data, entry | {key: erased[key] for key in (ERASED, FORGOTTEN) if erased.get(key)}


def erase(store: "Store", info: Mapping[str, Any], users: Sequence[str] = ()) -> None:
    """Delete from the store these users, and what a model's record adds to the store's own."""
    record, own, forgotten = store.erased(), Erasures.of(info), info.get(FORGOTTEN, [])
    new = own.beyond(Erasures.of(record)).merged(Erasures({}).plus(users, None))
    gone = Ids(sorted({*forgotten} - {*record.get(FORGOTTEN, [])}))
    if not new and not len(gone):
        return
    people, items, same = store.ids("user"), store.ids("item"), bool(info.get("items_are_users"))
    leaving = (gone.find(items) >= 0) | (same and np.isfinite(new.until(items)))

    def merged(record: dict[str, Any]) -> dict[str, Any]:
        return {
            ERASED: Erasures.of(record).merged(own).by_salt,
            FORGOTTEN: sorted({*forgotten, *record.get(FORGOTTEN, [])}),
            "items_are_users": same,
        }

    people = list(compress(people, np.isfinite(new.until(people))))
    count = store.erase(people, [*compress(items, leaving), *gone.labels], merged)
    log.info("Removed from the store: events %s.", f"{count:,}")
