"""Taking users and items out of a fitted model, with no training."""

import logging
import warnings
from dataclasses import replace

import numpy as np

from winnowrec.core.errors import DataError, WinnowWarning
from winnowrec.data.ids import Ids
from winnowrec.data.io.columns import listed
from winnowrec.recommender.changes.carrying import shrunk
from winnowrec.recommender.parts.context import Removal, rows_of
from winnowrec.recommender.snapshot import Model

log = logging.getLogger(__name__)

FORGOTTEN = "forgotten_items"
"""The key of `info` that lists the items which no update may bring back."""


def without(model: Model, users: list[str], items: list[str]) -> Model:
    """The model without these users and items, their events and their ties.

    An item that only these users had would tell what they took. It leaves too or, if the catalogue
    has it, stays as a new item. Where the items are the users, a user leaves as an item too.
    """
    old, gone = model.graphs, dict.fromkeys(model.info.get(FORGOTTEN, []))
    items = model.items.spelled(items)
    keep_user = _kept(model.users, users, "user")
    keep_item = _kept(model.items, [item for item in items if item not in gone], "item")
    as_items = users if model.items_are_users else []
    found = model.items.find(as_items)
    keep_item[found[found >= 0]] = False
    events = old.events.select(keep_user[old.events.user] & keep_item[old.events.item])
    if not events.liked.any():
        raise DataError("That would leave the model with no interaction. Delete its file instead.")
    catalogue = None if model.catalogue is None else model.catalogue.without(items + as_items)
    stocked = False if catalogue is None else catalogue.ids.find(model.items.labels) >= 0
    before, after = (np.bincount(e.item, minlength=e.n_items) for e in (old.events, events))
    keep_item &= (after > 0) | (before == 0) | stocked
    user_at, item_at = np.flatnonzero(keep_user), np.flatnonzero(keep_item)
    user_to, item_to = (np.where(keep, np.cumsum(keep) - 1, -1) for keep in (keep_user, keep_item))
    unlisted = None if old.unlisted is None else item_to[old.unlisted]
    new = replace(
        old,
        events=events.reindexed(user_to, item_to, (len(user_at), len(item_at))),
        social=None if old.social is None else old.social[user_at][:, user_at].sorted_indices(),
        discounted=rows_of(old.discounted, user_at),
        trusted=rows_of(old.trusted, user_at),
        unlisted=None if unlisted is None else unlisted[unlisted >= 0],
    )
    counts = {
        "users": len(keep_user) - len(user_at),
        "items": len(keep_item) - len(item_at),
        "events": len(old.events) - len(events),
        "ties": old.count_ties(model.directed) - new.count_ties(model.directed),
    }
    log.info("Removed: %s.", ", ".join(f"{name} {count:,}" for name, count in counts.items()))
    info = model.info | ({FORGOTTEN: list(gone | dict.fromkeys(items))} if items else {})
    return replace(
        model,
        users=model.users.select(keep_user),
        items=model.items.select(keep_item),
        scorer=shrunk(model.scorer, Removal(old, new, user_at, item_at)),
        info=info,
        catalogue=catalogue,
    )


def _kept(ids: Ids, labels: list[str], what: str) -> np.ndarray:
    found = ids.find(labels)
    if unknown := [labels[at] for at in np.flatnonzero(found < 0)]:
        message = f"The model does not have {len(unknown):,} of the {len(labels):,} {what}s"
        warnings.warn(f"{message}: {listed(unknown)}.", WinnowWarning, stacklevel=4)
    keep = np.ones(len(ids), bool)
    keep[found[found >= 0]] = False
    return keep
