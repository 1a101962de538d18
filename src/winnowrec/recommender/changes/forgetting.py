"""Taking users and items out of a fitted model, with no training."""

import logging
import warnings
from dataclasses import replace

import numpy as np
from scipy.sparse import csr_array

from winnowrec.core.errors import DataError, WinnowWarning
from winnowrec.data.ids import Ids
from winnowrec.data.io.columns import listed
from winnowrec.recommender.changes.carrying import shrunk
from winnowrec.recommender.changes.erasures import ERASED, Erasures, share_label
from winnowrec.recommender.parts.context import Removal, rows_of
from winnowrec.recommender.snapshot import Model

log = logging.getLogger(__name__)

FORGOTTEN = "forgotten_items"
"""The key of `info` that lists the items which no update may bring back."""


def forgetting(model: Model, users: list[str], items: list[str]) -> Model:
    """`without`, with a record by which the users' rows are skipped if they come again."""
    gone = model.info.get(FORGOTTEN, [])
    described = Ids([]) if model.user_table is None else model.user_table.ids
    _warn_of_unknown(model.users, users, "user", described)
    _warn_of_unknown(model.items, [i for i in model.items.spelled(items) if i not in gone], "item")
    record = Erasures.of(model.info).plus(users + _lone_shares(model, users), model.graphs.now)
    result = without(model, users, items)
    return replace(result, info=result.info | {ERASED: record.by_salt}) if record else result


def _lone_shares(model: Model, users: list[str]) -> list[str]:
    """Labels for the users' rows of the updates without times that had nobody else's.

    Any other table is known again by the rows that stay.
    """
    events = model.graphs.events
    update, theirs = events.column("update"), np.isin(events.user, model.users.find(users))
    undated = np.isnan(events.column("time")) | (events.column("undated") > 0)
    labels = []
    for number in np.setdiff1d(update[theirs & undated & (update > 0)], update[~theirs]):
        rows = undated & (update == number)
        for user in np.unique(events.user[rows]):
            items = model.items.labels[events.item[rows & (events.user == user)]]
            labels.append(share_label(model.users.labels[user], items))
    return labels


def without(model: Model, users: list[str], items: list[str]) -> Model:
    """The model without these users and items, their events, ties and attributes.

    An item that only these users had would tell what they took. It leaves too or, if the catalogue
    has it, stays as a new item. Where the items are the users, a user leaves as an item too.
    """
    old, gone = model.graphs, dict.fromkeys(model.info.get(FORGOTTEN, []))
    items = model.items.spelled(items)
    as_items = users if model.items_are_users else []
    keep_user = ~np.isin(np.arange(len(model.users)), model.users.find(users))
    keep_item = ~np.isin(np.arange(len(model.items)), model.items.find(items + as_items))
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
        social=_among(old.social, user_at),
        distrust=_among(old.distrust, user_at),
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
        user_table=model.user_table and model.user_table.without(users),
    )


def _among(graph: csr_array | None, users: np.ndarray) -> csr_array | None:
    return None if graph is None else graph[users][:, users].sorted_indices()


def _warn_of_unknown(ids: Ids, labels: list[str], what: str, *more: Ids) -> None:
    lacking = np.all([among.find(labels) < 0 for among in (ids, *more)], axis=0)
    if unknown := [labels[at] for at in np.flatnonzero(lacking)]:
        message = f"The model does not have {len(unknown):,} of the {len(labels):,} {what}s"
        warnings.warn(f"{message}: {listed(unknown)}.", WinnowWarning, stacklevel=4)
