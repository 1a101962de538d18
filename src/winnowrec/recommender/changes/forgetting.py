"""Taking users and items out of a fitted model, with no training."""

import logging
import warnings
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy.sparse import csr_array

from winnowrec.core.errors import DataError, WinnowWarning
from winnowrec.core.sparse import scale_columns, take_rows
from winnowrec.data.ids import Ids
from winnowrec.data.io.columns import listed
from winnowrec.recommender.changes.updating import recounted
from winnowrec.recommender.edge.requests import spelled
from winnowrec.recommender.parts import AnyPart, Attributes, Bias, Factors, Neighbours
from winnowrec.recommender.scorer import Scorer

if TYPE_CHECKING:
    from winnowrec.recommender.fitted import Recommender

log = logging.getLogger(__name__)

FORGOTTEN = "forgotten_items"
"""The key of `info` that lists the items which no update may bring back."""


def without(model: "Recommender", users: list[str], items: list[str]) -> "Recommender":
    """The model without these users and items, their events and their ties.

    An item that only these users had would tell what they took. It leaves too or, if the catalogue
    has it, stays as a new item. Where the items are the users, a user leaves as an item too.
    """
    old, gone = model.scorer, dict.fromkeys(model.info.get(FORGOTTEN, []))
    items = spelled(model.items, items)
    keep_user = _kept(model.users, users, "user")
    keep_item = _kept(model.items, [item for item in items if item not in gone], "item")
    as_items = [] if model.router.own_items is None else users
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
        discounted=_rows(old.discounted, user_at),
        trusted=_rows(old.trusted, user_at),
        unlisted=None if unlisted is None else unlisted[unlisted >= 0],
    )
    learned = (new.popularity > 0) | (old.popularity[item_at] == 0)
    parts = [_part(part, old, new, user_at, item_at, learned) for part in old.parts]
    visitors: Any = old.visitors and _part(old.visitors, old, new, user_at, item_at, learned)
    ties = [0 if graph is None else graph.nnz for graph in (old.social, new.social)]
    counts = {
        "users": len(keep_user) - len(user_at),
        "items": len(keep_item) - len(item_at),
        "events": len(old.events) - len(events),
        "ties": (ties[0] - ties[1]) // (1 if model.directed else 2),
    }
    log.info("Removed: %s.", ", ".join(f"{name} {count:,}" for name, count in counts.items()))
    info = model.info | ({FORGOTTEN: list(gone | dict.fromkeys(items))} if items else {})
    return replace(
        model,
        users=model.users.select(keep_user),
        items=model.items.select(keep_item),
        scorer=recounted(replace(new, parts=parts, visitors=visitors)),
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


def _rows(array: np.ndarray | None, at: np.ndarray) -> Any:
    return None if array is None else array[at]


def _part(
    part: AnyPart,
    old: Scorer,
    new: Scorer,
    users: np.ndarray,
    items: np.ndarray,
    learned: np.ndarray,
) -> AnyPart:
    """A part at the users and items that stay. Items outside `learned` lose what was learned."""
    part = replace(part, scale=_rows(part.scale, items))
    if isinstance(part, Factors):
        return replace(
            part,
            items=np.where(learned[:, None], part.items[items], 0),
            inputs=None
            if part.inputs is None
            else np.where(learned[:, None], part.inputs[items], 0),
            own=_rows(part.own, users),
            friend_inputs=_rows(part.friend_inputs, users),
        )
    if isinstance(part, Attributes):
        return replace(part, links=part.links[:, items])
    if isinstance(part, Neighbours):
        rows = users if part.of_friends else np.where(learned, items, -1)
        links = csr_array(scale_columns(take_rows(part.links, rows)[:, items], learned))
        links.eliminate_zeros()
        return replace(part, links=links)
    if (
        isinstance(part, Bias)
        and part.trend is None
        and np.array_equal(part.values, old.popularity)
    ):
        return replace(part, values=new.popularity)
    return replace(part, values=part.values[items])
