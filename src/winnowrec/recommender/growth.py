"""Adding new events, ties, users and items to a fitted model."""

import logging
import warnings
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
from scipy.sparse import csr_array

from winnowrec.core.errors import WinnowWarning
from winnowrec.core.sparse import grown, ones_at
from winnowrec.data.ids import Ids
from winnowrec.data.pairs import Pairs
from winnowrec.recommender.updating import updated

if TYPE_CHECKING:
    from winnowrec.recommender.fitted import Recommender

log = logging.getLogger(__name__)

_REFIT_FROM = 0.25  # the share of interactions that came by updates


def with_rows(model: "Recommender", events: Pairs | None, social: Pairs | None) -> "Recommender":
    """The model with these rows too. New users and items are placed after the known ones."""
    events, social = events or Pairs.of([], []), social or Pairs.of([], [])
    users = model.users.union(
        Ids(list(dict.fromkeys([*events.users, *social.users, *social.items])))
    )
    items = model.items.union(Ids(events.items))
    old, directed = model.scorer, model.info.get("directed", False)
    joined = old.events.union(events.placed(users, items))
    ties = _with_ties(old.social, social, users, directed)
    entries = [0 if graph is None else graph.nnz for graph in (old.social, ties)]
    added = {
        "interactions": int(joined.matrix.nnz - old.seen.nnz),
        "users": len(users) - len(model.users),
        "items": len(items) - len(model.items),
        "ties": int(entries[1] - entries[0]) // (1 if directed else 2),
    }
    counts = ", ".join(f"{name} {count:,}" for name, count in added.items())
    known = len(events.events) - (len(joined) - len(old.events))
    log.info("Added: %s. Events already known: %s.", counts, f"{known:,}")
    before = model.info.get("updated", {})
    since = {name: before.get(name, 0) + count for name, count in added.items()}
    if (share := since["interactions"] / joined.matrix.nnz) > _REFIT_FROM:
        message = f"{share:.0%} of this model's interactions came by updates. Fit it again soon."
        warnings.warn(message, WinnowWarning, stacklevel=3)
    scorer, info = updated(old, joined, ties), model.info | {"updated": since}
    return replace(model, users=users, items=items, scorer=scorer, info=info)


def _with_ties(old: csr_array | None, new: Pairs, users: Ids, directed: bool) -> csr_array | None:
    square = len(users), len(users)
    ties = None if old is None else grown(old, square)
    if not len(new.events):
        return ties
    ends = new.placed(users, users)
    given = ones_at(ends.user, np.where(ends.user == ends.item, -1, ends.item), square)
    given = given if directed else given.maximum(given.T)
    return (given if ties is None else ties.maximum(given)).sorted_indices()
